//! The loaded file that an address lies in.

use std::ffi::{CStr, c_void};
use std::fs::File;
use std::ops::Range;

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ReadCache};
use offload_format::OffloadBinary;

#[derive(Default)]
pub struct Module {
    pub name: String,
    pub is_program: bool,
    /// What the loader added to the addresses in its file.
    bias: usize,
    /// In ascending order.
    segments: Vec<Range<usize>>,
}

impl Module {
    pub fn holding(address: usize) -> Option<Self> {
        unsafe extern "C" fn visit(
            module: *mut libc::dl_phdr_info,
            _: usize,
            search: *mut c_void,
        ) -> i32 {
            // SAFETY: the loader passes a valid description, and `holding` its own pair.
            let (module, (address, found)) =
                unsafe { (&*module, &mut *search.cast::<(usize, Option<Module>)>()) };
            // SAFETY: as above.
            let (name, headers) = unsafe {
                (
                    CStr::from_ptr(module.dlpi_name),
                    std::slice::from_raw_parts(module.dlpi_phdr, module.dlpi_phnum.into()),
                )
            };
            let segments =
                headers.iter().filter(|header| header.p_type == libc::PT_LOAD).map(|header| {
                    let start = module.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
                    start..start + header.p_memsz as usize
                });
            if segments.clone().any(|segment| segment.contains(address)) {
                let is_program = name.is_empty();
                let name = if is_program { program_name() } else { name.to_string_lossy().into() };
                *found = Some(Module {
                    name,
                    is_program,
                    bias: module.dlpi_addr as usize,
                    segments: segments.collect(),
                });
            }
            found.is_some().into()
        }
        let mut search = (address, None);
        // SAFETY: `visit` expects this pair.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }

    pub fn program() -> Option<Self> {
        // SAFETY: getauxval has no preconditions.
        Self::holding(unsafe { libc::getauxval(libc::AT_ENTRY) } as usize)
            .filter(|it| it.is_program)
    }

    /// The program's bytes at an address of its file, if they are in memory.
    pub fn bytes_at(&self, address: usize, bytes: usize) -> Option<&'static [u8]> {
        let start = self.bias.checked_add(address).filter(|_| self.is_program)?;
        let end = start.checked_add(bytes)?;
        let is_loaded = self.segments.iter().any(|it| it.start <= start && end <= it.end);
        // SAFETY: the range lies in a segment of the program, which is never unloaded.
        is_loaded.then(|| unsafe { std::slice::from_raw_parts(start as *const u8, bytes) })
    }

    /// Stands in for the file of code that a JIT has built on the heap.
    pub fn generated(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    /// Its variables are there.
    pub fn last_segment(&self) -> Range<usize> {
        self.segments.last().cloned().unwrap_or_default()
    }

    pub fn memory(&self) -> Range<usize> {
        self.segments
            .first()
            .zip(self.segments.last())
            .map_or(0..0, |(first, last)| first.start..last.end)
    }

    /// The compiler registers a bare image, but leaves its OffloadBinary around it, and only that
    /// says which processor the image is for.
    ///
    /// # Safety
    /// The module stays loaded for as long as the result is used.
    pub unsafe fn container_of(&self, image: &'static [u8]) -> Option<&'static [u8]> {
        const MAX_HEADER_BYTES: usize = 4096;
        let start = image.as_ptr() as usize;
        let segment = self.segments.iter().find(|segment| segment.contains(&start))?;
        let first = start.saturating_sub(MAX_HEADER_BYTES).max(segment.start);
        let end = (start + image.len()).next_multiple_of(8).min(segment.end);
        // SAFETY: the range lies in the segment that holds the image.
        let around = unsafe { std::slice::from_raw_parts(first as *const u8, end - first) };
        let mut candidates = (0..start - first)
            .rev()
            .map(|offset| &around[offset..])
            .filter(|bytes| OffloadBinary::has_magic(bytes));
        candidates.find_map(|bytes| {
            let binary =
                OffloadBinary::parse(bytes).ok().filter(|binary| binary.entries().len() == 1)?;
            std::ptr::eq(binary.entry(0)?.image(), image).then(|| binary.as_bytes())
        })
    }
}

/// Not `/proc/self`, which is empty once the main thread has left.
pub const PROGRAM_FILE: &str = "/proc/thread-self/exe";

/// The compilers that the file at an address names, and the libraries that it needs.
pub fn describe_build(address: usize) -> Vec<Vec<u8>> {
    let read = || {
        let module = Module::holding(address)?;
        let path = if module.is_program { PROGRAM_FILE } else { &module.name };
        let file = ReadCache::new(File::open(path).ok()?);
        let elf = ElfFile64::<Endianness, _>::parse(&file).ok()?;
        let section = |name| Some(elf.section_by_name(name)?.data().ok()?.to_vec());
        Some([".comment", ".dynstr"].into_iter().filter_map(section).collect())
    };
    read().unwrap_or_default()
}

fn program_name() -> String {
    std::env::args_os().next().map_or("the program".into(), |name| name.to_string_lossy().into())
}
