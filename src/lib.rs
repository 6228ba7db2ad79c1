//! The plumbing between a compiler and a device, without libLLVM.
//!
//! This crate only re-exports the others, each behind a feature.

#[cfg(feature = "format")]
pub use offload_format as format;
#[cfg(feature = "runtime")]
pub use {offload_plugin_api as plugin_api, offload_runtime as runtime};

/// The plugins that come with the kit, in the order in which their devices are numbered.
#[cfg(feature = "runtime")]
pub fn built_in_plugins() -> Vec<runtime::PluginRef> {
    vec![offload_plugin_cuda::plugin(), offload_plugin_host::plugin()]
}

/// A runtime with the plugins in `OFFLOAD_PLUGIN_PATH`, and then the built-in ones.
#[cfg(feature = "runtime")]
pub fn default_runtime() -> runtime::Runtime {
    let builder = runtime::Runtime::builder().plugins_from_env();
    built_in_plugins().into_iter().fold(builder, runtime::RuntimeBuilder::plugin).build()
}
