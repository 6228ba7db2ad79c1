//! The exported functions. `cargo xtask codegen` lists them in `exports.map`.

mod devices;
mod memory;
mod programs;
mod queues;
mod transfers;
