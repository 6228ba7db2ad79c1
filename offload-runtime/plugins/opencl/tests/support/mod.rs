//! PoCL, and clang for SPIR-V.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Where conda-forge's PoCL is: xtask's, or else `POCL_PREFIX`.
pub fn prefix() -> PathBuf {
    let installed = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("tools/pocl");
    std::env::var_os("POCL_PREFIX").map_or(installed, PathBuf::from)
}

/// What makes OpenCL's loader find PoCL, and only that.
pub fn settings() -> [(&'static str, PathBuf); 2] {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("pocl");
    [("OCL_ICD_VENDORS", prefix().join("etc/OpenCL/vendors")), ("POCL_CACHE_DIR", cache)]
}

/// Without the tools, a test fails in CI and is skipped elsewhere.
pub fn has_pocl() -> bool {
    let has_clang = Command::new("clang-22").arg("--version").output().is_ok();
    let has_all = has_clang && prefix().join("lib/libOpenCL.so.1").exists();
    if !has_all {
        let advice = "PoCL or clang 22 is missing; run `cargo xtask test --install-tools`";
        assert!(std::env::var_os("CI").is_none(), "{advice}");
        let _ = writeln!(std::io::stderr(), "skipped: {advice}");
    }
    has_all
}

pub fn spirv(source: &str) -> Vec<u8> {
    let mut clang = Command::new("clang-22");
    clang.args([
        "--target=spirv64",
        "-cl-std=CL2.0",
        "-O2",
        "-Wall",
        "-Werror",
        "-c",
        "-xcl",
        "-",
        "-o",
        "-",
    ]);
    let mut child = clang.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    output.stdout
}
