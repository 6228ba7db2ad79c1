//! The simulator's driver: build.rs makes the linker turn this into a shared object.

#![no_main]

use ptx_sim_cuda as _;
