//! A host device's memory, programs and queues.

use offload_plugin_api::{
    Commands, Device, Direction, Error, ErrorKind, Image, LoadOptions, MemoryKind, Program, Queue,
    Result,
};

use crate::commands::HostDevice;
use crate::elf::ElfImage;
use crate::program::HostProgram;
use crate::queue::HostQueue;
use crate::{intrinsics, memory};

impl Device for HostDevice {
    unsafe fn load(&self, image: Image<'_>, options: &LoadOptions) -> Result<Box<dyn Program>> {
        let elf = ElfImage::parse(image.bytes())?;
        let overrides = intrinsics::overrides(options.device_number)?;
        // SAFETY: the image's constructors and destructors may run.
        Ok(Box::new(unsafe { HostProgram::load(&elf, &overrides) }?))
    }

    fn allocate(&self, _: MemoryKind, bytes: usize, alignment: usize) -> Result<*mut u8> {
        memory::allocate(bytes, alignment).map(|block| block.as_ptr()).ok_or_else(|| {
            Error::new(ErrorKind::OutOfMemory, format!("cannot allocate {bytes} bytes"))
        })
    }

    unsafe fn free(&self, _: MemoryKind, address: *mut u8) -> Result<()> {
        // SAFETY: it came from `allocate`, and its contents no longer matter.
        unsafe { memory::free(address) };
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
