//! Commands on a stream, and the queues and events made of streams.

use std::any::Any;
use std::ffi::c_void;
use std::sync::{Arc, Mutex};

use offload_plugin_api::{
    Commands, Direction, Error, ErrorKind, Event, Launch, Pattern, Queue, Result,
};

use crate::context::{Context, Current};
use crate::driver::api::*;
use crate::driver::call;
use crate::kernel::Function;
use crate::lock;
use crate::rpc::Serving;

/// A stream whose context is current. Its unsafe methods are those of [`Commands`].
#[derive(Clone, Copy)]
pub struct Stream<'a> {
    pub current: &'a Current<'a>,
    pub handle: Handle,
}

impl Stream<'_> {
    #[inline]
    pub unsafe fn copy(
        self,
        direction: Direction,
        to: *mut u8,
        from: *const u8,
        bytes: usize,
    ) -> Result<()> {
        let (driver, stream) = (self.current.driver, self.handle);
        let (to_address, from_address) = (to as Address, from as Address);
        // SAFETY: the caller's promise.
        unsafe {
            match direction {
                Direction::ToDevice => {
                    call!(driver, cuMemcpyHtoDAsync_v2(to_address, from.cast(), bytes, stream))
                }
                Direction::ToHost => {
                    call!(driver, cuMemcpyDtoHAsync_v2(to.cast(), from_address, bytes, stream))
                }
                Direction::OnDevice => {
                    call!(driver, cuMemcpyDtoDAsync_v2(to_address, from_address, bytes, stream))
                }
            }
        }
    }

    pub unsafe fn fill(self, to: *mut u8, pattern: Pattern, count: usize) -> Result<()> {
        let (driver, stream, to) = (self.current.driver, self.handle, to as Address);
        // SAFETY: the caller's promise.
        unsafe {
            match pattern {
                Pattern::U8(value) => call!(driver, cuMemsetD8Async(to, value, count, stream)),
                Pattern::U16(value) => call!(driver, cuMemsetD16Async(to, value, count, stream)),
                Pattern::U32(value) => call!(driver, cuMemsetD32Async(to, value, count, stream)),
            }
        }
    }

    #[inline]
    pub unsafe fn launch(
        self,
        kernel: *mut c_void,
        launch: &Launch<'_>,
    ) -> Result<Option<Serving>> {
        // SAFETY: the caller's promise; and a kernel's handle points to its `Function`.
        unsafe { (*kernel.cast::<Function>()).launch(self.current, self.handle, launch) }
    }

    #[inline]
    pub fn synchronize(self) -> Result<()> {
        // SAFETY: the stream is alive.
        unsafe { call!(self.current.driver, cuStreamSynchronize(self.handle)) }
    }
}

pub struct CudaQueue {
    context: Arc<Context>,
    stream: Handle,
    /// For the launches since the last wait that may call the host, one for each module.
    serving: Mutex<Vec<Serving>>,
}

impl CudaQueue {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        let stream = context.enter()?.take_stream()?;
        Ok(Self { context: context.clone(), stream, serving: Mutex::default() })
    }

    #[inline]
    fn submit<T>(&self, work: impl FnOnce(Stream<'_>) -> Result<T>) -> Result<T> {
        work(Stream { current: &self.context.enter()?, handle: self.stream })
    }
}

impl Commands for CudaQueue {
    unsafe fn copy(
        &self,
        direction: Direction,
        to: *mut u8,
        from: *const u8,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        self.submit(|stream| unsafe { stream.copy(direction, to, from, bytes) })
    }

    unsafe fn fill(&self, to: *mut u8, pattern: Pattern, count: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.submit(|stream| unsafe { stream.fill(to, pattern, count) })
    }

    unsafe fn launch(&self, kernel: *mut c_void, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        let serving = self.submit(|stream| unsafe { stream.launch(kernel, launch) })?;
        if let Some(serving) = serving {
            let mut all = lock(&self.serving);
            all.retain(|other| *other != serving);
            all.push(serving);
        }
        Ok(())
    }
}

impl Queue for CudaQueue {
    fn synchronize(&self) -> Result<()> {
        self.submit(|stream| {
            let serving = std::mem::take(&mut *lock(&self.serving));
            stream.synchronize().map(|()| serving.into_iter().for_each(Serving::finish))
        })
    }

    fn record(&self) -> Result<Box<dyn Event>> {
        let current = self.context.enter()?;
        let event = CudaEvent { handle: current.take_event()?, context: self.context.clone() };
        // SAFETY: both belong to the current context.
        unsafe { call!(current.driver, cuEventRecord(event.handle, self.stream)) }?;
        Ok(Box::new(event))
    }

    fn wait(&self, event: &dyn Event) -> Result<()> {
        let foreign = || Error::new(ErrorKind::InvalidArgument, "the event is not CUDA's");
        let event = (event as &dyn Any).downcast_ref::<CudaEvent>().ok_or_else(foreign)?;
        let current = self.context.enter()?;
        // SAFETY: both are alive.
        unsafe { call!(current.driver, cuStreamWaitEvent(self.stream, event.handle, 0)) }
    }

    fn native_handle(&self) -> *mut c_void {
        self.stream.0
    }
}

impl Drop for CudaQueue {
    fn drop(&mut self) {
        self.context.return_stream(self.stream);
    }
}

struct CudaEvent {
    context: Arc<Context>,
    handle: Handle,
}

impl Event for CudaEvent {
    fn synchronize(&self) -> Result<()> {
        let current = self.context.enter()?;
        // SAFETY: the event is alive.
        unsafe { call!(current.driver, cuEventSynchronize(self.handle)) }
    }

    fn is_reached(&self) -> Result<bool> {
        let current = self.context.enter()?;
        // SAFETY: the event is alive.
        match unsafe { (current.driver.api.cuEventQuery)(self.handle) } {
            CUDA_ERROR_NOT_READY => Ok(false),
            status => current.driver.check("cuEventQuery", status).map(|()| true),
        }
    }
}

impl Drop for CudaEvent {
    fn drop(&mut self) {
        self.context.return_event(self.handle);
    }
}
