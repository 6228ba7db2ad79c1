//! Tests of `offload inspect`, `pack`, `extract` and `wrap`, with LLVM 22's tools as the oracle.
#![cfg(feature = "cli")]

mod bad_input;
mod commands;
mod deep;
mod hip;
mod hosts;
mod outputs;
mod packager;
mod sandbox;
mod wrap;
