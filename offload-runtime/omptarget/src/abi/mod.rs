//! The exported functions. `cargo xtask codegen` lists them in `exports.map`.
//!
//! Their callers are compiled code and C programs, which pass what the OpenMP specification and
//! clang's ABI say. That is why each `unsafe` block here is sound. A panic in an `extern "C"`
//! function aborts, so none reaches C.

mod data;
mod devices;
mod interop;
mod kernel_language;
mod kernels;
mod libraries;
mod memory;
mod rectangle;

use offload_runtime::openmp::{Construct, Ident, Items, Site};

use crate::libomp;

/// In a construct, and only there, -1 stands for the default device.
#[inline]
fn device_or_default(device: i64) -> i64 {
    if device == -1 { libomp::default_device() } else { device }
}

#[inline]
unsafe fn construct(ident: *const Ident, device: i64, count: i32, items: &Items) -> Construct<'_> {
    Construct {
        site: unsafe { Site::new(ident) },
        device: device_or_default(device),
        items,
        item_count: count.max(0) as usize,
    }
}
