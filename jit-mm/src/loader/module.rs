//! The handle of a loaded module.

use std::borrow::Cow;
use std::ffi::{CStr, c_int, c_void};
use std::ptr::NonNull;
use std::sync::Arc;
use std::{fmt, io, ptr};

use super::exports::Export;
use super::instance::{Loaded, call_like_main};
use super::tls;
use crate::sys;

/// Objects that were loaded together.
///
/// Dropping it runs its destructors and frees its code, data, thread-locals and unwind tables.
/// As with `dlclose`, that waits for the exit of any other thread that has yet to destroy one of
/// the module's C++ `thread_local` objects.
///
/// A module of a [`Session`](crate::Session) stays until it is removed from there, and its handle
/// keeps the whole session loaded.
pub struct Module {
    pub(super) loaded: Arc<Loaded>,
    pub(super) _session: Option<Arc<dyn Send + Sync>>,
}

/// A function or variable of a [`Module`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol {
    address: usize,
    size: usize,
}

impl Symbol {
    /// # Safety
    ///
    /// The module that defines it is loaded.
    pub(super) unsafe fn new(export: Export, size: usize) -> Self {
        let address = match export {
            Export::Address(address) => address,
            // SAFETY: the variable's module is loaded.
            Export::ThreadLocal(index) => unsafe { tls::get_addr(&index) },
        };
        Self { address, size }
    }

    /// The address, which is valid while the module is loaded.
    pub fn address(self) -> *mut c_void {
        sys::raw(self.address)
    }

    /// The size in bytes, as the object states it.
    pub fn size(self) -> usize {
        self.size
    }
}

impl Module {
    /// Looks up a global or weak symbol that the objects define, whatever its visibility.
    ///
    /// For a thread-local variable, this gives the calling thread's copy. For a weak symbol that
    /// yielded to an earlier definition, it gives that one. For a replaceable function, it gives
    /// this module's body.
    pub fn symbol(&self, name: &str) -> Option<Symbol> {
        let found = self.loaded.exports.find(name.as_bytes())?;
        // SAFETY: the definition is this module's, or outlives it.
        Some(unsafe { Symbol::new(found.export, found.size) })
    }

    /// Every symbol that [`symbol`](Self::symbol) finds, sorted by name.
    pub fn symbols(&self) -> impl Iterator<Item = (Cow<'_, str>, Symbol)> {
        self.loaded.exports.iter().map(|(name, found)| {
            // SAFETY: the definition is this module's, or outlives it.
            (String::from_utf8_lossy(name), unsafe { Symbol::new(found.export, found.size) })
        })
    }

    /// Overwrites part of the module's code or constants.
    ///
    /// # Safety
    ///
    /// As for [`Finalized::patch`](crate::Finalized::patch), which says what is safe while other
    /// threads run.
    pub unsafe fn patch(&self, address: *const c_void, bytes: &[u8]) -> io::Result<()> {
        let address = NonNull::new(address.cast_mut().cast()).ok_or_else(|| {
            io::Error::new(io::ErrorKind::InvalidInput, "cannot patch at a null address")
        })?;
        // SAFETY: the same contract.
        unsafe { self.loaded.memory().patch(address, bytes) }
    }

    /// Calls `main` with `args`, the first being the program's name, and returns its result.
    /// Returns `None` if there is no `main`.
    ///
    /// An exception that escapes ends the process, as it would in a linked program. The copies
    /// of the arguments are never freed, because C programs may keep them until exit.
    ///
    /// # Safety
    ///
    /// `main` is a C `main` function, and is sound to run.
    pub unsafe fn run_main(&self, args: &[impl AsRef<CStr>]) -> Option<c_int> {
        let main = self.symbol("main")?.address;
        let args = args.iter().map(|arg| arg.as_ref().to_owned().into_raw());
        let argv = args.chain([ptr::null_mut()]).collect::<Vec<_>>().leak();
        // SAFETY: the caller vouches for the code.
        Some(unsafe { call_like_main(main, argv) })
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module")
            .field("symbols", &self.loaded.exports.len())
            .finish_non_exhaustive()
    }
}
