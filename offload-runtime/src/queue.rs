//! Work that runs beside the calling thread.

use bytemuck::Pod;
use offload_plugin_api::client::{EventHandle, QueueHandle};
use offload_plugin_api::{Direction, Result};

use crate::{Arg, Buffer, Device, Grid, Kernel, invalid};

/// A stream of work that a device does in order. Dropping it waits for that work.
///
/// The methods that submit work are `unsafe`, since their borrows end before the work does. Until
/// a later [`synchronize`](Self::synchronize) or [`Event`] shows that it has ended, the kernel,
/// buffers and slices involved must stay alive and be used only through queues.
pub struct Queue {
    pub(crate) handle: QueueHandle,
    device: Device,
}

impl Queue {
    pub(crate) fn new(device: &Device) -> Result<Self> {
        Ok(Self { handle: QueueHandle::create(device.open()?)?, device: device.clone() })
    }

    /// The device that does its work.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Submits a kernel.
    ///
    /// # Safety
    /// As for [`Kernel::launch`], and see [`Queue`].
    pub unsafe fn launch(&self, kernel: &Kernel, grid: Grid, args: &[Arg]) -> Result<()> {
        self.check_own("kernel", kernel.program().device())?;
        // SAFETY: the caller's promise.
        unsafe { kernel.launch_on(Some(&self.handle), grid, args) }
    }

    /// Submits a copy of `values` into the elements of `buffer` from `start` on.
    ///
    /// # Safety
    /// See [`Queue`].
    pub unsafe fn write<T: Pod>(
        &self,
        buffer: &Buffer<T>,
        start: usize,
        values: &[T],
    ) -> Result<()> {
        let to = self.own_range(buffer, start, values.len())?;
        // SAFETY: the caller's promise.
        unsafe {
            self.submit_copy(Direction::ToDevice, to, values.as_ptr() as usize, size_of_val(values))
        }
    }

    /// Submits a copy of the elements of `buffer` from `start` on into `values`.
    ///
    /// # Safety
    /// See [`Queue`].
    pub unsafe fn read<T: Pod>(
        &self,
        buffer: &Buffer<T>,
        start: usize,
        values: &mut [T],
    ) -> Result<()> {
        let from = self.own_range(buffer, start, values.len())?;
        // SAFETY: the caller's promise.
        unsafe {
            self.submit_copy(
                Direction::ToHost,
                values.as_mut_ptr() as usize,
                from,
                size_of_val(values),
            )
        }
    }

    /// Submits a copy of all of `from` to the start of another buffer.
    ///
    /// # Safety
    /// See [`Queue`].
    pub unsafe fn copy<T: Pod>(&self, to: &mut Buffer<T>, from: &Buffer<T>) -> Result<()> {
        let len = from.len();
        let (to, from) = (self.own_range(to, 0, len)?, self.own_range(from, 0, len)?);
        // SAFETY: the caller's promise.
        unsafe { self.submit_copy(Direction::OnDevice, to, from, len * size_of::<T>()) }
    }

    /// Makes an event that is reached when the work submitted so far has ended.
    pub fn record(&self) -> Result<Event> {
        self.handle.record().map(Event)
    }

    /// Holds back later work until `event` is reached. For an event of another device, the calling
    /// thread waits.
    pub fn wait(&self, event: &Event) -> Result<()> {
        self.handle.wait(&event.0)
    }

    /// Waits until the work submitted so far has ended.
    pub fn synchronize(&self) -> Result<()> {
        self.handle.synchronize()
    }

    fn check_own(&self, what: &str, device: &Device) -> Result<()> {
        if *device != self.device {
            return Err(invalid(format!(
                "the {what} is on {device}, but the queue on another, {}",
                self.device
            )));
        }
        Ok(())
    }

    fn own_range<T>(&self, buffer: &Buffer<T>, start: usize, count: usize) -> Result<usize> {
        self.check_own("buffer", buffer.device())?;
        buffer.range_address(start, count)
    }

    unsafe fn submit_copy(
        &self,
        direction: Direction,
        to: usize,
        from: usize,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the ranges were checked, and the caller keeps them alive.
        unsafe {
            self.device.open()?.copy(Some(&self.handle), direction, to as _, from as _, bytes)
        }
    }
}

impl std::fmt::Debug for Queue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Queue(on {})", self.device)
    }
}

/// A point in a [`Queue`].
pub struct Event(EventHandle);

impl Event {
    /// Waits until it is reached.
    pub fn synchronize(&self) -> Result<()> {
        self.0.synchronize()
    }

    /// Says whether it was reached, without waiting.
    pub fn is_reached(&self) -> Result<bool> {
        self.0.is_reached()
    }
}

impl std::fmt::Debug for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Event")
    }
}
