//! An open GPU: its memory, and commands that end before they return.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use offload_plugin_api::{
    Commands, Device, Direction, Error, ErrorKind, Image, Launch, LoadOptions, MemoryKind,
    NativeHandle, Pattern, Program, Queue, Result,
};

use crate::context::Context;
use crate::driver::api::*;
use crate::driver::call;
use crate::pins;
use crate::program::CudaProgram;
use crate::stream::CudaQueue;

pub struct CudaDevice(pub Arc<Context>);

impl Commands for CudaDevice {
    unsafe fn copy(
        &self,
        direction: Direction,
        to: *mut u8,
        from: *const u8,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        self.0.enter()?.run(|stream| unsafe { stream.copy(direction, to, from, bytes) })
    }

    unsafe fn fill(&self, to: *mut u8, pattern: Pattern, count: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.0.enter()?.run(|stream| unsafe { stream.fill(to, pattern, count) })
    }

    unsafe fn launch(&self, kernel: *mut c_void, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        self.0.enter()?.run(|stream| unsafe { stream.launch(kernel, launch) })
    }
}

impl Device for CudaDevice {
    unsafe fn load(&self, image: Image<'_>, options: &LoadOptions) -> Result<Box<dyn Program>> {
        // SAFETY: the caller's promise.
        Ok(Box::new(unsafe { CudaProgram::load(&self.0, image.bytes(), options) }?))
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize, alignment: usize) -> Result<*mut u8> {
        const PINNED: u32 = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
        let current = self.0.enter()?;
        let (driver, mut address, mut host) = (current.driver, 0, null_mut());
        // SAFETY: the context is current.
        let allocated = unsafe {
            match kind {
                MemoryKind::Device => call!(driver, cuMemAlloc_v2(&mut address, bytes)),
                MemoryKind::Pinned => call!(driver, cuMemHostAlloc(&mut host, bytes, PINNED)),
                MemoryKind::Shared => {
                    call!(driver, cuMemAllocManaged(&mut address, bytes, CU_MEM_ATTACH_GLOBAL))
                }
                _ => Err(Error::new(ErrorKind::Unsupported, format!("{kind:?} memory is unknown"))),
            }
        };
        allocated.map_err(|error| error.context(format_args!("cannot allocate {bytes} bytes")))?;
        let block = if kind == MemoryKind::Pinned { host.cast() } else { address as *mut u8 };
        // The driver promises 256 for device memory, but no figure for the other kinds.
        if !block.addr().is_multiple_of(alignment) {
            // SAFETY: nobody has seen the block.
            unsafe { self.free(kind, block) }?;
            let message = format!("the driver does not align {kind:?} memory to {alignment} bytes");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(block)
    }

    unsafe fn free(&self, kind: MemoryKind, address: *mut u8) -> Result<()> {
        // SAFETY: the caller's promise.
        self.0.release(|current| unsafe {
            match kind {
                MemoryKind::Pinned => call!(current.driver, cuMemFreeHost(address.cast())),
                _ => call!(current.driver, cuMemFree_v2(address as Address)),
            }
        })
    }

    fn create_queue(&self) -> Result<Option<Box<dyn Queue>>> {
        Ok(Some(Box::new(CudaQueue::new(&self.0)?)))
    }

    unsafe fn copy_from(
        &self,
        to: *mut u8,
        source: &Self,
        from: *const u8,
        bytes: usize,
    ) -> Result<()> {
        let (current, to, from) = (self.0.enter()?, to as Address, from as Address);
        let (ours, theirs) = (self.0.handle, source.0.handle);
        current.reach_for(&source.0);
        // SAFETY: the caller's promise.
        current.run(|stream| unsafe {
            call!(current.driver, cuMemcpyPeerAsync(to, ours, from, theirs, bytes, stream.handle))
        })
    }

    unsafe fn pin(&self, host: *mut u8, bytes: usize) -> Result<*mut u8> {
        // SAFETY: the caller's promise.
        unsafe { pins::pin(&self.0, host, bytes) }
    }

    unsafe fn unpin(&self, host: *mut u8) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { pins::unpin(host) }
    }

    fn native_handle(&self, which: NativeHandle) -> *mut c_void {
        match which {
            // A `CUdevice` is a number, and OpenMP's interop objects hold it as a pointer.
            NativeHandle::Device => std::ptr::without_provenance_mut(self.0.device as usize),
            NativeHandle::Context => self.0.handle.0,
            _ => null_mut(),
        }
    }
}
