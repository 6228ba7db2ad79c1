//! Tells libgcc's unwinder about `.eh_frame` tables.
//!
//! Up to version 12, libgcc keeps registrations in a linked list, which the first throw sorts in
//! quadratic time and every throw walks. So there, the tables of neighbouring code share one
//! registration. The ranges of two registrations must not interleave, which is why neighbours
//! are chosen by address. Later versions keep a tree and misread shared registrations, so
//! they get one for each table.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use once_cell::race::{OnceBool, OnceBox};

use crate::fork::{Forkable, Shared};
use crate::sys::raw;

unsafe extern "C" {
    fn __register_frame(table: *const c_void);
    fn __deregister_frame(table: *const c_void);
    fn __register_frame_info_table(tables: *const usize, record: *const Record);
    fn __deregister_frame_info(tables: *const usize) -> *mut c_void;
    fn _Unwind_Find_FDE(address: usize, bases: &mut [usize; 3]) -> *const c_void;
}

/// Code in one aligned range of this size shares a registration.
pub(crate) const GROUP_SIZE: usize = 256 << 10;

/// One table with a registration of its own.
pub(crate) struct Single(usize);

impl Single {
    /// # Safety
    ///
    /// The table is valid, ends with a zero word, and outlives the result.
    pub unsafe fn register(table: NonNull<[u8]>) -> Self {
        let table = table.as_ptr().expose_provenance();
        // SAFETY: the caller vouches for the table.
        unsafe { __register_frame(raw(table)) };
        Self(table)
    }
}

impl Drop for Single {
    fn drop(&mut self) {
        // SAFETY: the table is registered and still there.
        unsafe { __deregister_frame(raw(self.0)) }
    }
}

/// Registers `table` in the way that keeps throws fast.
///
/// # Safety
///
/// As for [`Single::register`]. The table describes one contiguous section at `code`, and all
/// code in the same aligned `GROUP_SIZE` bytes is registered here or not at all.
pub(crate) unsafe fn register(table: NonNull<[u8]>, code: NonNull<u8>) -> Box<dyn Send + Sync> {
    static KEEPS_A_LIST: OnceBool = OnceBool::new();
    if !KEEPS_A_LIST.get_or_init(unwinder_keeps_a_list) {
        // SAFETY: the same contract.
        return Box::new(unsafe { Single::register(table) });
    }
    let member =
        Member { group: code.addr().get() / GROUP_SIZE, table: table.as_ptr().expose_provenance() };
    groups().lock().edit(member.group, |tables| tables.push(member.table));
    Box::new(member)
}

struct Member {
    group: usize,
    table: usize,
}

impl Drop for Member {
    fn drop(&mut self) {
        groups().lock().edit(self.group, |tables| {
            if let Some(index) = tables.iter().rposition(|&table| table == self.table) {
                tables.remove(index);
            }
        });
    }
}

/// Room for libgcc's `struct object`, which has six or seven words.
#[derive(Default)]
#[repr(C)]
struct Record([AtomicUsize; 8]);

impl Record {
    /// Whether the unwinder has yet to read the tables: the first word is their lowest address,
    /// and starts as all ones.
    fn is_unread(&self) -> bool {
        self.0[0].load(Ordering::Relaxed) == usize::MAX
    }
}

/// A registration of several tables.
struct Group {
    /// An empty table, the members' tables, and a null.
    list: Vec<usize>,
    record: Box<Record>,
}

impl Group {
    /// # Safety
    ///
    /// The tables are valid, and stay so until `deregister`.
    unsafe fn register(tables: &[usize]) -> Self {
        // libgcc ignores the deregistration of a list whose first 32 bits are zero.
        static EMPTY: [u32; 2] = [0; 2];
        let [first, second] = EMPTY.each_ref().map(|word| (&raw const *word).expose_provenance());
        let empty = if first as u32 == 0 { second } else { first };
        let group = Self { list: [&[empty], tables, &[0]].concat(), record: Box::default() };
        // SAFETY: the list and the record are on the heap until `deregister`.
        unsafe { __register_frame_info_table(group.list.as_ptr(), &*group.record) };
        group
    }

    fn tables(&self) -> &[usize] {
        &self.list[1..self.list.len() - 1]
    }

    fn deregister(self) -> Box<Record> {
        // SAFETY: `register` registered this list.
        unsafe { __deregister_frame_info(self.list.as_ptr()) };
        self.record
    }
}

#[derive(Default)]
struct Groups {
    by_address: BTreeMap<usize, Group>,
    /// libgcc reads a record for a few more instructions after it drops its lock, so a throw in
    /// another thread may still need one that was just replaced.
    retired: VecDeque<(Instant, Box<Record>)>,
}

/// A retired record is freed once this much time has passed and this many more are retired.
/// Time alone would also pass for a stopped process.
const GRACE: (Duration, usize) = (Duration::from_secs(30), 1024);

impl Forkable for Groups {}

fn groups() -> &'static Shared<Groups> {
    static GROUPS: OnceBox<Shared<Groups>> = OnceBox::new();
    GROUPS.get_or_init(|| Box::new(Shared::new(Groups::default())))
}

impl Groups {
    fn edit(&mut self, group: usize, change: impl FnOnce(&mut Vec<usize>)) {
        let old = self.by_address.remove(&group);
        let mut tables = old.as_ref().map_or(&[][..], Group::tables).to_vec();
        change(&mut tables);
        // The new registration comes first, so that a throw in between finds its frames.
        if !tables.is_empty() {
            // SAFETY: each table stays valid until its `Member` removes it.
            self.by_address.insert(group, unsafe { Group::register(&tables) });
        }
        if let Some(record) = old.map(Group::deregister)
            && !record.is_unread()
        {
            let now = Instant::now();
            self.retired.push_back((now, record));
            while self.retired.len() > GRACE.1 && now - self.retired[0].0 > GRACE.0 {
                self.retired.pop_front();
            }
        }
    }
}

/// The tree reads a table's range when it is registered, and the list only when it is searched.
/// So register a table, move its range, and search. A throw in another thread can make the list
/// look like the tree, which costs only speed.
fn unwinder_keeps_a_list() -> bool {
    // A CIE with absolute addresses and no instructions, an FDE for one byte, and the end.
    let table = [12, 0x10_7801_0001, 20 << 32 | 20, 1, 1, 0].map(AtomicU64::new);
    let start = &table[3];
    // SAFETY: the table is valid with either start, and outlives the registration.
    let _registration = unsafe {
        Single::register(NonNull::slice_from_raw_parts(NonNull::from(&table).cast(), 48))
    };
    start.store(2, Ordering::Relaxed);
    // SAFETY: the unwinder writes three words.
    let found = unsafe { _Unwind_Find_FDE(2, &mut [0; 3]) };
    start.store(1, Ordering::Relaxed);
    !found.is_null()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_probe_agrees_with_the_version_of_libgcc() {
        // SAFETY: the name is a C string. Version 13 added the function.
        let is_old = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__truncdfbf2".as_ptr()) }.is_null();
        assert_eq!(super::unwinder_keeps_a_list(), is_old);
    }
}
