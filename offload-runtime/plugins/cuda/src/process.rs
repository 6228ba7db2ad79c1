//! The driver and the end of the process.
//!
//! `cuInit` registers an exit handler, after which the driver takes no work. Handlers run in the
//! reverse of the order in which they were registered. So only the destructors and handlers that come
//! after `cuInit` can offload, and ours for device destructors comes right after it.

use std::sync::{Arc, OnceLock};

use offload_plugin_api::{Error, ErrorKind, Result};

use crate::driver::{Driver, ensure_not_forked};
use crate::life_cycle;

static DRIVER: OnceLock<Arc<Driver>> = OnceLock::new();

/// No thread waits for another here, since loading takes the dynamic loader's lock.
pub fn start_driver() -> Result<Arc<Driver>> {
    ensure_not_forked().map_err(|error| {
        let remedy = "an OpenMP program that forks before it offloads needs OFFLOAD_LATE_DRIVER=1";
        Error::new(ErrorKind::Unsupported, format!("{error}; {remedy}"))
    })?;
    if let Some(driver) = DRIVER.get() {
        return Ok(driver.clone());
    }
    let driver = Arc::new(Driver::load()?);
    if DRIVER.set(driver.clone()).is_ok() {
        // SAFETY: if this library is closed first, the C library runs the handler then.
        unsafe { libc::atexit(life_cycle::end_all) };
    }
    Ok(driver)
}

/// Starts the driver ahead of the program's constructors, so that their destructors can offload.
/// A failure is reported when the plugin starts.
pub fn start_driver_early() {
    let _ = start_driver();
}

/// Call it when the process is ending and the last library with images has unregistered.
///
/// A handler that is registered before `main`'s own constructors runs with its library's destructors,
/// in the order in which the libraries were loaded. If the driver came before this one, device
/// destructors cannot wait for our handler.
pub fn note_end_of_program() {
    if DRIVER.get().is_some_and(|driver| driver.was_loaded) {
        life_cycle::end_all();
    }
}
