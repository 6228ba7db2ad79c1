#![doc = include_str!("../README.md")]
#![warn(missing_docs)]
// OpenMP is the only user of some of the lower layers.
#![cfg_attr(not(feature = "openmp"), allow(dead_code, unused_imports))]

mod args;
mod buffer;
mod compiler;
mod images;
mod library;
#[cfg(feature = "openmp")]
#[doc(hidden)]
pub mod openmp;
mod plugins;
mod program;
mod queue;
mod raw;
mod runtime;
mod scope;
mod sync;
mod view;

pub use args::{Arg, Args};
pub use buffer::Buffer;
pub use bytemuck::Pod;
pub use compiler::Compiler;
pub use library::Library;
pub use offload_plugin_api::{
    DeviceInfo, DeviceKind, Error, ErrorKind, Image, MemoryKind, PluginRef, Result,
};
pub use plugins::SkippedPlugin;
pub use program::{Grid, Kernel, Program};
pub use queue::{Event, Queue};
pub use raw::Device;
pub use runtime::{Runtime, RuntimeBuilder};
pub use scope::{Scope, ScopedView};
pub use view::{View, ViewMut};

#[cold]
fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
