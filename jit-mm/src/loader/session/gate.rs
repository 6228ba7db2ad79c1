//! Lets one thread at a time start modules, as `dlopen` does.
//!
//! It is held while constructors run, so it is none of the locks that `fork` waits for. A child
//! takes it over from a thread that did not come along.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, PoisonError};

use crate::fork::{self, Forkable, Shared};

/// Never zero, and never reused.
pub fn this_thread() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    thread_local!(static NUMBER: Cell<u64> = const { Cell::new(0) });
    if NUMBER.get() == 0 {
        NUMBER.set(LAST.fetch_add(1, Ordering::Relaxed) + 1);
    }
    NUMBER.get()
}

#[derive(Clone, Copy)]
struct Holder {
    thread: u64,
    generation: u64,
}

#[derive(Default)]
struct State {
    holder: Option<Holder>,
    waiters: usize,
}

impl Forkable for State {}

pub struct Gate {
    state: Shared<State>,
    opened: Condvar,
}

/// `None` if the thread held the gate already.
pub struct Pass<'a>(Option<&'a Gate>);

impl Gate {
    pub fn new() -> Self {
        Self { state: Shared::new(State::default()), opened: Condvar::new() }
    }

    pub fn enter(&self) -> Pass<'_> {
        let me = Holder { thread: this_thread(), generation: fork::generation() };
        let mut state = self.state.lock();
        if state.holder.is_some_and(|holder| holder.thread == me.thread) {
            return Pass(None);
        }
        state.waiters += 1;
        let is_held =
            |state: &mut State| state.holder.is_some_and(|it| it.generation == me.generation);
        state = self.opened.wait_while(state, is_held).unwrap_or_else(PoisonError::into_inner);
        state.waiters -= 1;
        state.holder = Some(me);
        Pass(Some(self))
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        let Some(gate) = self.0 else { return };
        let mut state = gate.state.lock();
        state.holder = None;
        // Waking is a system call even if nobody waits.
        if state.waiters > 0 {
            gate.opened.notify_all();
        }
    }
}
