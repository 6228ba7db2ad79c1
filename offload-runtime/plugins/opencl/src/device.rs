//! A device's own commands, which go through a queue and wait for it.

use std::ffi::c_void;
use std::sync::Arc;

use offload_plugin_api::{
    Commands, Device, Direction, Image, Launch, LoadOptions, MemoryKind, NativeHandle, Pattern,
    Program, Queue, Result, Rows,
};

use crate::context::Context;
use crate::program::OpenClProgram;
use crate::queue::OpenClQueue;

pub struct OpenClDevice {
    context: Arc<Context>,
    queue: OpenClQueue,
}

impl OpenClDevice {
    pub fn new(context: Context) -> Result<Self> {
        let context = Arc::new(context);
        Ok(Self { queue: OpenClQueue::for_waiting(&context)?, context })
    }

    /// Waits even after a failure, since part of the work may have been submitted.
    fn ended(&self, submitted: Result<()>) -> Result<()> {
        submitted.and(self.queue.synchronize())
    }
}

impl Commands for OpenClDevice {
    unsafe fn copy(
        &self,
        direction: Direction,
        to: *mut u8,
        from: *const u8,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: both functions have the same contract.
        self.ended(unsafe { self.queue.copy(direction, to, from, bytes) })
    }

    unsafe fn copy_rows(
        &self,
        direction: Direction,
        to: *mut u8,
        from: *const u8,
        rows: Rows,
    ) -> Result<()> {
        // SAFETY: both functions have the same contract.
        self.ended(unsafe { self.queue.copy_rows(direction, to, from, rows) })
    }

    unsafe fn fill(&self, to: *mut u8, pattern: Pattern, count: usize) -> Result<()> {
        // SAFETY: both functions have the same contract.
        self.ended(unsafe { self.queue.fill(to, pattern, count) })
    }

    unsafe fn launch(&self, kernel: *mut c_void, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: both functions have the same contract.
        self.ended(unsafe { self.queue.launch(kernel, launch) })
    }
}

impl Device for OpenClDevice {
    unsafe fn load(&self, image: Image<'_>, _: &LoadOptions) -> Result<Box<dyn Program>> {
        Ok(Box::new(OpenClProgram::build(&self.context, image.bytes())?))
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize, alignment: usize) -> Result<*mut u8> {
        self.context.allocate(kind, bytes, alignment)
    }

    unsafe fn free(&self, _: MemoryKind, address: *mut u8) -> Result<()> {
        // SAFETY: both functions have the same contract.
        unsafe { self.context.free(address) }
    }

    fn create_queue(&self) -> Result<Option<Box<dyn Queue>>> {
        Ok(Some(Box::new(OpenClQueue::new(&self.context)?)))
    }

    fn native_handle(&self, which: NativeHandle) -> *mut c_void {
        match which {
            NativeHandle::Device => self.context.adapter.device.0,
            NativeHandle::Context => self.context.handle.raw(),
            _ => std::ptr::null_mut(),
        }
    }
}
