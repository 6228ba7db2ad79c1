//! The plumbing between a compiler and a device, without libLLVM.
//!
//! This crate re-exports the others, each behind a feature. Without the default feature `cli`, it
//! builds only those that are named.

#[cfg(feature = "jit")]
pub use jit_mm as jit;
#[cfg(feature = "lto")]
pub use lto_import as lto;
#[cfg(feature = "format")]
pub use offload_format as format;
#[cfg(feature = "runtime")]
pub use {offload_plugin_api as plugin_api, offload_runtime as runtime};

/// A runtime with the plugins in `OFFLOAD_PLUGIN_PATH`, then CUDA's, then the host's.
#[cfg(feature = "runtime")]
pub fn default_runtime() -> runtime::Runtime {
    runtime::Runtime::builder()
        .plugins_from_env()
        .plugin(offload_plugin_cuda::plugin())
        .plugin(offload_plugin_host::plugin())
        .build()
}
