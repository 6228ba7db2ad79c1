#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod abi;
mod entry;
mod error;
mod info;
mod platform;
mod state;

pub use state::configure;
