#![doc = include_str!("../README.md")]

mod check;
mod log;
mod profile;
mod text;

use std::sync::{Mutex, MutexGuard, PoisonError};

#[doc(hidden)]
pub use self::{
    check::{Checker, State as CheckerState},
    log::{Log, mapping_table},
    profile::{Profiler, Record as ProfilerRecord},
    text::{print, warn},
};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
