//! The C library's allocator, with huge pages for large blocks. In a table of many mappings, page
//! faults and TLB misses would otherwise cost more than the work.

use std::alloc::{GlobalAlloc, Layout, System};

const HUGE_PAGE: usize = 2 << 20;

struct HugeWhenLarge;

#[global_allocator]
static ALLOCATOR: HugeWhenLarge = HugeWhenLarge;

#[inline]
fn widened(layout: Layout) -> Layout {
    match layout.size() {
        ..HUGE_PAGE => layout,
        _ => layout.align_to(HUGE_PAGE).map_or(layout, |layout| layout.pad_to_align()),
    }
}

// SAFETY: every block comes from `System` and goes back to it with the same widened layout.
unsafe impl GlobalAlloc for HugeWhenLarge {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let layout = widened(layout);
        // SAFETY: the size is not zero, and the advice changes no contents.
        unsafe {
            let block = System.alloc(layout);
            if layout.size() >= HUGE_PAGE && !block.is_null() {
                libc::madvise(block.cast(), layout.size(), libc::MADV_HUGEPAGE);
            }
            block
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `alloc` widened the same layout.
        unsafe { System.dealloc(block, widened(layout)) }
    }

    unsafe fn realloc(&self, block: *mut u8, old: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the block has the old layout, and `GlobalAlloc` requires the new one to be valid.
        unsafe {
            let new = Layout::from_size_align_unchecked(new_size, old.align());
            if widened(new) == widened(old) {
                return block;
            }
            if old.size().max(new_size) < HUGE_PAGE {
                return System.realloc(block, old, new_size);
            }
            let moved = self.alloc(new);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, old.size().min(new_size));
                self.dealloc(block, old);
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contents_survive_growing_and_shrinking_across_every_boundary() {
        let sizes = [1, HUGE_PAGE - 1, HUGE_PAGE, HUGE_PAGE + 1, 2 * HUGE_PAGE];
        let pattern: Vec<u8> = (0..251).collect::<Vec<u8>>().repeat(2 * HUGE_PAGE / 250);
        for (from, to) in sizes.iter().flat_map(|&from| sizes.map(|to| (from, to))) {
            let mut block = pattern[..from].to_vec();
            block.truncate(to);
            block.shrink_to_fit();
            block.reserve_exact(to - block.len());
            block.extend_from_slice(&pattern[block.len()..to]);
            assert!(block == pattern[..to], "{from} to {to}");
            assert!(to < HUGE_PAGE || block.as_ptr().addr().is_multiple_of(HUGE_PAGE));
        }
    }
}
