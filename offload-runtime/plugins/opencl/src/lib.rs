#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod context;
mod device;
mod driver;
mod kernel;
mod plugin;
mod program;
mod queue;
mod spirv;

use std::sync::{Mutex, MutexGuard, PoisonError};

use offload_plugin_api::PluginRef;

/// The OpenCL plugin, to hand to a runtime. No driver is loaded until the plugin is started.
pub fn plugin() -> PluginRef {
    // SAFETY: each method keeps its promise, as the conformance kit checks.
    unsafe { PluginRef::new::<plugin::OpenClPlugin>() }
}

/// Loads the drivers, and names each of their devices that the plugin does not offer, with the reason.
pub fn left_out_devices() -> Vec<String> {
    let all = plugin::survey().unwrap_or_default();
    all.into_iter().filter_map(|device| Some(device.err()?.to_string())).collect()
}

/// No update of ours leaves a table half changed, so poison means nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
