//! Loads objects into memory from a manager of our own, and runs their `main`.
//!
//! cc -c -fPIC hello.c && cargo run --example custom_manager hello.o

use std::alloc::Layout;
use std::error::Error;
use std::io;

use jit_mm::{Allocation, Loader, MemoryManager, Object, SectionKind};
use memmap2::{Mmap, MmapMut};

/// Gives each section a mapping of its own.
struct PageManager;

#[derive(Default)]
struct Pages {
    writable: Vec<(SectionKind, MmapMut)>,
    sealed: Vec<Mmap>,
}

// SAFETY: new mappings are zeroed and page-aligned, and they last until `free`.
unsafe impl MemoryManager for PageManager {
    type Module = Pages;

    unsafe fn allocate(
        &self,
        pages: &mut Pages,
        kind: SectionKind,
        layout: Layout,
    ) -> io::Result<Allocation> {
        if layout.align() > 4096 {
            return Err(io::Error::other("alignment beyond a page"));
        }
        let (_, map) = pages.writable.push_mut((kind, MmapMut::map_anon(layout.size())?));
        Ok(Allocation::in_place(std::ptr::NonNull::from(&mut map[..]).cast()))
    }

    unsafe fn finalize(&self, pages: &mut Pages) -> io::Result<()> {
        for (kind, map) in pages.writable.extract_if(.., |(kind, _)| *kind != SectionKind::Writable)
        {
            let map =
                if kind == SectionKind::Code { map.make_exec()? } else { map.make_read_only()? };
            jit_mm::flush_instruction_cache(pages.sealed.push_mut(map));
        }
        Ok(())
    }

    unsafe fn free(&self, pages: Pages) {
        drop(pages);
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("usage: custom_manager OBJECT")?;
    let loader = Loader::builder().memory_manager(PageManager).build();
    // SAFETY: the user asked to run this object.
    let status = unsafe {
        let module = loader.load(&[Object::new(&path, &std::fs::read(&path)?)])?;
        module.run_main(&[c"program"]).ok_or("there is no `main`")?
    };
    std::process::exit(status)
}
