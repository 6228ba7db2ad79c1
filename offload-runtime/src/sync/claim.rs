//! Doing slow work once, without ever holding a lock across it.
//!
//! Starting a plugin or loading an image may call `dlopen`, which takes the dynamic loader's lock.
//! A thread that offloads from a library's constructor holds that lock already, so it would
//! deadlock if it waited for such work. It cannot tell that it holds the lock; so every waiter
//! gives up after a while, does the work as well, and the first result is kept.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use super::Waiter;

/// Holds the ID of the process in which a thread is at work, so that a forked child ignores it.
#[derive(Default)]
pub struct Claim(AtomicU32);

pub struct Claimed<'a>(&'a Claim);

impl Claim {
    /// Waits until the claim is ours, `is_done` says so, or `patience` runs out.
    pub fn take(&self, patience: Duration, is_done: impl Fn() -> bool) -> Option<Claimed<'_>> {
        let (process, start, waiter) = (std::process::id(), Instant::now(), Waiter::default());
        while self.0.swap(process, Ordering::Acquire) == process {
            if is_done() || start.elapsed() > patience {
                return None;
            }
            waiter.wait();
        }
        Some(Claimed(self))
    }
}

impl Drop for Claimed<'_> {
    fn drop(&mut self) {
        self.0.0.store(0, Ordering::Release);
    }
}

/// A `OnceLock` whose initializer may run on two threads at once, but cannot deadlock.
pub struct PatientOnce<T> {
    value: OnceLock<T>,
    claim: Claim,
}

impl<T> Default for PatientOnce<T> {
    fn default() -> Self {
        Self { value: OnceLock::new(), claim: Claim::default() }
    }
}

impl<T> PatientOnce<T> {
    const PATIENCE: Duration = Duration::from_secs(1);

    #[inline]
    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        let Ok(value) = self.get_or_try_init(|| Ok::<_, std::convert::Infallible>(make()));
        value
    }

    /// After an error, the next call tries again.
    #[inline]
    pub fn get_or_try_init<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        self.get().map_or_else(|| self.initialize(make), Ok)
    }

    #[cold]
    fn initialize<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        let _claimed = self.claim.take(Self::PATIENCE, || self.get().is_some());
        if let Some(value) = self.get() {
            return Ok(value);
        }
        let value = make()?;
        Ok(self.value.get_or_init(|| value))
    }
}
