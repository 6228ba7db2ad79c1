use std::ptr::null_mut;
use std::sync::Arc;

use super::{OpenDevice, Raw};
use crate::Result;
use crate::error::checked;

pub struct QueueHandle {
    /// Null if the device has no queues: then each command has ended when it returns.
    pub(super) raw: Raw,
    device: Arc<OpenDevice>,
}

pub struct EventHandle {
    /// `None` if the device has no queues.
    raw: Option<Raw>,
    device: Arc<OpenDevice>,
}

impl QueueHandle {
    pub fn create(device: &Arc<OpenDevice>) -> Result<Self> {
        let mut raw = null_mut();
        if let Some(create) = device.vtable.queue_create {
            checked(|error| unsafe { create(device.raw.0, &mut raw, error) })?;
        }
        Ok(Self { raw: Raw(raw), device: device.clone() })
    }

    pub fn synchronize(&self) -> Result<()> {
        if self.raw.0.is_null() {
            return Ok(());
        }
        let synchronize = required!(self.device, queue_synchronize);
        checked(|error| unsafe { synchronize(self.device.raw.0, self.raw.0, error) })
    }

    pub fn record(&self) -> Result<EventHandle> {
        let mut raw = None;
        if !self.raw.0.is_null() {
            let (record, mut event) = (required!(self.device, event_record), null_mut());
            checked(|error| unsafe { record(self.device.raw.0, self.raw.0, &mut event, error) })?;
            raw = Some(Raw(event));
        }
        Ok(EventHandle { raw, device: self.device.clone() })
    }

    /// For an event of another device, the calling thread waits.
    pub fn wait(&self, event: &EventHandle) -> Result<()> {
        match event.raw {
            Some(raw) if !self.raw.0.is_null() && Arc::ptr_eq(&self.device, &event.device) => {
                let wait = required!(self.device, queue_wait);
                checked(|error| unsafe { wait(self.device.raw.0, self.raw.0, raw.0, error) })
            }
            _ => event.synchronize(),
        }
    }
}

impl Drop for QueueHandle {
    fn drop(&mut self) {
        if !self.raw.0.is_null() {
            // A caller that wants the error synchronizes first.
            let _ = self.synchronize();
            unsafe { required!(self.device, queue_destroy)(self.device.raw.0, self.raw.0) }
        }
    }
}

impl EventHandle {
    pub fn synchronize(&self) -> Result<()> {
        let Some(raw) = self.raw else { return Ok(()) };
        let synchronize = required!(self.device, event_synchronize);
        checked(|error| unsafe { synchronize(self.device.raw.0, raw.0, error) })
    }

    pub fn is_reached(&self) -> Result<bool> {
        let Some(raw) = self.raw else { return Ok(true) };
        let (query, mut reached) = (required!(self.device, event_query), 0);
        checked(|error| unsafe { query(self.device.raw.0, raw.0, &mut reached, error) })?;
        Ok(reached != 0)
    }
}

impl Drop for EventHandle {
    fn drop(&mut self) {
        if let Some(raw) = self.raw {
            unsafe { required!(self.device, event_destroy)(self.device.raw.0, raw.0) }
        }
    }
}
