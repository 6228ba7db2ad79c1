//! The mappings of one device. This is only bookkeeping: no memory is touched.

#![forbid(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use crate::openmp::observer::{Data, Purpose};
use crate::openmp::range_map::RangeMap;
use crate::openmp::source::Name;

/// Both reference counts share a word, so that one atomic operation changes and tests them.
pub const ONE_DYNAMIC: u64 = 1;
pub const ONE_HOLD: u64 = 1 << 44;
pub const DYNAMIC_MASK: u64 = ONE_HOLD - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A map clause. It goes when its counts reach zero.
    Clause,
    /// `omp_target_associate_ptr`. It goes when it is disassociated.
    Association,
    /// A `declare target` symbol. It goes with its library.
    Program,
}

/// Where a mapping lies, on both sides.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    pub start: usize,
    pub end: usize,
    /// The device address of `start`.
    pub address: usize,
    pub name: Name,
    /// From the start of the device block to `address`.
    pub padding: u8,
    pub origin: Origin,
    /// Spares most mappings a search. Only the table's copy is kept up to date.
    pub has_attachments: bool,
}

impl Placement {
    #[inline]
    pub fn new(host: Range<usize>, address: usize, name: Name, origin: Origin) -> Self {
        let Range { start, end } = host;
        Self { start, end, address, name, padding: 0, origin, has_attachments: false }
    }

    #[inline]
    pub fn holds(&self, range: Range<usize>) -> bool {
        self.start <= range.start && range.end <= self.end
    }

    /// Also for an address outside the mapping, such as the base of a section.
    #[inline]
    pub fn translate(&self, host: usize) -> usize {
        self.address.wrapping_add(host.wrapping_sub(self.start))
    }

    #[inline]
    pub fn data(&self) -> Data {
        Data {
            purpose: Purpose::Mapping,
            name: self.name,
            host: self.start,
            address: self.address,
            bytes: self.end - self.start,
        }
    }
}

/// A mapping, as observers see it.
#[derive(Clone, Copy, Debug)]
pub struct Mapping {
    pub data: Data,
    pub origin: Origin,
    pub dynamic_count: u64,
    pub hold_count: u64,
}

impl Mapping {
    pub(super) fn new(placement: &Placement, count: u64) -> Self {
        Self {
            data: placement.data(),
            origin: placement.origin,
            dynamic_count: count & DYNAMIC_MASK,
            hold_count: count / ONE_HOLD,
        }
    }
}

/// Names one mapping for good, though its slot is reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub slot: u32,
    generation: u32,
}

/// Aligned so that threads which count different mappings share no cache line.
#[repr(align(64))]
pub struct Entry {
    pub placement: Placement,
    /// The address that the section was taken from: `p` in `p[5:10]`.
    base: usize,
    pub count: AtomicU64,
    /// Constructs that copy to or from it with no lock held, and the `SETTLING` bit.
    activity: AtomicU32,
    generation: u32,
}

const SETTLING: u32 = 1 << 31;
const _: () = assert!(size_of::<Entry>() == 64);

impl Entry {
    /// A construct is making it or removing it.
    #[inline]
    pub fn is_settling(&self) -> bool {
        self.activity.load(Ordering::Relaxed) & SETTLING != 0
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.activity.load(Ordering::Relaxed) == 0
    }

    #[inline]
    pub fn set_settling(&mut self, is_settling: bool) {
        *self.activity.get_mut() = if is_settling { SETTLING } else { 0 };
    }

    // The table's lock orders these against the writer that looks at them.
    pub fn pin(&self) {
        self.activity.fetch_add(1, Ordering::Relaxed);
    }

    pub fn unpin(&self) {
        self.activity.fetch_sub(1, Ordering::Relaxed);
    }

    pub fn mapping(&self) -> Mapping {
        Mapping::new(&self.placement, self.count.load(Ordering::Relaxed))
    }
}

#[derive(Default)]
pub struct Table {
    slots: RangeMap<u32>,
    entries: Vec<Entry>,
    free: Vec<u32>,
    /// Mapped pointers that point to device memory, with the values they were given. Copies go
    /// around them.
    attached: RangeMap<usize>,
}

impl Table {
    #[inline]
    fn found(&self, slot: u32) -> (Key, &Entry) {
        let entry = &self.entries[slot as usize];
        (Key { slot, generation: entry.generation }, entry)
    }

    /// The first mapping that overlaps a range.
    #[inline]
    pub fn first_in(&self, range: Range<usize>) -> Option<(Key, &Entry)> {
        let item = self.slots.at_or_after(range.start).filter(|item| item.start < range.end)?;
        Some(self.found(item.value))
    }

    /// The mapping that a pointer refers to: one that contains the address, or else a neighbour
    /// whose base lies at or beyond it. OpenMP calls that its extended address range.
    #[inline]
    pub fn pointed_to(&self, address: usize) -> Option<(Key, &Entry)> {
        let next = self.slots.at_or_after(address).map(|item| self.found(item.value));
        next.filter(|(_, entry)| address >= entry.base.min(entry.placement.start)).or_else(|| {
            Some(self.found(self.slots.before(address)?.value))
                .filter(|(_, entry)| address <= entry.base)
        })
    }

    pub fn all_in(&self, range: Range<usize>) -> impl Iterator<Item = (Key, &Entry)> {
        self.slots.overlapping(range).map(|item| self.found(item.value))
    }

    #[inline]
    pub fn get(&self, key: Key) -> Option<&Entry> {
        Some(&self.entries[key.slot as usize]).filter(|entry| entry.generation == key.generation)
    }

    #[inline]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut Entry> {
        Some(&mut self.entries[key.slot as usize])
            .filter(|entry| entry.generation == key.generation)
    }

    /// The range must be free.
    #[inline]
    pub fn insert(&mut self, placement: Placement, base: usize, is_settling: bool) -> Key {
        let mut entry =
            Entry { placement, base, count: 0.into(), activity: 0.into(), generation: 0 };
        entry.set_settling(is_settling);
        let slot = match self.free.pop() {
            Some(slot) => {
                let old = &mut self.entries[slot as usize];
                *old = Entry { generation: old.generation, ..entry };
                slot
            }
            None => {
                self.entries.push(entry);
                self.entries.len() as u32 - 1
            }
        };
        self.slots.insert(placement.start..placement.end, slot);
        self.found(slot).0
    }

    #[inline]
    pub fn remove(&mut self, key: Key) -> Option<Placement> {
        let entry = self.get_mut(key)?;
        entry.generation = entry.generation.wrapping_add(1);
        let placement = entry.placement;
        self.slots.remove(placement.start..placement.end);
        if placement.has_attachments {
            self.attached.remove(placement.start..placement.end);
        }
        self.free.push(key.slot);
        Some(placement)
    }

    #[inline]
    pub fn attachment(&self, pointer: usize) -> Option<usize> {
        self.attached.at(pointer).filter(|item| item.start == pointer).map(|item| item.value)
    }

    pub fn attach(&mut self, key: Key, pointer: Range<usize>, value: usize) {
        let Some(entry) = self.get_mut(key) else { return };
        entry.placement.has_attachments = true;
        if self.attached.at_or_after(pointer.start).is_some_and(|item| item.start < pointer.end) {
            self.attached.remove(pointer.clone());
        }
        self.attached.insert(pointer, value);
    }

    /// Visits the parts of a range in `entry` that are not attached pointers.
    #[inline]
    pub fn for_each_plain_part(
        &self,
        entry: &Entry,
        range: Range<usize>,
        mut visit: impl FnMut(Range<usize>),
    ) {
        let mut start = range.start;
        if entry.placement.has_attachments {
            for hole in self.attached.overlapping(range.clone()) {
                if start < hole.start {
                    visit(start..hole.start);
                }
                start = hole.end;
            }
        }
        if start < range.end {
            visit(start..range.end);
        }
    }

    /// Forgets names that lie in memory which is about to be unmapped.
    pub fn forget_names_in(&mut self, range: &Range<usize>) {
        let names = self.entries.iter_mut().map(|entry| &mut entry.placement.name);
        names.filter(|name| range.contains(&name.0)).for_each(|name| *name = Name::default());
    }

    /// For a forked child: the threads that were at work on mappings did not come along.
    pub fn abandon_work(&mut self) {
        let busy = self.all_in(0..usize::MAX).filter(|(_, entry)| !entry.is_idle());
        for (key, is_settling) in
            busy.map(|(key, entry)| (key, entry.is_settling())).collect::<Vec<_>>()
        {
            self.entries[key.slot as usize].set_settling(false);
            if is_settling {
                self.remove(key);
            }
        }
    }
}
