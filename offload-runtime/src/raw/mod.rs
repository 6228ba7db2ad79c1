//! Untyped memory and commands. The Rust API and OpenMP both reach a device through here.

mod block_cache;
mod device;
mod host_budget;
mod memory;
mod packing;
mod slabs;
mod stream;
mod submission;
mod timeline;

pub use self::block_cache::alignment_for;
pub use self::device::{Device, PluginDevices, Resources};
pub use self::memory::Block;
pub use self::submission::{Route, Span, Submission, SubmissionState};
pub use self::timeline::{Interval, Phase};
