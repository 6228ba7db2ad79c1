//! An object file, loaded by jit-mm.

use std::ffi::{CStr, CString, c_void};

use jit_mm::{LoadErrorKind, Loader, Module, Object};
use offload_plugin_api::Result;

use crate::elf::invalid;
use crate::intrinsics::Overrides;

/// A shared object would name these as its dependencies. An object file names none, and the
/// program around it may have left them out, or loaded them for itself alone.
const USUAL_LIBRARIES: [&CStr; 4] = [c"libm.so.6", c"libstdc++.so.6", c"libomp.so.5", c"libomp.so"];

/// # Safety
/// The object's constructors and destructors are safe to run.
pub unsafe fn load(bytes: &[u8], overrides: &Overrides) -> Result<Module> {
    let load = |fallback: fn(&str) -> Option<*const c_void>| {
        let resolve = |name: &str| {
            let found = overrides.iter().find(|(overridden, _)| *overridden == name.as_bytes());
            found.map(|(_, address)| *address as *const c_void).or_else(|| fallback(name))
        };
        // A device's variables and functions are its own, whatever the host has under their names.
        let loader =
            Loader::builder().resolver(resolve).share_definitions(false).debugger(true).build();
        // SAFETY: the object's code may run; and the overrides have the types of OpenMP's routines.
        unsafe { loader.load(&[Object::new("the object", bytes)]) }
    };
    match load(|_| None) {
        Err(error) if error.kind() == LoadErrorKind::UndefinedSymbol => load(in_usual_libraries),
        result => result,
    }
    .map_err(invalid)
}

/// The libraries that it opens stay loaded.
fn in_usual_libraries(name: &str) -> Option<*const c_void> {
    let name = CString::new(name).ok()?;
    // SAFETY: the name is a C string, and each handle is valid.
    let find =
        |library| Some(unsafe { libc::dlsym(library, name.as_ptr()) }).filter(|a| !a.is_null());
    let open = |library: &&CStr| {
        // SAFETY: the name is a C string, and these libraries are safe to load at any time.
        Some(unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_NOW) }).filter(|h| !h.is_null())
    };
    let address =
        find(libc::RTLD_DEFAULT).or_else(|| USUAL_LIBRARIES.iter().filter_map(open).find_map(find));
    // SAFETY: no preconditions. This keeps a failure from the process's next `dlerror`.
    unsafe { libc::dlerror() };
    address.map(<*mut c_void>::cast_const)
}
