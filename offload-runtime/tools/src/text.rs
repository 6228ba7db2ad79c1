//! What the tools' messages have in common.

use std::fmt::Display;
use std::io::Write;

use offload_runtime::openmp::Name;
use offload_runtime::openmp::observer::Context;

/// In one write, so that the lines of threads do not mix; and with no lock, which a fork could
/// leave held.
pub fn print(text: &str) {
    // SAFETY: the descriptor is only borrowed.
    let mut stderr = std::mem::ManuallyDrop::new(unsafe {
        <std::fs::File as std::os::fd::FromRawFd>::from_raw_fd(2)
    });
    let _ = stderr.write_all(text.as_bytes());
}

pub fn warn(message: &dyn Display) {
    print(&format!("offload: warning: {message}\n"));
}

pub fn name_or_unknown(name: Name) -> String {
    name.text().unwrap_or_else(|| "unknown".into())
}

pub fn place_or_unknown(context: &Context<'_>) -> String {
    context.site.location().map_or("an unknown place".into(), |place| place.to_string())
}
