//! Work that runs beside the calling thread.

use bytemuck::Pod;
use offload_plugin_api::client::{EventHandle, QueueHandle};
use offload_plugin_api::{Direction, Result, Rows};

use crate::raw::{Route, Submission, SubmissionState};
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

impl Device {
    /// Makes a queue, whose work runs beside the calling thread and other queues.
    pub fn queue(&self) -> Result<Queue> {
        Ok(Queue { handle: QueueHandle::create(self.open()?)?, device: self.clone() })
    }
}

impl Queue {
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
        // SAFETY: the kernel is of this device, and stays until its end is seen.
        self.submit(|it| unsafe { kernel.launch_in(it, grid, args) })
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
        self.check_own("buffer", buffer.device())?;
        let span = buffer.span(start, values)?;
        // SAFETY: the range was checked, and both sides stay until the copy's end is seen.
        self.submit(|it| unsafe { it.copy(Direction::ToDevice, span) })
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
        self.check_own("buffer", buffer.device())?;
        let span = buffer.span(start, &raw mut *values)?;
        // SAFETY: the range was checked, and both sides stay until the copy's end is seen.
        self.submit(|it| unsafe { it.copy(Direction::ToHost, span) })
    }

    /// Submits a copy of all of `from` to the start of another buffer.
    ///
    /// # Safety
    /// See [`Queue`].
    pub unsafe fn copy<T: Pod>(&self, to: &mut Buffer<T>, from: &Buffer<T>) -> Result<()> {
        let len = from.len();
        let (to, from) = (self.own_range(to, 0, len)?, self.own_range(from, 0, len)?);
        let bytes = len * size_of::<T>();
        // SAFETY: the ranges were checked, and both buffers stay until the copy's end is seen.
        self.submit(|it| unsafe { it.copy_on_device(to, from, Rows::new(1, bytes, [bytes; 2])) })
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

    fn submit(&self, work: impl FnOnce(&mut Submission<'_>) -> Result<()>) -> Result<()> {
        let mut state = SubmissionState::default();
        Submission::new(&self.device, Route::Through(&self.handle), &mut state).finish_after(work)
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
