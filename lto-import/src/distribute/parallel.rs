//! A parallel map whose items may wait for other processes.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, panic, thread};

/// Waits a short while for leave to run one more job.
pub struct Slots(pub AssertUnwindSafe<Arc<Take>>);

type Take = dyn Fn() -> Option<Box<dyn Any>> + Send + Sync;

impl Clone for Slots {
    fn clone(&self) -> Self {
        Self(AssertUnwindSafe(self.0.clone()))
    }
}

impl fmt::Debug for Slots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Slots")
    }
}

/// The most threads, and where all but the first get leave for each item.
pub type Threads<'a> = (usize, Option<&'a Slots>);

/// Starts the items in order, on up to `threads` threads, and starts none after one has failed.
/// The error is that of the first item that failed.
pub fn try_map<T: Sync, U: Send, E: Send>(
    (threads, slots): Threads<'_>,
    items: &[T],
    work: impl Fn(usize, &T) -> Result<U, E> + Sync,
) -> Result<Vec<U>, E> {
    let next = AtomicUsize::new(0);
    let worker = |slots: Option<&Slots>| {
        let mut results = Vec::new();
        while next.load(Ordering::Relaxed) < items.len() {
            let slot = slots.map(|slots| (slots.0.0)());
            if let Some(None) = slot {
                continue;
            }
            let number = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(number) else { break };
            let result = work(number, item);
            if result.is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
            results.push((number, result));
        }
        results
    };
    let mut results = thread::scope(|scope| {
        // If the system refuses more threads, those that started do all the work.
        let others: Vec<_> = (1..threads.min(items.len()))
            .map_while(|_| thread::Builder::new().spawn_scoped(scope, || worker(slots)).ok())
            .collect();
        let mut results = worker(None);
        for other in others {
            results.extend(other.join().unwrap_or_else(|payload| panic::resume_unwind(payload)));
        }
        results
    });
    results.sort_unstable_by_key(|result| result.0);
    results.into_iter().map(|result| result.1).collect()
}
