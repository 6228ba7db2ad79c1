//! A host device's memory, programs and queues.

use offload_plugin_api::{
    Commands, Device, Direction, Error, ErrorKind, Image, LoadOptions, MemoryKind, Program, Queue,
    Result,
};

use crate::commands::HostDevice;
use crate::elf::ElfImage;
use crate::intrinsics;
use crate::program::HostProgram;
use crate::queue::HostQueue;

const HUGE_PAGE: usize = 2 << 20;

impl Device for HostDevice {
    unsafe fn load(&self, image: Image<'_>, options: &LoadOptions) -> Result<Box<dyn Program>> {
        let elf = ElfImage::parse(image.bytes())?;
        let overrides = intrinsics::overrides(options.device_number)?;
        // SAFETY: the image's constructors and destructors may run.
        Ok(Box::new(unsafe { HostProgram::load(&elf, &overrides) }?))
    }

    fn allocate(&self, _: MemoryKind, bytes: usize, alignment: usize) -> Result<*mut u8> {
        // Touching a large block for the first time costs more than copying it, unless its pages
        // are huge.
        let is_large = bytes >= 2 * HUGE_PAGE;
        let alignment = if is_large { HUGE_PAGE } else { alignment.max(size_of::<usize>()) };
        let mut address = std::ptr::null_mut();
        // SAFETY: the alignment is a power of two and at least a word.
        if unsafe { libc::posix_memalign(&mut address, alignment, bytes) } != 0 {
            return Err(Error::new(
                ErrorKind::OutOfMemory,
                format!("cannot allocate {bytes} bytes"),
            ));
        }
        if is_large {
            // SAFETY: the range is ours, and the advice changes no contents.
            unsafe { libc::madvise(address, bytes & !(HUGE_PAGE - 1), libc::MADV_HUGEPAGE) };
        }
        Ok(address.cast())
    }

    unsafe fn free(&self, _: MemoryKind, address: *mut u8) -> Result<()> {
        // SAFETY: it came from posix_memalign, and its contents no longer matter.
        unsafe {
            let bytes = libc::malloc_usable_size(address.cast());
            if bytes >= 2 * HUGE_PAGE && address.addr().is_multiple_of(HUGE_PAGE) {
                // The C library may keep even a large block's pages.
                libc::madvise(address.cast(), bytes & !(HUGE_PAGE - 1), libc::MADV_DONTNEED);
            }
            libc::free(address.cast());
        }
        Ok(())
    }

    fn create_queue(&self) -> Result<Option<Box<dyn Queue>>> {
        Ok(Some(Box::new(HostQueue::start()?)))
    }

    unsafe fn copy_from(&self, to: *mut u8, _: &Self, from: *const u8, bytes: usize) -> Result<()> {
        // SAFETY: all host devices share one address space, so both ranges are valid here.
        unsafe { self.copy(Direction::OnDevice, to, from, bytes) }
    }

    unsafe fn pin(&self, host: *mut u8, _bytes: usize) -> Result<*mut u8> {
        Ok(host)
    }

    unsafe fn unpin(&self, _host: *mut u8) -> Result<()> {
        Ok(())
    }
}
