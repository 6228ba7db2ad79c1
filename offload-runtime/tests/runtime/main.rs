//! The runtime, on the host plugin and on a mock GPU.

mod api;
mod compiled;
mod failures;
mod libraries;
mod mock;
mod model;
mod submissions;
mod warm;
