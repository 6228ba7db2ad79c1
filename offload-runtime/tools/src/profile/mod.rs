//! The profiler: `offload run --profile` and `LIBOMPTARGET_PROFILE`.

mod summary;
mod trace;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use offload_runtime::openmp::observer::{Activity, Context, Event, Observer};
use offload_runtime::openmp::{Data, Direction, Purpose};

use self::summary::{Cost, Summary};
use self::trace::{Span, Trace};
use crate::lock;
use crate::text::{name_or_unknown, print, warn};

pub struct Profiler {
    path: PathBuf,
    /// Under `offload run`, all processes add to one trace, and each prints its summary.
    is_shared: bool,
    record: Mutex<Record>,
}

#[derive(Default)]
pub struct Record {
    trace: Trace,
    summary: Summary,
    threads: HashMap<i32, Thread>,
    /// What each side last got from the other, by device, host address and size.
    digests: HashMap<(usize, usize, usize), u128>,
}

#[derive(Default)]
struct Thread {
    /// When each unfinished activity began.
    starts: Vec<u64>,
    /// Of the construct in progress.
    cost: Cost,
    /// Time that the profiler took from it.
    overhead: u64,
    kernel: Option<String>,
}

/// Nanoseconds on a clock that all processes share.
fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is valid.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

impl Observer for Profiler {
    fn needs_completion(&self) -> bool {
        true
    }

    fn observe(&self, context: &Context<'_>, event: &Event<'_>) {
        // SAFETY: gettid has no preconditions.
        let thread = || unsafe { libc::gettid() };
        match *event {
            Event::Begin(_) => {
                self.record().threads.entry(thread()).or_default().starts.push(now())
            }
            Event::End(activity) => {
                let end = now();
                let digest = match activity {
                    Activity::Transfer(_, data)
                        if data.purpose != Purpose::Attachment && data.bytes != 0 =>
                    {
                        // SAFETY: the transfer has just read or written this host memory.
                        Some(xxhash_rust::xxh3::xxh3_128(unsafe {
                            std::slice::from_raw_parts(data.host as _, data.bytes)
                        }))
                    }
                    _ => None,
                };
                self.record().end(context, activity, thread(), end, digest);
            }
            _ => {}
        }
    }
}

impl Profiler {
    pub fn new(path: PathBuf, is_shared: bool) -> Self {
        Self { path, is_shared, record: Mutex::default() }
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        lock(&self.record)
    }

    pub fn finish(&self) {
        let Record { trace, summary, .. } = std::mem::take(&mut *self.record());
        if self.is_shared {
            print(&summary.to_string());
        }
        if let Err(error) = trace.write(&self.path, self.is_shared) {
            let setting = if self.is_shared { "--profile" } else { "LIBOMPTARGET_PROFILE" };
            warn(&format_args!("{setting}: cannot write {}: {error}", self.path.display()));
        }
    }
}

impl Record {
    fn end(
        &mut self,
        context: &Context<'_>,
        activity: Activity<'_>,
        id: i32,
        end: u64,
        digest: Option<u128>,
    ) {
        let thread = self.threads.entry(id).or_default();
        let Some(start) = thread.starts.pop() else { return };
        let (device, duration) = (context.device.number(), end - start);
        let place = context.site.location().map(|place| place.to_string());
        let mut span = Span { thread: id, start, duration, device, place, ..Span::default() };
        let about = |span: &mut Span, name: &str, data: Data| {
            (span.name, span.variable, span.bytes) =
                (name.into(), data.name.text(), Some(data.bytes));
        };
        match activity {
            Activity::Construct { kind, .. } => span.name = kind.to_string(),
            Activity::Launch { kernel, .. } => {
                span.name = format!("kernel {}", kernel.to_string_lossy());
                thread.cost.kernel += duration;
                thread.kernel = Some(kernel.to_string_lossy().into());
            }
            Activity::Allocate(data) => about(&mut span, "allocate", data),
            Activity::Free(data) => about(&mut span, "free", data),
            Activity::Fill(data) => about(&mut span, "fill", data),
            Activity::Exchange(_, data) => about(&mut span, "copy between devices", data),
            Activity::Transfer(direction, data) => {
                let is_back = direction == Direction::ToHost;
                about(&mut span, if is_back { "copy to host" } else { "copy to device" }, data);
                *(if is_back { &mut thread.cost.to_host } else { &mut thread.cost.to_device }) +=
                    data.bytes as u64;
                span.is_repeat = digest.is_some_and(|digest| {
                    self.digests.insert((device, data.host, data.bytes), digest) == Some(digest)
                });
                if span.is_repeat {
                    self.summary.add_repeat(
                        span.place.clone(),
                        name_or_unknown(data.name),
                        is_back,
                        data.bytes as u64,
                    );
                }
            }
        }
        if thread.starts.is_empty() {
            let Thread { cost, overhead, kernel, .. } = std::mem::take(thread);
            let kind = if matches!(activity, Activity::Construct { .. }) {
                &span.name
            } else {
                "routines"
            };
            // Without debug information, a kernel's name still has its function and line.
            self.summary.add(
                span.place.clone().or(kernel),
                kind,
                Cost { count: 1, total: duration.saturating_sub(overhead), ..cost },
            );
        } else {
            thread.overhead += now() - end;
        }
        self.trace.add(&span);
    }
}
