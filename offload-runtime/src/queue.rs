//! Work that runs beside the calling thread.

use std::time::Duration;

use bytemuck::Pod;
use offload_plugin_api::client::{EventHandle, QueueHandle};
use offload_plugin_api::{Direction, Result, Rows};

use crate::args::Form;
use crate::raw::{Route, Submission, SubmissionState};
use crate::{Arg, Args, Buffer, Device, Grid, Kernel, invalid};

/// A stream of work that a device does in order. Dropping it waits for that work.
///
/// The methods that submit work are `unsafe`, since their borrows end before the work does. Until
/// a later [`synchronize`](Self::synchronize) or [`Event`] shows that it has ended, the kernel,
/// buffers and slices involved must stay alive and be used only through queues. In a
/// [`scope`](Self::scope), copies are safe.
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
        self.submit(|it| unsafe { kernel.launch_in(it, grid, Form::Slots(args)) })
    }

    /// As [`launch`](Self::launch), with arguments that may include structures.
    ///
    /// # Safety
    /// As for `launch`. `args` need not outlive the call.
    #[inline]
    pub unsafe fn launch_with(&self, kernel: &Kernel, grid: Grid, args: &Args) -> Result<()> {
        self.check_own("kernel", kernel.program().device())?;
        // SAFETY: the kernel is of this device, and stays until its end is seen.
        self.submit(|it| unsafe { kernel.launch_in(it, grid, Form::List(args)) })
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
        let span = buffer.view().part(start, values.len())?.span(values)?;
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
        let span = buffer.view().part(start, values.len())?.span(&raw mut *values)?;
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

    /// As [`record`](Self::record), and the event keeps the time at which it is reached.
    pub fn record_timed(&self) -> Result<Event> {
        self.handle.record_timed().map(Event)
    }

    /// Has some thread call `function` after the work submitted so far, and before later work.
    ///
    /// The function must not use the device or drop anything of it, or a driver may deadlock. If it
    /// panics, the process ends.
    pub fn call(&self, function: impl FnOnce() + Send + 'static) -> Result<()> {
        self.handle.call(function)
    }

    /// Holds back later work until `event` is reached. For an event of another device, the calling
    /// thread waits.
    pub fn wait(&self, event: &Event) -> Result<()> {
        self.handle.wait(&event.0)
    }

    /// Waits until the work submitted so far has ended.
    #[inline]
    pub fn synchronize(&self) -> Result<()> {
        self.handle.synchronize()
    }

    #[inline]
    pub(crate) fn check_own(&self, what: &str, device: &Device) -> Result<()> {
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
        Ok(buffer.view().part(start, count)?.address() as usize)
    }

    #[inline]
    pub(crate) fn submit(
        &self,
        work: impl FnOnce(&mut Submission<'_>) -> Result<()>,
    ) -> Result<()> {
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

    /// Waits for both events, and returns the device's time between them. Both must come from
    /// [`Queue::record_timed`] on one device.
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        self.0.elapsed_since(&start.0)
    }
}

impl std::fmt::Debug for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Event")
    }
}
