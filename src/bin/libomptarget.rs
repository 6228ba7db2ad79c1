//! The OpenMP library: build.rs makes the linker turn this into a shared object.

#![no_main]

use offload_omptarget as _;
