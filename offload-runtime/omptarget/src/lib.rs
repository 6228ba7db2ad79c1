#![doc = include_str!("../README.md")]

mod abi;
mod exit;
mod libomp;
mod process;
mod report;
mod settings;
mod watch;
