//! Locks that survive `fork`: all are taken before it and released after it, on both sides.
//!
//! No code holds two of these locks at once, or runs loaded code under one.

use std::any::Any;
use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

pub(crate) trait Forkable: Send + 'static {
    /// Runs under the lock, just before the process is copied.
    fn before_fork(&mut self) {}
}

pub(crate) struct Shared<T>(Arc<Mutex<T>>);

impl<T: Forkable> Shared<T> {
    pub fn new(value: T) -> Self {
        // Unlike `std::sync::Once`, this cannot hang a child that was forked half-way through.
        static INSTALLED: AtomicI32 = AtomicI32::new(libc::PTHREAD_ONCE_INIT);
        // SAFETY: only pthread_once touches the integer.
        unsafe { libc::pthread_once(INSTALLED.as_ptr(), install) };

        let shared = Arc::new(Mutex::new(value));
        let mut locks = lock(&LOCKS);
        if locks.len() == locks.capacity() {
            locks.retain(|lock| lock.strong_count() > 0);
        }
        locks.push(Arc::<Mutex<T>>::downgrade(&shared));
        Self(shared)
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        lock(&self.0)
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

#[inline]
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

trait Hold: Send + Sync {
    /// Takes the lock until the result is dropped.
    fn hold(self: Arc<Self>) -> Box<dyn Any>;
}

impl<T: Forkable> Hold for Mutex<T> {
    fn hold(self: Arc<Self>) -> Box<dyn Any> {
        // SAFETY: the pair below drops the guard before the `Arc`.
        let mut guard = lock(unsafe { &*Arc::as_ptr(&self) });
        guard.before_fork();
        Box::new((guard, self))
    }
}

static LOCKS: Mutex<Vec<Weak<dyn Hold>>> = Mutex::new(Vec::new());

thread_local! {
    // With no destructor, this stays usable while the thread exits.
    static HELD: ManuallyDrop<Cell<Vec<Box<dyn Any>>>> =
        const { ManuallyDrop::new(Cell::new(Vec::new())) };
}

extern "C" fn install() {
    // SAFETY: the handlers are sound to call at any fork.
    unsafe { libc::pthread_atfork(Some(hold_all), Some(release_all), Some(in_child)) };
}

extern "C" fn hold_all() {
    let mut held = HELD.with(|held| held.take());
    // A fork during `install` can leave the child with the handlers twice.
    if held.is_empty() {
        let locks = lock(&LOCKS);
        held.extend(locks.iter().filter_map(Weak::upgrade).map(Hold::hold));
        held.push(Box::new(locks));
    }
    HELD.with(|slot| slot.set(held));
}

extern "C" fn release_all() {
    mem::drop(HELD.with(|held| held.take()));
}

static GENERATION: AtomicU64 = AtomicU64::new(0);

/// Differs between a process and its children, from the first [`Shared::new`] on.
#[cfg(feature = "loader")]
pub(crate) fn generation() -> u64 {
    GENERATION.load(Ordering::Relaxed)
}

extern "C" fn in_child() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
    release_all();
}
