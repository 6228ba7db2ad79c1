//! The device memory routines of OpenMP. Each takes the host's number as well as a device's.

use std::ffi::c_void;

use offload_plugin_api::{Direction, MemoryKind, NativeHandle, Pattern, Result};

use super::OpenMp;
use super::data::Mapping;
use super::observer::{Activity, Data, Event, Purpose};
use super::scope::Scope;
use super::source::Name;
use crate::{Device, Queue, invalid};

unsafe extern "C" {
    // Programs pass memory between `omp_target_alloc` on the host and the C library.
    safe fn malloc(bytes: usize) -> *mut c_void;
    fn free(address: *mut c_void);
}

fn data(host: usize, address: usize, bytes: usize) -> Data {
    Data { purpose: Purpose::Routine, name: Name::default(), host, address, bytes }
}

impl OpenMp {
    fn routine_scope(&self, number: i64) -> Result<Option<Scope<'_>>> {
        Ok(self.state(number)?.map(|state| self.start_using(state)))
    }

    /// The device with this number, or `None` for the host.
    pub fn device(&self, number: i64) -> Result<Option<&Device>> {
        Ok(self.state(number)?.map(|state| &state.device))
    }

    /// On the host, 0 if memory has run out.
    pub fn allocate(&self, number: i64, kind: MemoryKind, bytes: usize) -> Result<usize> {
        let Some(scope) = self.routine_scope(number)? else { return Ok(malloc(bytes) as usize) };
        scope.notify(|| Event::Begin(Activity::Allocate(data(0, 0, bytes))));
        let address = scope.context.device.allocate(kind, bytes);
        scope.notify(|| {
            Event::End(Activity::Allocate(data(0, *address.as_ref().unwrap_or(&0), bytes)))
        });
        address
    }

    /// # Safety
    /// `allocate` returned `address` for this device and kind, and nothing uses it.
    pub unsafe fn free(&self, number: i64, kind: MemoryKind, address: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.routine_scope(number)? {
                Some(scope) => scope.during(
                    || Activity::Free(data(0, address, 0)),
                    || scope.context.device.free(kind, address),
                ),
                None => {
                    free(address as _);
                    Ok(())
                }
            }
        }
    }

    /// Each side is a device number and an address there.
    ///
    /// # Safety
    /// Both ranges are valid.
    pub unsafe fn copy(
        &self,
        (to_device, to): (i64, usize),
        (from_device, from): (i64, usize),
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match (self.routine_scope(to_device)?, self.routine_scope(from_device)?) {
                _ if bytes == 0 => Ok(()),
                (Some(scope), None) => scope.transfer(Direction::ToDevice, data(from, to, bytes)),
                (None, Some(scope)) => scope.transfer(Direction::ToHost, data(to, from, bytes)),
                (Some(scope), Some(source)) => {
                    let (device, source) = (scope.context.device, source.context.device);
                    let copy =
                        || device.open()?.copy_from(to as _, source.open()?, from as _, bytes);
                    scope.during(|| Activity::Exchange(source, data(from, to, bytes)), copy)
                }
                (None, None) => {
                    (to as *mut u8).copy_from(from as _, bytes);
                    Ok(())
                }
            }
        }
    }

    /// # Safety
    /// The range is valid on the device.
    pub unsafe fn fill(&self, number: i64, address: usize, value: u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.device(number)? {
                Some(device) => device.open()?.fill(None, address as _, Pattern::U8(value), bytes),
                None => {
                    (address as *mut u8).write_bytes(value, bytes);
                    Ok(())
                }
            }
        }
    }

    /// The device address of mapped host memory.
    pub fn mapped_address(&self, number: i64, host: usize) -> Result<Option<usize>> {
        Ok(self.loaded_state(number)?.map_or(Some(host), |state| state.data.address_of(host)))
    }

    /// Whether kernels may use host memory in place.
    pub fn is_accessible(&self, number: i64) -> Result<bool> {
        Ok(self.routine_scope(number)?.is_none_or(|scope| scope.is_zero_copy))
    }

    /// # Safety
    /// `address` is valid on the device for `bytes` bytes, until `host` is disassociated.
    pub unsafe fn associate(
        &self,
        number: i64,
        host: usize,
        address: usize,
        bytes: usize,
    ) -> Result<()> {
        let end = host.checked_add(bytes).filter(|_| host != 0 && address != 0 && bytes != 0);
        let end = end.ok_or_else(|| {
            invalid(format!("cannot associate {bytes} bytes at {host:#x} with {address:#x}"))
        })?;
        self.loaded_state(number)?.ok_or_else(on_host)?.data.associate(host..end, address)
    }

    pub fn disassociate(&self, number: i64, host: usize) -> Result<()> {
        self.loaded_state(number)?.ok_or_else(on_host)?.data.disassociate(host)
    }

    /// Returns the memory's device address.
    ///
    /// # Safety
    /// The range stays valid until it is unpinned.
    pub unsafe fn pin(&self, number: i64, host: usize, bytes: usize) -> Result<usize> {
        // SAFETY: the caller's promise.
        self.device(number)?.map_or(Ok(host), |device| {
            Ok(unsafe { device.open()?.pin(host as _, bytes) }? as usize)
        })
    }

    /// # Safety
    /// No copy uses the range.
    pub unsafe fn unpin(&self, number: i64, host: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.device(number)?.map_or(Ok(()), |device| unsafe { device.open()?.unpin(host as _) })
    }

    /// Each device's mappings. No device is started for this.
    pub fn mappings(&self) -> Vec<(&Device, Vec<Mapping>)> {
        self.states().map(|state| (&state.device, state.data.mappings())).collect()
    }
}

/// The vendor API's own handle, or null.
pub fn native_handle(
    device: &Device,
    queue: Option<&Queue>,
    which: NativeHandle,
) -> Result<*mut c_void> {
    Ok(device.open()?.native_handle(queue.map(|queue| &queue.handle), which))
}

fn on_host() -> crate::Error {
    invalid("the host has no mappings")
}
