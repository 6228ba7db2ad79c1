//! Tests of `offload inspect`, `pack` and `extract`, with LLVM 22's tools as the oracle.
#![cfg(feature = "cli")]

mod bad_input;
mod commands;
mod hip;
mod hosts;
mod outputs;
mod packager;
mod sandbox;
