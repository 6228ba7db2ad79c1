//! The plumbing between a compiler and a device, without libLLVM.
//!
//! This crate only re-exports the others, each behind a feature.

#[cfg(feature = "jit")]
pub use jit_mm as jit;
