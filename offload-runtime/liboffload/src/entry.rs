//! What every exported function does around its own work.

use std::ffi::{CStr, c_char};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use crate::error::{Code, Error, Result};
use crate::state;

/// `ol_code_location_t`.
#[repr(C)]
pub struct Location {
    function: *const c_char,
    file: *const c_char,
    line: u32,
    column: u32,
}

/// Defines each function and its twin that takes a place in the source. The contract of both is the
/// header's: handles are null or live, and pointers are null or valid.
macro_rules! entry_points {
    ($(fn export $name:ident export $twin:ident ($($arg:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $type),*) -> Option<&'static $crate::error::Error> {
            // SAFETY: both functions have the same contract.
            unsafe { $twin($($arg,)* None) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $twin(
            $($arg: $type,)*
            location: Option<&$crate::entry::Location>,
        ) -> Option<&'static $crate::error::Error> {
            $crate::entry::run(stringify!($name), location, move || $body)
        }
    )*};
}

pub(crate) use entry_points;

#[inline(always)]
pub fn run(
    name: &str,
    location: Option<&Location>,
    work: impl FnOnce() -> Result,
) -> Option<&'static Error> {
    static IS_TRACED: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("OFFLOAD_TRACE").is_some());
    let checked = || {
        if name != "olInit" {
            state::check_initialized()?;
        }
        work()
    };
    let error = catch_unwind(AssertUnwindSafe(checked))
        .unwrap_or_else(|_| Err(Code::Unknown.error("the library panicked")))
        .err();
    if *IS_TRACED {
        trace(name, location, error);
    }
    error
}

#[cold]
fn trace(name: &str, location: Option<&Location>, error: Option<&Error>) {
    let place = location.filter(|it| !it.file.is_null()).map_or(String::new(), |it| {
        // SAFETY: the header asks for a C string.
        format!(" at {}:{}", unsafe { CStr::from_ptr(it.file) }.to_bytes().escape_ascii(), it.line)
    });
    let outcome = error.map_or("OL_SUCCESS".into(), |it| format!("{:?}: {:?}", it.code, it.text));
    let _ = writeln!(std::io::stderr(), "---> {name}{place} -> {outcome}");
}
