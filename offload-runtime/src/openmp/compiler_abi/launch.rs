//! What the host's code says of a launch.

use offload_plugin_api::Result;

use super::items::Items;
use crate::invalid;

/// The number of teams of a construct that has no `teams`.
const NO_TEAMS: i32 = -1;
const NOWAIT: u64 = 1;

/// What a construct asks for. Zero is no wish.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    pub teams: [u32; 3],
    pub threads: [u32; 3],
    pub trip_count: u64,
    pub shared_bytes: u32,
    /// See [`Launch::packed_bytes`](offload_plugin_api::Launch::packed_bytes).
    pub packed_bytes: usize,
}

impl Request {
    #[inline]
    fn new(mut teams: [i32; 3], threads: [i32; 3], trip_count: u64) -> Self {
        if teams[0] == NO_TEAMS {
            teams[0] = 1;
        }
        let wish = |count: i32| count.max(0) as u32;
        Self { teams: teams.map(wish), threads: threads.map(wish), trip_count, ..Self::default() }
    }
}

/// The code of a `target` construct.
#[derive(Clone, Copy)]
pub struct Region {
    /// The host address that stands for it in its library's table.
    pub id: usize,
    pub request: Request,
    /// The kernel's first parameter is its launch environment.
    pub takes_environment: bool,
}

impl Region {
    /// What comes before the construct's own arguments, given the launch environment's address.
    #[inline]
    pub(crate) fn leading_argument(&self, environment: usize) -> Option<u64> {
        self.takes_environment.then_some(environment as u64)
    }

    /// For the forms from before kernel arguments had a version. Some have no teams and threads.
    pub fn older(id: usize, shape: Option<[i32; 2]>, trip_count: u64) -> Self {
        let [teams, threads] = shape.unwrap_or([NO_TEAMS, 0]);
        let request = Request::new([teams, 0, 0], [threads, 0, 0], trip_count);
        Self { id, request, takes_environment: false }
    }
}

/// The last argument of `__tgt_target_kernel`.
#[repr(C)]
pub struct KernelArgs {
    version: u32,
    count: i32,
    items: Items,
    trip_count: u64,
    // The rest came with version 2.
    flags: u64,
    teams: [i32; 3],
    threads: [i32; 3],
    shared_bytes: u32,
}

impl KernelArgs {
    /// Calls `run` with the items, their number, the region, and whether the construct has `nowait`.
    ///
    /// # Safety
    /// `args` has the fields of its version.
    #[inline]
    pub unsafe fn with<T>(
        args: *const Self,
        id: usize,
        shape: [i32; 2],
        run: impl FnOnce(&Items, i32, &Region, bool) -> T,
    ) -> Result<T> {
        // SAFETY: no field is read before the version says that it is there.
        unsafe {
            // The caller has just stored these one by one, and a wider load would wait for that.
            let each =
                |counts: &[i32; 3]| counts.each_ref().map(|count| std::ptr::read_volatile(count));
            let version = (*args).version;
            let (teams, threads, shared_bytes, flags) = match version {
                0 | 1 => ([shape[0], 0, 0], [shape[1], 0, 0], 0, 0),
                2 | 3 => (
                    each(&(*args).teams),
                    each(&(*args).threads),
                    (*args).shared_bytes,
                    (*args).flags,
                ),
                _ => {
                    return Err(invalid(format!(
                        "the compiler passed kernel arguments of version {}, and only 1 to 3 are known",
                        { version }
                    )));
                }
            };
            let request =
                Request { shared_bytes, ..Request::new(teams, threads, (*args).trip_count) };
            let region = Region { id, request, takes_environment: version == 3 };
            Ok(run(&(*args).items, (*args).count, &region, flags & NOWAIT != 0))
        }
    }
}

/// The parameters of a CUDA-style kernel, laid out as in a C structure.
#[repr(C)]
pub struct PackedParameters {
    bytes: usize,
    data: *const u8,
}

impl PackedParameters {
    /// # Safety
    /// `this` is null, or is valid with its data for `'a`.
    pub unsafe fn read<'a>(this: *const Self) -> &'a [u8] {
        // SAFETY: the data has the size that it states.
        unsafe {
            match this.as_ref() {
                Some(&Self { bytes: bytes @ 1.., data }) => std::slice::from_raw_parts(data, bytes),
                _ => &[],
            }
        }
    }
}
