//! The runtime's locks.

mod brief;
mod claim;
mod occupancy;
mod read_mostly;

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use self::brief::{BriefGuard, BriefLock};
pub use self::claim::{Claim, PatientOnce};
pub use self::occupancy::Occupancy;
pub use self::read_mostly::{ReadMostly, WriteGuard};

/// Ignores poisoning: no update under these locks stops halfway.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits for another thread by polling, which costs the other thread nothing.
#[derive(Default)]
pub struct Waiter(crossbeam_utils::Backoff);

impl Waiter {
    #[cold]
    pub fn wait(&self) {
        if self.0.is_completed() {
            std::thread::sleep(Duration::from_micros(50));
        } else {
            self.0.snooze();
        }
    }
}
