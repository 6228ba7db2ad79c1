//! Freed code slots wait here until other code has pushed them out of the instruction cache.
//!
//! On x86-64, a store to a line that is still in that cache costs far more than one to any other.

use std::collections::VecDeque;

use super::spans::Slot;

/// The usual size of the first-level instruction cache.
const CACHE_BYTES: usize = 32 << 10;
const LINE_BYTES: usize = 64;

#[derive(Default)]
pub struct Quarantine {
    slots: VecDeque<Slot>,
    bytes: usize,
}

impl Quarantine {
    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes >= CACHE_BYTES
    }

    #[inline]
    pub fn is_overfull(&self) -> bool {
        self.bytes > CACHE_BYTES
    }

    #[inline]
    pub fn push(&mut self, slot: Slot) {
        self.bytes += footprint(slot);
        self.slots.push_back(slot);
    }

    /// Removes the slot that has waited longest.
    #[inline]
    pub fn pop(&mut self) -> Option<Slot> {
        self.slots.pop_front().inspect(|&slot| self.bytes -= footprint(slot))
    }
}

#[inline]
fn footprint(slot: Slot) -> usize {
    slot.class.size().max(LINE_BYTES)
}
