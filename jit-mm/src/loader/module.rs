//! A loaded module: its start, its symbols and its end.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::Arc;
use std::{fmt, io, ptr};

use super::exports::{Export, Exports};
use super::link::Linked;
use super::memory::AnyFinalized;
use super::tls::{self, ThreadLocals};
use super::{arch, process, thread_exit};
use crate::sys;

/// Objects that were loaded together.
///
/// Dropping it runs its destructors and frees its code, data, thread-locals and unwind tables.
/// As with `dlclose`, that waits for the exit of any other thread that has yet to destroy one of
/// the module's C++ `thread_local` objects.
pub struct Module {
    exports: Exports,
    instance: Arc<Instance>,
}

/// A function or variable of a [`Module`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol {
    address: usize,
    size: usize,
}

impl Symbol {
    /// The address, which is valid until the module is dropped.
    pub fn address(self) -> *mut c_void {
        sys::raw(self.address)
    }

    /// The size in bytes, as the object states it.
    pub fn size(self) -> usize {
        self.size
    }
}

/// What loaded code needs while it can still run.
struct Instance {
    handle: Option<usize>,
    has_thread_destructors: bool,
    _thread_locals: Option<ThreadLocals>,
    _memory: Box<dyn AnyFinalized>,
}

impl Module {
    /// # Safety
    ///
    /// The linked code is sound to run.
    pub(super) unsafe fn start(linked: Linked) -> io::Result<Self> {
        let Linked { thread_locals, mut memory, exports, startup, .. } = linked;
        if let Some((table, code)) = startup.unwind_table {
            // SAFETY: linking checked the table against the code.
            unsafe { memory.register(table, code)? };
        }
        let instance = Arc::new(Instance {
            handle: startup.handle,
            has_thread_destructors: startup.has_thread_destructors,
            _thread_locals: thread_locals,
            _memory: memory,
        });
        if let Some(handle) = startup.handle {
            if startup.has_thread_destructors {
                thread_exit::add_module(handle, Arc::<Instance>::downgrade(&instance));
            }
            // The C library then runs them at unload or exit, after the `atexit` functions.
            for destructor in startup.destructors {
                // SAFETY: the caller vouches for the code, and `Instance` finalizes the handle.
                unsafe { process::atexit(destructor, 0, 0, handle) };
            }
        }
        for (resolver, slot) in startup.indirect_functions {
            // SAFETY: the caller vouches for the code, and the slot is the module's own data.
            unsafe { sys::pointer(slot).cast().write(arch::resolve_indirect_function(resolver)) };
        }
        for constructor in startup.constructors {
            // SAFETY: the caller vouches for the code.
            unsafe { call_like_main(constructor, &mut [ptr::null_mut()]) };
        }
        Ok(Self { exports, instance })
    }

    /// Looks up a global or weak symbol that the objects define, whatever its visibility.
    /// For a thread-local variable, this gives the calling thread's copy.
    pub fn symbol(&self, name: &str) -> Option<Symbol> {
        let entry = self.exports.find(name.as_bytes())?;
        let address = match entry.export {
            Export::Address(address) => address,
            // SAFETY: the variable's module is this one, or outlives it.
            Export::ThreadLocal(index) => unsafe { tls::get_addr(&index) },
        };
        let size = entry.size;
        Some(Symbol { address, size })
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

/// # Safety
///
/// `function` is sound to call with `argc`, `argv` and `envp`. `argv` ends with a null.
unsafe fn call_like_main(function: usize, argv: &mut [*mut c_char]) -> c_int {
    unsafe extern "C" {
        static mut environ: *mut *mut c_char;
    }
    // SAFETY: the caller vouches for the function, and reading `environ` is what `getenv` does.
    unsafe { arch::call_outermost(argv.len() as c_int - 1, argv.as_mut_ptr(), environ, function) }
}

impl Drop for Module {
    fn drop(&mut self) {
        self.instance.destroy_thread_locals();
    }
}

impl Instance {
    fn destroy_thread_locals(&self) {
        if let Some(handle) = self.handle.filter(|_| self.has_thread_destructors) {
            thread_exit::run(Some(handle));
        }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        let Some(handle) = self.handle else { return };
        // SAFETY: whoever loaded the module vouched for its destructors, which are still mapped.
        unsafe { process::__cxa_finalize(handle) };
        // The destructors may have made more.
        self.destroy_thread_locals();
        if self.has_thread_destructors {
            thread_exit::remove_module(handle);
        }
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("symbols", &self.exports.len()).finish_non_exhaustive()
    }
}
