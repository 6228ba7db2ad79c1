//! The file in which `perf` looks up the names of generated code.

#![forbid(unsafe_code)]

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;

pub fn line(address: usize, size: u64, name: &[u8]) -> String {
    format!("{address:x} {size:x} {}\n", name.escape_ascii())
}

/// Appends with one write, so that the lines of other threads and other JITs stay whole.
pub fn append(lines: &str) -> io::Result<()> {
    // perf looks only here, whatever TMPDIR says.
    let path = format!("/tmp/perf-{}.map", std::process::id());
    OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .custom_flags(libc::O_NOFOLLOW)
        .open(&path)
        .and_then(|mut file| file.write_all(lines.as_bytes()))
        .map_err(|cause| io::Error::new(cause.kind(), format!("cannot write {path}: {cause}")))
}
