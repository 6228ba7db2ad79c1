//! What `offload flags --check` links a program with: build.rs makes the linker turn this into a
//! shared object. It passes each load, store and allocation to the OpenMP library's checker, and
//! without that does nothing.

#![no_main]

mod abi;
