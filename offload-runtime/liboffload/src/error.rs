//! Failures, as `ol_result_t` points to them.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::sync::{Mutex, MutexGuard, PoisonError};

use offload_runtime::ErrorKind;

pub type Result<T = ()> = std::result::Result<T, &'static Error>;

/// Those values of `ol_errc_t` that we give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u32)]
pub enum Code {
    Unknown = 1,
    NullPointer = 4,
    InvalidArgument = 5,
    NotFound = 6,
    OutOfResources = 7,
    InvalidSize = 8,
    InvalidEnumeration = 9,
    Unsupported = 13,
    BackendFailure = 17,
    Uninitialized = 18,
    NullHandle = 19,
    InvalidDevice = 21,
    SymbolKind = 24,
}

/// `ol_error_struct_t`, and the text that it points to.
#[repr(C)]
pub struct Error {
    pub code: Code,
    details: *const c_char,
    pub text: CString,
}

// SAFETY: the pointer leads to `text`, which never changes.
unsafe impl Sync for Error {}

impl Code {
    /// The API has no way to free an error, so each different one is kept once.
    #[cold]
    pub fn error(self, message: impl std::fmt::Display) -> &'static Error {
        static ERRORS: Mutex<BTreeMap<(Code, CString), &Error>> = Mutex::new(BTreeMap::new());
        let text = CString::new(message.to_string().replace('\0', " ")).unwrap_or_default();
        lock(&ERRORS).entry((self, text)).or_insert_with_key(|(_, text)| {
            let error = Box::leak(Box::new(Error {
                code: self,
                details: std::ptr::null(),
                text: text.clone(),
            }));
            error.details = error.text.as_ptr();
            error
        })
    }

    #[inline]
    pub fn unless(self, holds: bool, message: &str) -> Result {
        if holds { Ok(()) } else { Err(self.error(message)) }
    }
}

impl From<offload_runtime::Error> for &'static Error {
    #[cold]
    fn from(error: offload_runtime::Error) -> Self {
        let code = match error.kind() {
            ErrorKind::InvalidArgument => Code::InvalidArgument,
            ErrorKind::NotFound => Code::NotFound,
            ErrorKind::OutOfMemory => Code::OutOfResources,
            ErrorKind::Unsupported => Code::Unsupported,
            ErrorKind::Unavailable | ErrorKind::DeviceLost => Code::BackendFailure,
            // LLVM 22 has a code for a bad image, and gives this one.
            _ => Code::Unknown,
        };
        code.error(error)
    }
}

#[inline]
pub fn handle<T>(handle: Option<T>) -> Result<T> {
    handle.ok_or_else(|| Code::NullHandle.error("a handle is null"))
}

#[inline]
pub fn pointer<T>(pointer: Option<T>) -> Result<T> {
    pointer.ok_or_else(|| Code::NullPointer.error("a pointer is null"))
}

pub fn unknown<T>(what: &str, value: u32) -> Result<T> {
    Err(Code::InvalidEnumeration.error(format_args!("{value} is no {what}")))
}

/// No update of ours leaves a table half changed, so poison means nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
