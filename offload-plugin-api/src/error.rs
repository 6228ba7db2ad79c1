//! Errors, and how they cross the C boundary.

use std::ffi::{CStr, CString, c_char};

use crate::abi::*;

/// The result of a plugin's work.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The classes of failure that a caller may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(i32)]
pub enum ErrorKind {
    /// Anything else.
    Other = OFFLOAD_ERROR_OTHER,
    /// The plugin or the device lacks this ability.
    Unsupported = OFFLOAD_ERROR_UNSUPPORTED,
    /// The caller asked for something that makes no sense.
    InvalidArgument = OFFLOAD_ERROR_INVALID_ARGUMENT,
    /// Not enough memory.
    OutOfMemory = OFFLOAD_ERROR_OUT_OF_MEMORY,
    /// No kernel or global has this name.
    NotFound = OFFLOAD_ERROR_NOT_FOUND,
    /// The image is damaged, or is not for this device.
    InvalidImage = OFFLOAD_ERROR_INVALID_IMAGE,
    /// The plugin, its driver or its hardware is missing.
    Unavailable = OFFLOAD_ERROR_UNAVAILABLE,
    /// The device has failed for good, as after a kernel's fault. Later commands fail too.
    DeviceLost = OFFLOAD_ERROR_DEVICE_LOST,
}

impl ErrorKind {
    fn from_status(status: OffloadStatus) -> Self {
        match status {
            OFFLOAD_ERROR_UNSUPPORTED => Self::Unsupported,
            OFFLOAD_ERROR_INVALID_ARGUMENT => Self::InvalidArgument,
            OFFLOAD_ERROR_OUT_OF_MEMORY => Self::OutOfMemory,
            OFFLOAD_ERROR_NOT_FOUND => Self::NotFound,
            OFFLOAD_ERROR_INVALID_IMAGE => Self::InvalidImage,
            OFFLOAD_ERROR_UNAVAILABLE => Self::Unavailable,
            OFFLOAD_ERROR_DEVICE_LOST => Self::DeviceLost,
            _ => Self::Other,
        }
    }
}

/// A failure, with a message for the user.
// Boxed, so that a `Result<()>` is one register.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.1)]
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    /// Makes an error. The message starts in lower case and has no full stop.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into())))
    }

    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// Puts what was being done in front of the message.
    #[cold]
    #[must_use]
    pub fn context(mut self, doing: impl std::fmt::Display) -> Self {
        self.0.1 = format!("{doing}: {}", self.0.1);
        self
    }

    pub(crate) fn unsupported(what: &str) -> Self {
        Self::new(ErrorKind::Unsupported, format!("the plugin cannot {what}"))
    }

    /// Hands the error to a C caller.
    ///
    /// # Safety
    /// `sink` is the `error` argument of the call in progress.
    #[cold]
    pub(crate) unsafe fn report(self, sink: *mut OffloadError) -> OffloadStatus {
        let message = CString::new(self.0.1.replace('\0', " ")).unwrap_or_default();
        // SAFETY: the sink lives until its call returns, and `set` copies the text.
        unsafe { ((*sink).set)(sink, message.as_ptr()) };
        self.kind() as OffloadStatus
    }
}

#[repr(C)]
struct Sink {
    header: OffloadError,
    message: Option<String>,
}

unsafe extern "C" fn keep_message(sink: *mut OffloadError, message: *const c_char) {
    if !message.is_null() {
        // SAFETY: the plugin passes back the `Sink` of `checked`, and a C string.
        unsafe {
            (*sink.cast::<Sink>()).message = Some(CStr::from_ptr(message).to_string_lossy().into())
        }
    }
}

/// Makes a call through the vtable, and turns its status and message into a result.
#[inline]
pub(crate) fn checked(call: impl FnOnce(*mut OffloadError) -> OffloadStatus) -> Result<()> {
    let mut sink = Sink { header: OffloadError { set: keep_message }, message: None };
    match call((&raw mut sink).cast()) {
        OFFLOAD_OK => Ok(()),
        status => Err(from_status(status, sink.message)),
    }
}

#[cold]
fn from_status(status: OffloadStatus, message: Option<String>) -> Error {
    let kind = ErrorKind::from_status(status);
    let unexplained = || format!("the plugin failed with status {status} ({kind:?})");
    Error::new(kind, message.unwrap_or_else(unexplained))
}
