//! What the file of a registered library holds beside what it registers.

use std::fs::File;

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ReadCache};
use offload_format::OffloadBinary;
use offload_tools::Module;

/// The compiler registers a bare image, but leaves its OffloadBinary around it, and only that
/// says which processor the image is for.
///
/// # Safety
/// The module stays loaded for as long as the result is used.
pub unsafe fn container_of(module: &Module, image: &'static [u8]) -> Option<&'static [u8]> {
    const MAX_HEADER_BYTES: usize = 4096;
    let start = image.as_ptr() as usize;
    let segment = module.segments.iter().find(|segment| segment.contains(&start))?;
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

/// The compilers that the file at an address names, and the libraries that it needs.
pub fn describe_build(address: usize) -> Vec<Vec<u8>> {
    let read = || {
        let module = Module::holding(address)?;
        let file = ReadCache::new(File::open(module.path()).ok()?);
        let elf = ElfFile64::<Endianness, _>::parse(&file).ok()?;
        let section = |name| Some(elf.section_by_name(name)?.data().ok()?.to_vec());
        Some([".comment", ".dynstr"].into_iter().filter_map(section).collect())
    };
    read().unwrap_or_default()
}
