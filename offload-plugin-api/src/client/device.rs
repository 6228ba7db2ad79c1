use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use super::{QueueHandle, Raw, StartedPlugin};
use crate::abi::*;
use crate::error::checked;
use crate::{
    Direction, Error, ErrorKind, Kernel, Launch, MemoryKind, NativeHandle, Pattern, Result,
};

pub struct OpenDevice {
    /// A copy of the plugin's, to spare each command a pointer chase.
    pub(super) vtable: OffloadPluginVTable,
    pub(super) raw: Raw,
    plugin: Arc<StartedPlugin>,
}

#[inline]
fn raw_queue(queue: Option<&QueueHandle>) -> OffloadQueue {
    queue.map_or(null_mut(), |queue| queue.raw.0)
}

impl OpenDevice {
    pub fn open(plugin: &Arc<StartedPlugin>, index: usize) -> Result<Arc<Self>> {
        assert!(index < plugin.devices.len());
        let mut raw = null_mut();
        let open = required!(plugin, device_open);
        checked(|error| unsafe { open(plugin.raw.0, index as u32, &mut raw, error) })?;
        Ok(Arc::new(Self { vtable: plugin.vtable, raw: Raw(raw), plugin: plugin.clone() }))
    }

    pub fn allocate(&self, kind: MemoryKind, bytes: usize, alignment: usize) -> Result<*mut u8> {
        assert!(alignment.is_power_of_two() && alignment <= OFFLOAD_MAX_ALIGNMENT);
        let (allocate, mut address) = (required!(self, memory_allocate), null_mut());
        checked(|error| unsafe {
            allocate(self.raw.0, kind as u32, bytes.max(1), alignment, &mut address, error)
        })?;
        if address.is_null() {
            return Err(Error::new(ErrorKind::OutOfMemory, "the plugin allocated a null address"));
        }
        Ok(address.cast())
    }

    pub unsafe fn free(&self, kind: MemoryKind, address: *mut u8) -> Result<()> {
        let free = required!(self, memory_free);
        checked(|error| unsafe { free(self.raw.0, kind as u32, address.cast(), error) })
    }

    #[inline]
    pub unsafe fn copy(
        &self,
        queue: Option<&QueueHandle>,
        direction: Direction,
        to: *mut u8,
        from: *const u8,
        bytes: usize,
    ) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        let (copy, queue) = (required!(self, copy), raw_queue(queue));
        checked(|error| unsafe {
            copy(self.raw.0, queue, direction as u32, to.cast(), from.cast(), bytes, error)
        })
    }

    /// Copies from any device: directly if the plugin can, and otherwise through host memory.
    pub unsafe fn copy_from(
        &self,
        to: *mut u8,
        source: &Self,
        from: *const u8,
        bytes: usize,
    ) -> Result<()> {
        const STAGING_BYTES: usize = 8 << 20;
        if std::ptr::eq(self, source) || bytes == 0 {
            return unsafe { self.copy(None, Direction::OnDevice, to, from, bytes) };
        }
        if let Some(copy) = self.vtable.copy_between
            && Arc::ptr_eq(&self.plugin, &source.plugin)
        {
            match checked(|error| unsafe {
                copy(self.raw.0, to.cast(), source.raw.0, from.cast(), bytes, error)
            }) {
                Err(error) if error.kind() == ErrorKind::Unsupported => {}
                result => return result,
            }
        }
        let mut staging = Vec::<u8>::with_capacity(bytes.min(STAGING_BYTES));
        let staging = staging.as_mut_ptr();
        for offset in (0..bytes).step_by(STAGING_BYTES) {
            let piece = STAGING_BYTES.min(bytes - offset);
            unsafe {
                source.copy(None, Direction::ToHost, staging, from.wrapping_add(offset), piece)?;
                self.copy(None, Direction::ToDevice, to.wrapping_add(offset), staging, piece)?;
            }
        }
        Ok(())
    }

    pub unsafe fn fill(
        &self,
        queue: Option<&QueueHandle>,
        to: *mut u8,
        pattern: Pattern,
        count: usize,
    ) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let (value, width) = match pattern {
            Pattern::U8(value) => (value.into(), 1),
            Pattern::U16(value) => (value.into(), 2),
            Pattern::U32(value) => (value, 4),
        };
        let (fill, queue) = (required!(self, fill), raw_queue(queue));
        checked(|error| unsafe { fill(self.raw.0, queue, to.cast(), value, width, count, error) })
    }

    #[inline]
    pub unsafe fn launch(
        &self,
        queue: Option<&QueueHandle>,
        kernel: Kernel,
        launch: &Launch<'_>,
    ) -> Result<()> {
        let (run, queue) = (required!(self, launch), raw_queue(queue));
        checked(|error| unsafe { run(self.raw.0, queue, kernel.handle, &launch.to_abi(), error) })
    }

    pub unsafe fn pin(&self, host: *mut u8, bytes: usize) -> Result<*mut u8> {
        let pin = self.vtable.memory_pin.ok_or_else(|| Error::unsupported("pin memory"))?;
        let mut address = null_mut();
        checked(|error| unsafe { pin(self.raw.0, host.cast(), bytes, &mut address, error) })?;
        Ok(address.cast())
    }

    pub unsafe fn unpin(&self, host: *mut u8) -> Result<()> {
        let unpin = self.vtable.memory_unpin.ok_or_else(|| Error::unsupported("pin memory"))?;
        checked(|error| unsafe { unpin(self.raw.0, host.cast(), error) })
    }

    pub fn native_handle(&self, queue: Option<&QueueHandle>, which: NativeHandle) -> *mut c_void {
        let ask = self.vtable.native_handle;
        ask.map_or(null_mut(), |ask| unsafe { ask(self.raw.0, raw_queue(queue), which as u32) })
    }
}

impl Drop for OpenDevice {
    fn drop(&mut self) {
        unsafe { required!(self, device_close)(self.raw.0) }
    }
}
