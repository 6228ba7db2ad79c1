//! The queues and events that are made of streams.

use std::any::Any;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use offload_plugin_api::{
    Commands, Direction, Error, ErrorKind, Event, Launch, Pattern, Queue, Result, Rows,
};

use crate::context::Context;
use crate::driver::api::*;
use crate::driver::call;
use crate::kernel::Function;
use crate::lock;
use crate::rpc::Serving;
use crate::stream::Stream;

type HostFunction = Box<dyn FnOnce() + Send>;

pub struct CudaQueue {
    context: Arc<Context>,
    stream: Handle,
    /// For the launches since the last wait that may call the host, one for each module.
    serving: Mutex<Vec<Serving>>,
    /// Spares the lock to a queue that never had such a launch.
    has_served: AtomicBool,
}

impl CudaQueue {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        let stream = context.enter()?.take_stream()?;
        Ok(Self {
            context: context.clone(),
            stream,
            serving: Mutex::default(),
            has_served: false.into(),
        })
    }

    #[inline]
    fn submit<T>(&self, work: impl FnOnce(Stream<'_>) -> Result<T>) -> Result<T> {
        work(Stream { current: &self.context.enter()?, handle: self.stream })
    }

    fn record_event(&self, is_timed: bool) -> Result<Box<dyn Event>> {
        let (current, context) = (self.context.enter()?, self.context.clone());
        let event = CudaEvent { handle: current.take_event(is_timed)?, is_timed, context };
        // SAFETY: both belong to the current context.
        unsafe { call!(current.driver, cuEventRecord(event.handle, self.stream)) }?;
        Ok(Box::new(event))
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
        // SAFETY: both ranges stay valid until the copy ends.
        self.submit(|stream| unsafe { stream.copy(direction, to, from, bytes) })
    }

    unsafe fn copy_rows(
        &self,
        direction: Direction,
        to: *mut u8,
        from: *const u8,
        rows: Rows,
    ) -> Result<()> {
        // SAFETY: the rows stay valid until the copy ends.
        self.submit(|stream| unsafe { stream.copy_rows(direction, to, from, rows) })
    }

    unsafe fn fill(&self, to: *mut u8, pattern: Pattern, count: usize) -> Result<()> {
        // SAFETY: the range is aligned, and stays valid until the fill ends.
        self.submit(|stream| unsafe { stream.fill(to, pattern, count) })
    }

    unsafe fn launch(&self, kernel: *mut c_void, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: the handle is one of our kernels, and these are its arguments.
        let serving =
            self.submit(|stream| unsafe { Function::at(kernel).launch(stream, launch) })?;
        if let Some(serving) = serving {
            let mut all = lock(&self.serving);
            all.retain(|other| *other != serving);
            all.push(serving);
            self.has_served.store(true, Ordering::Release);
        }
        Ok(())
    }
}

impl Queue for CudaQueue {
    fn synchronize(&self) -> Result<()> {
        self.submit(|stream| {
            if !self.has_served.load(Ordering::Acquire) {
                return stream.synchronize();
            }
            let serving = std::mem::take(&mut *lock(&self.serving));
            stream.synchronize().map(|()| serving.into_iter().for_each(Serving::finish))
        })
    }

    fn record(&self) -> Result<Box<dyn Event>> {
        self.record_event(false)
    }

    fn record_timed(&self) -> Result<Box<dyn Event>> {
        self.record_event(true)
    }

    fn wait(&self, event: &dyn Event) -> Result<()> {
        let (event, current) = (own(event)?, self.context.enter()?);
        // SAFETY: both are alive.
        unsafe { call!(current.driver, cuStreamWaitEvent(self.stream, event.handle, 0)) }
    }

    fn call(&self, function: HostFunction) -> Result<()> {
        unsafe extern "C" fn run(function: *mut c_void) {
            // SAFETY: `call` boxed it, and the driver calls this at most once.
            unsafe { Box::from_raw(function.cast::<HostFunction>())() }
        }
        let (current, function) = (self.context.enter()?, Box::into_raw(Box::new(function)));
        // SAFETY: the stream is alive; and after a failure, the box is still ours.
        unsafe {
            call!(current.driver, cuLaunchHostFunc(self.stream, run, function.cast()))
                .inspect_err(|_| drop(Box::from_raw(function)))
        }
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
    is_timed: bool,
}

fn own(event: &dyn Event) -> Result<&CudaEvent> {
    let foreign = || Error::new(ErrorKind::InvalidArgument, "the event is not CUDA's");
    (event as &dyn Any).downcast_ref().ok_or_else(foreign)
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

    fn elapsed_since(&self, start: &dyn Event) -> Result<Duration> {
        let (start, current, mut milliseconds) = (own(start)?.handle, self.context.enter()?, 0.0);
        // SAFETY: both events are alive.
        unsafe {
            call!(current.driver, cuEventElapsedTime(&mut milliseconds, start, self.handle))
        }?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Drop for CudaEvent {
    fn drop(&mut self) {
        self.context.return_event(self.handle, self.is_timed);
    }
}
