//! Starting NVIDIA's driver before the program, if that has code for it.
//!
//! The driver shuts down in an exit handler, and whatever was registered before that handler runs
//! after it. So a driver that starts at the first construct is gone before global destructors run.

use std::fs::File;

use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, ReadCache, elf};
use offload_format::OffloadBinary;
use offload_runtime::Image;
use offload_runtime::openmp::{OpenMp, Policy};

use crate::settings;

/// Whether a bare image, or one of the OffloadBinaries in `bytes`, is for an NVIDIA GPU.
fn is_for_nvidia(bytes: &[u8]) -> bool {
    if !OffloadBinary::has_magic(bytes) {
        return offload_plugin_cuda::plugin().recognizes(Image::new(bytes));
    }
    let mut entries = OffloadBinary::parse_all(bytes).flatten().flat_map(|binary| binary.entries());
    entries.any(|entry| entry.triple().starts_with("nvptx"))
}

pub fn start_for<'a>(openmp: &OpenMp, mut images: impl Iterator<Item = &'a [u8]>) {
    if openmp.policy() != Policy::Disabled
        && images.any(is_for_nvidia)
        && !settings::switch("OFFLOAD_LATE_DRIVER")
    {
        offload_plugin_cuda::start_driver_early();
    }
}

/// The program registers its images after the C library has registered the handler that runs every
/// `__attribute__((destructor))` function. For those to offload, a library's constructor must find
/// the images, and only the program's file says where they are.
pub fn images_of_program() -> Option<&'static [u8]> {
    let program = offload_tools::Module::program()?;
    let file = ReadCache::new(File::open(program.path()).ok()?);
    let header = elf::FileHeader64::<Endianness>::parse(&file).ok()?;
    let endian = header.endian().ok()?;
    let (_, section) =
        header.sections(endian, &file).ok()?.section_by_name(endian, b".llvm.offloading")?;
    let offset = usize::try_from(section.sh_addr(endian)).ok().filter(|&offset| offset != 0)?;
    program.bytes_at(offset, section.sh_size(endian) as usize)
}
