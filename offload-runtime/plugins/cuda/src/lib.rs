#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod context;
mod device;
mod driver;
mod image;
mod kernel;
mod life_cycle;
mod memory;
mod pins;
mod plugin;
mod program;
mod stream;

use std::sync::{Mutex, MutexGuard, PoisonError};

use offload_plugin_api::PluginRef;

/// The CUDA plugin, to hand to a runtime. The driver is not loaded until the plugin is started.
pub fn plugin() -> PluginRef {
    PluginRef::of::<plugin::CudaPlugin>()
}

/// No update of ours leaves a list half changed, so poison means nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
