//! Read, write and inspect LLVM's offload containers.

#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

extern crate alloc;

mod binary;
mod error;
mod kind;
pub mod limits;
mod reader;
pub mod table;
mod target;

pub use binary::{Entry, EntryFlags, OffloadBinary, Version};
pub use error::{Error, ErrorKind};
pub use kind::{ImageKind, OffloadKind};
pub use target::Target;
