#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod block_cache;
mod buffer;
mod compiler;
mod device;
mod images;
mod library;
#[doc(hidden)]
pub mod openmp;
mod plugins;
mod program;
mod queue;
mod runtime;
mod sync;

pub use buffer::Buffer;
pub use bytemuck::Pod;
pub use compiler::Compiler;
pub use device::Device;
pub use library::Library;
pub use offload_plugin_api::{
    DeviceInfo, DeviceKind, Error, ErrorKind, Image, MemoryKind, PluginRef, Result,
};
pub use plugins::SkippedPlugin;
pub use program::{Arg, Grid, Kernel, Program};
pub use queue::{Event, Queue};
pub use runtime::{Runtime, RuntimeBuilder};

#[cold]
fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}
