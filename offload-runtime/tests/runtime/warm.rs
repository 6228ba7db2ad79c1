//! A warm construct allocates nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use offload_runtime::openmp::{MapType as M, OpenMp, Request, Settings};

use crate::compiled::{List, RanOn, host_image, register};
use crate::mock::World;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it is the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: both allocators have the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        // SAFETY: both allocators have the same contract.
        unsafe { System.dealloc(address, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_warm_launch_allocates_nothing() {
    let openmp = OpenMp::new(World::new().1, Settings::default());
    register(
        &openmp,
        1,
        host_image("void k(void *environment, long *first) { ++*first; }"),
        &[(1, c"k", 0)],
    );
    let mut memory = [[0usize; 8]; 40];
    let rows: [usize; 40] = std::array::from_fn(|index| memory[index].as_mut_ptr() as usize);
    let both = M::TO | M::FROM | M::TARGET_PARAM;
    // Fresh and resident data, a private copy, an attached pointer, and many arguments.
    List::default().item(rows[5], 64, M::TO).data(&openmp, OpenMp::enter_data).unwrap();
    let list = rows[..38].iter().fold(List::default(), |list, &row| list.item(row, 64, both));
    let mut list = list.item(rows[38], 64, M::PRIVATE | M::TO | M::TARGET_PARAM).based(
        rows[1],
        rows[39],
        64,
        M::TO | M::POINTER_AND_OBJECT,
    );
    let mut launch =
        || assert_eq!(list.target(&openmp, 0, 1, Request::default()).unwrap(), RanOn::Device);
    launch();
    let before = ALLOCATIONS.get();
    (0..100).for_each(|_| launch());
    assert_eq!(ALLOCATIONS.get(), before);
    assert_eq!(*std::hint::black_box(&memory[0][0]), 101);
}
