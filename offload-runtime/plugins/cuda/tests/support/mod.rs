//! NVIDIA's tools.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The folder of the CUDA tools: xtask's, or else `CUDA_PATH`.
pub fn toolkit() -> PathBuf {
    let installed = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("tools/cuda");
    let named = std::env::var_os("CUDA_PATH").filter(|_| !installed.exists());
    named.map_or(installed, PathBuf::from)
}

/// Whether the CUDA tools and `others` are there. If not, a test fails in CI, and is skipped
/// elsewhere.
pub fn has_tools(others: &[PathBuf]) -> bool {
    let ours = ["bin/ptxas", "include/cuda.h"].map(|file| toolkit().join(file));
    let Some(missing) = ours.iter().chain(others).find(|file| !file.exists()) else { return true };
    let advice =
        format!("{} is missing; run `cargo xtask test --install-tools`", missing.display());
    assert!(std::env::var_os("CI").is_none(), "{advice}");
    let test = std::thread::current();
    // The harness would swallow `eprintln!`.
    let _ = writeln!(std::io::stderr(), "skipped {}: {advice}", test.name().unwrap_or("a test"));
    false
}

#[track_caller]
pub fn succeed(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}
