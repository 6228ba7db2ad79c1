#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod abi;
mod allocator;
mod driver;
mod exit;
mod libomp;
mod loader_lock;
mod module;
mod process;
mod report;
mod settings;
mod tasks;
mod teams;
mod watch;

pub use process::configure;
