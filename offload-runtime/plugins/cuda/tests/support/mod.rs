//! NVIDIA's tools, and the test double of the driver.

use std::ffi::OsStr;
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

/// An empty folder for what a test binary's tests share. It stays until the next run.
pub fn fresh_folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

/// Compiles the double's `sources` into `folder`, as `libcuda.so.1`.
pub fn build_double(sources: &Path, folder: &Path, flags: &[&str]) -> PathBuf {
    let library = folder.join("libcuda.so.1");
    let files = sources.read_dir().unwrap().map(|entry| entry.unwrap().path());
    succeed(
        Command::new("cc")
            .args(["-shared", "-fPIC", "-g", "-fvisibility=hidden", "-Wall", "-Wextra", "-Werror"])
            .args(["-pthread", "-Wl,-soname,libcuda.so.1", "-isystem"])
            .arg(toolkit().join("include"))
            .args(flags)
            .args(files.filter(|file| file.extension() == Some(OsStr::new("c"))))
            .args(["-ldl", "-o"])
            .arg(&library),
    );
    library
}
