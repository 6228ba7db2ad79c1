#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

// These three serve offload-runtime, which pins this crate's version. They may change at any time.
#[doc(hidden)]
pub mod abi;
#[doc(hidden)]
pub mod client;
#[cfg(feature = "conformance")]
pub mod conformance;
mod device_info;
#[doc(hidden)]
pub mod environment;
mod error;
mod export;
mod plugin_ref;
mod sized;
mod traits;
mod types;

pub use device_info::{DeviceInfo, DeviceKind};
pub use error::{Error, ErrorKind, Result};
#[doc(hidden)]
pub use export::vtable as __vtable;
pub use plugin_ref::PluginRef;
pub use traits::{Commands, Device, Event, Plugin, Program, Queue};
pub use types::{
    ArgKind, Direction, Global, Image, Kernel, Launch, LoadOptions, MemoryKind, NativeHandle,
    Pattern, Rows,
};
