//! A manager of plain memory with a fence around each section, checked when it is freed.

use std::alloc::Layout;
use std::io;
use std::ptr::NonNull;

use jit_mm::{Allocation, MemoryManager, SectionKind};

pub struct Fenced;

const FENCE: usize = 256;

// SAFETY: sections are zeroed and aligned. They never become executable, and nothing is run.
unsafe impl MemoryManager for Fenced {
    type Module = Vec<(Vec<u8>, std::ops::Range<usize>)>;

    unsafe fn allocate(
        &self,
        module: &mut Self::Module,
        _: SectionKind,
        layout: Layout,
    ) -> io::Result<Allocation> {
        if layout.size().max(layout.align()) > 1 << 20 {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let mut bytes = vec![0xa5; layout.size() + layout.align() + 2 * FENCE];
        let start = FENCE + bytes[FENCE..].as_ptr().align_offset(layout.align());
        let section = start..start + layout.size();
        bytes[section.clone()].fill(0);
        let (bytes, _) = module.push_mut((bytes, section));
        Ok(Allocation::in_place(NonNull::from(&mut bytes[start..]).cast()))
    }

    unsafe fn finalize(&self, _: &mut Self::Module) -> io::Result<()> {
        Ok(())
    }

    unsafe fn free(&self, module: Self::Module) {
        for (bytes, section) in module {
            assert_eq!(bytes[section.start - FENCE..section.start], [0xa5; FENCE]);
            assert_eq!(bytes[section.end..][..FENCE], [0xa5; FENCE]);
        }
    }
}
