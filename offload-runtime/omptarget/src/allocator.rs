//! The C library's allocator, with huge pages for large blocks. In a table of many mappings, page
//! faults and TLB misses would otherwise cost more than the work.

use std::alloc::{GlobalAlloc, Layout, System};

const HUGE_PAGE: usize = 2 << 20;

struct HugeWhenLarge;

#[global_allocator]
static ALLOCATOR: HugeWhenLarge = HugeWhenLarge;

#[inline]
fn widened(layout: Layout) -> Layout {
    if layout.size() < HUGE_PAGE { layout } else { layout.align_to(HUGE_PAGE).unwrap_or(layout) }
}

// SAFETY: every block comes from `System` and goes back to it with the same widened layout.
unsafe impl GlobalAlloc for HugeWhenLarge {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise; and the advice changes no contents.
        unsafe {
            let block = System.alloc(widened(layout));
            if layout.size() >= HUGE_PAGE && !block.is_null() {
                libc::madvise(block.cast(), layout.size() & !(HUGE_PAGE - 1), libc::MADV_HUGEPAGE);
            }
            block
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, widened(layout)) }
    }
}
