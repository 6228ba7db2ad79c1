//! Registered device code.

use std::sync::Arc;

use offload_plugin_api::{Error, ErrorKind, Image, Result};

use crate::images::{self, ImageSpan};
use crate::program::c_name;
use crate::{Device, Program, Runtime};

/// Device code for one or more kinds of device, from [`Runtime::register`].
#[derive(Clone)]
pub struct Library(Arc<Shared>);

struct Shared {
    runtime: Runtime,
    bytes: Vec<u8>,
    spans: Vec<ImageSpan>,
}

impl Library {
    pub(crate) fn new(runtime: Runtime, bytes: Vec<u8>) -> Result<Self> {
        let spans = ImageSpan::find_all(&bytes)?;
        Ok(Self(Arc::new(Shared { runtime, bytes, spans })))
    }

    /// The devices that one of its images fits. Only plugins that recognize an image are started.
    pub fn devices(&self) -> Vec<Device> {
        self.0.runtime.discover(
            |plugin| self.images().any(|image| plugin.recognizes(image)),
            |plugin, index| images::best_fit(self.images(), plugin, index).is_some(),
        )
    }

    /// Loads the image that fits `device` best. Each load has globals of its own.
    ///
    /// # Safety
    /// The image's constructors and destructors are safe to run.
    pub unsafe fn load(&self, device: &Device) -> Result<Program> {
        // SAFETY: the caller's promise.
        unsafe { Program::load(device, self.best_for(device)?) }
    }

    /// Reads a variable's initial value from the image that fits `device` best, without loading it.
    pub fn read_global(&self, device: &Device, name: &str) -> Result<Vec<u8>> {
        device.started_plugin().read_global(self.best_for(device)?, &c_name(name)?)
    }

    fn images(&self) -> impl Iterator<Item = Image<'_>> {
        self.0.spans.iter().map(|span| span.within(&self.0.bytes))
    }

    fn best_for(&self, device: &Device) -> Result<Image<'_>> {
        device.best_fit(self.images()).ok_or_else(|| {
            let message = format!(
                "no image fits {device}; the library has: {}",
                images::describe(self.images())
            );
            Error::new(ErrorKind::InvalidImage, message)
        })
    }
}

impl std::fmt::Debug for Library {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Library({})", images::describe(self.images()))
    }
}
