//! OMPT's device callbacks. libomp finds the tool, and hands over the callbacks that it set.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use offload_runtime::openmp::observer::{Activity, ConstructKind, Context, Event};
use offload_runtime::openmp::{Direction, MAX_DEVICES, OpenMp};

use super::WATCHERS;
use crate::libomp::Import;

const BEGIN: i32 = 1;
const END: i32 = 2;
const NO_DEVICE: i32 = -1;

/// `ompt_target_data_op_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(i32)]
enum Operation {
    Allocate = 1,
    ToDevice = 2,
    FromDevice = 3,
    Delete = 4,
}

type Lookup = unsafe extern "C" fn(*const c_char) -> *mut c_void;
type GetData = unsafe extern "C" fn() -> *mut u64;

/// `ompt_start_tool_result_t`.
#[repr(C)]
struct Connection {
    initialize: extern "C" fn(Lookup, i32, *mut u64) -> i32,
    finalize: extern "C" fn(*mut u64),
    data: AtomicU64,
}

static CONNECTION: Connection =
    Connection { initialize: on_connected, finalize: on_finalize, data: AtomicU64::new(0) };
static LOOKUP: OnceLock<Lookup> = OnceLock::new();

extern "C" fn on_connected(lookup: Lookup, _initial_device: i32, _: *mut u64) -> i32 {
    LOOKUP.get_or_init(|| lookup);
    0
}

extern "C" fn on_finalize(_: *mut u64) {
    on_exit();
}

/// libomp finalizes the tool before it tells us, so this runs as an exit handler too.
extern "C" fn on_exit() {
    WATCHERS.tool.get().inspect(|tool| tool.finalize_devices());
}

#[allow(clippy::type_complexity)]
pub struct Tool {
    openmp: &'static OpenMp,
    task_data: GetData,
    target_task_data: GetData,
    initialize:
        Option<unsafe extern "C" fn(i32, *const c_char, *const c_void, Lookup, *const c_char)>,
    finalize: Option<unsafe extern "C" fn(i32)>,
    load:
        Option<unsafe extern "C" fn(i32, *const c_char, i64, usize, usize, *const u8, usize, u64)>,
    unload: Option<unsafe extern "C" fn(i32, u64)>,
    target: Option<unsafe extern "C" fn(i32, i32, i32, *mut u64, u64, usize)>,
    target_emi: Option<unsafe extern "C" fn(i32, i32, i32, *mut u64, *mut u64, *mut u64, usize)>,
    data: Option<unsafe extern "C" fn(u64, u64, Operation, usize, i32, usize, i32, usize, usize)>,
    data_emi: Option<
        unsafe extern "C" fn(
            i32,
            *mut u64,
            *mut u64,
            *mut u64,
            Operation,
            usize,
            i32,
            usize,
            i32,
            usize,
            usize,
        ),
    >,
    submit: Option<unsafe extern "C" fn(u64, u64, u32)>,
    submit_emi: Option<unsafe extern "C" fn(i32, *mut u64, *mut u64, u32)>,
    next_id: AtomicU64,
    is_initialized: [AtomicBool; MAX_DEVICES],
    is_finished: AtomicBool,
}

/// What the callbacks of one construct or routine share. The tool writes to the first two.
struct Region<'a> {
    target_data: &'a AtomicU64,
    operation_id: &'a AtomicU64,
    /// 0 outside a construct.
    return_address: &'a AtomicU64,
    is_nowait: bool,
}

impl Region<'_> {
    fn code(&self) -> usize {
        self.return_address.load(Ordering::Relaxed) as usize
    }
}

/// We offer no tracing on the device, so the tool finds none of those entry points.
extern "C" fn no_device_entry_points(_: *const c_char) -> *mut c_void {
    null_mut()
}

thread_local! {
    /// Where the program called the routine that this thread's task is doing, or 0.
    pub static ORIGIN: Cell<usize> = const { Cell::new(0) };
}

/// Where the program called into this library. Unwinding spares the entry points that cost.
fn return_address() -> usize {
    if ORIGIN.get() == 0 { offload_tools::caller() } else { ORIGIN.get() }
}

impl Tool {
    /// `None` unless this is the first call with libomp present, and there is a tool.
    pub fn connect(openmp: &'static OpenMp) -> Option<Self> {
        // SAFETY: this is its type in libomp.
        static CONNECT: Import<unsafe extern "C" fn(*const Connection)> =
            unsafe { Import::new(c"ompt_libomp_connect") };
        static WAS_TRIED: AtomicBool = AtomicBool::new(false);
        let connect = CONNECT.get().filter(|_| !WAS_TRIED.swap(true, Ordering::Relaxed))?;
        // SAFETY: the connection is a static of the type that libomp expects.
        unsafe { connect(&CONNECTION) };
        let lookup = *LOOKUP.get()?;

        /// # Safety
        /// `address` is null or a function of the type `F`.
        unsafe fn typed<F>(address: *mut c_void) -> Option<F> {
            // SAFETY: a function pointer is an address.
            (!address.is_null()).then(|| unsafe { std::mem::transmute_copy(&address) })
        }
        // SAFETY: each field has the type that the OpenMP specification gives its function.
        unsafe {
            let find = |name: &CStr| lookup(name.as_ptr());
            let get_callback: unsafe extern "C" fn(i32, *mut *mut c_void) -> i32 =
                typed(find(c"ompt_get_callback"))?;
            let callback = |event| {
                let mut address = null_mut();
                get_callback(event, &mut address);
                address
            };
            libc::atexit(on_exit);
            // The numbers are those of `ompt_callbacks_t`.
            Some(Self {
                openmp,
                task_data: typed(find(c"ompt_get_task_data"))?,
                target_task_data: typed(find(c"ompt_get_target_task_data"))?,
                target: typed(callback(8)),
                data: typed(callback(9)),
                submit: typed(callback(10)),
                initialize: typed(callback(12)),
                finalize: typed(callback(13)),
                load: typed(callback(14)),
                unload: typed(callback(15)),
                target_emi: typed(callback(33)),
                data_emi: typed(callback(34)),
                submit_emi: typed(callback(35)),
                next_id: 1.into(),
                is_initialized: [const { AtomicBool::new(false) }; _],
                is_finished: false.into(),
            })
        }
    }

    fn finalize_devices(&self) {
        if !self.is_finished.swap(true, Ordering::Relaxed)
            && let Some(finalize) = self.finalize
        {
            let started =
                (0..).zip(&self.is_initialized).filter(|(_, flag)| flag.load(Ordering::Relaxed));
            // SAFETY: the tool has seen each of these devices start.
            started.for_each(|(number, _)| unsafe { finalize(number) });
        }
    }

    fn new_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    pub fn observe(&self, context: &Context<'_>, event: &Event<'_>) {
        if self.is_finished.load(Ordering::Relaxed) {
            return;
        }
        let number = context.device.number() as i32;
        let [target_data, operation_id, return_address, _] = context.notes;
        let region =
            &Region { target_data, operation_id, return_address, is_nowait: context.is_nowait };
        match (event, self.initialize, self.load, self.unload) {
            (Event::DeviceStarted, initialize, ..) => {
                self.is_initialized[number as usize].store(true, Ordering::Relaxed);
                // The tool may keep the string.
                let kind =
                    CString::new(context.device.info().arch.clone()).unwrap_or_default().into_raw();
                let handle = std::ptr::from_ref(context.device).cast();
                // SAFETY: the string and the device last as long as the process.
                initialize.inspect(|initialize| unsafe {
                    initialize(number, kind, handle, no_device_entry_points, null())
                });
            }
            // SAFETY: the image outlives the call.
            (&Event::ImageLoaded { id, image, .. }, _, Some(load), _) => unsafe {
                load(number, null(), -1, usize::MAX, image.len(), image.as_ptr(), usize::MAX, id);
            },
            // SAFETY: it takes only numbers.
            (&Event::ImageUnloaded { id }, .., Some(unload)) => unsafe { unload(number, id) },
            (&Event::Begin(activity), ..) => self.activity(region, BEGIN, number, activity),
            (&Event::End(activity), ..) => self.activity(region, END, number, activity),
            _ => {}
        }
    }

    fn activity(&self, region: &Region<'_>, endpoint: i32, number: i32, activity: Activity<'_>) {
        let data = |operation, from, to, bytes| {
            self.data_operation(region, endpoint, operation, from, to, bytes)
        };
        let host = self.openmp.device_count() as i32;
        match activity {
            Activity::Construct { kind, .. } => self.construct(region, endpoint, number, kind),
            Activity::Fill(_) | Activity::Routine | Activity::Load => {}
            // SAFETY: the notes stay in place until the construct ends.
            Activity::Launch { requested_teams, .. } => unsafe {
                if let Some(submit) = self.submit_emi {
                    submit(
                        endpoint,
                        region.target_data.as_ptr(),
                        region.operation_id.as_ptr(),
                        requested_teams,
                    );
                } else if let Some(submit) = self.submit.filter(|_| endpoint == BEGIN) {
                    submit(*region.target_data.as_ptr(), self.new_id(), requested_teams);
                }
            },
            Activity::Allocate(d) => {
                data(Operation::Allocate, (d.host, host), (d.address, number), d.bytes)
            }
            Activity::Free(d) => data(Operation::Delete, (d.address, number), (0, NO_DEVICE), 0),
            Activity::Transfer(Direction::ToHost, d) => {
                data(Operation::FromDevice, (d.address, number), (d.host, host), d.bytes)
            }
            Activity::Transfer(_, d) => {
                data(Operation::ToDevice, (d.host, host), (d.address, number), d.bytes)
            }
            Activity::Exchange(source, d) => data(
                Operation::FromDevice,
                (d.host, source.number() as i32),
                (d.address, number),
                d.bytes,
            ),
        }
    }

    fn construct(&self, region: &Region<'_>, endpoint: i32, number: i32, kind: ConstructKind) {
        let kind = match kind {
            ConstructKind::Target => 1,
            ConstructKind::EnterData => 2,
            ConstructKind::ExitData => 3,
            ConstructKind::Update => 4,
        };
        // `ompt_target_nowait` and the kinds after it.
        let kind = if region.is_nowait { kind + 8 } else { kind };
        let data = region.target_data.as_ptr();
        // SAFETY: the notes stay in place until the construct ends, and one thread has them at a time.
        unsafe {
            if endpoint == BEGIN {
                region.return_address.store(return_address() as u64, Ordering::Relaxed);
                *data = if self.target_emi.is_some() { 0 } else { self.new_id() };
            }
            let (task, code) = ((self.task_data)(), region.code());
            if let Some(target) = self.target_emi {
                target(kind, endpoint, number, task, (self.target_task_data)(), data, code);
            } else if let Some(target) = self.target {
                target(kind, endpoint, number, task, *data, code);
            }
        }
    }

    fn data_operation(
        &self,
        region: &Region<'_>,
        endpoint: i32,
        operation: Operation,
        from: (usize, i32),
        to: (usize, i32),
        bytes: usize,
    ) {
        let in_construct = region.code() != 0;
        let code = || if in_construct { region.code() } else { return_address() };
        // The one callback of the older form comes when an allocation has its address.
        let is_due = endpoint == if operation == Operation::Allocate { END } else { BEGIN };
        let (target, id) = (region.target_data.as_ptr(), region.operation_id.as_ptr());
        // SAFETY: the notes stay in place until the construct ends, and one thread has them at a time.
        unsafe {
            if let Some(data) = self.data_emi {
                let task = if in_construct { (self.target_task_data)() } else { null_mut() };
                data(
                    endpoint,
                    task,
                    target,
                    id,
                    operation,
                    from.0,
                    from.1,
                    to.0,
                    to.1,
                    bytes,
                    code(),
                );
            } else if let Some(data) = self.data.filter(|_| is_due) {
                data(*target, self.new_id(), operation, from.0, from.1, to.0, to.1, bytes, code());
            }
        }
    }
}
