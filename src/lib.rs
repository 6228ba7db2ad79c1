//! The plumbing between a compiler and a device, without libLLVM.
//!
//! This crate only re-exports the others, each behind a feature.

#[cfg(feature = "lto")]
pub use lto_import as lto;
