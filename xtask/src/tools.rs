//! The reference tools that tests and benchmarks use.

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::workspace::target_dir;

const PACKAGES: &[&str] = &[
    "clang-19",
    "clang-22",
    "clang-tools-19",
    "clang-tools-22",
    "g++",
    "googletest",
    "liboffload-22-dev",
    "libomp-22-dev",
    "lld-19",
    "lld-22",
    "llvm-22",
    "llvm-22-dev",
    "llvm-22-tools",
    "python3-pip",
    "unzip",
    "valgrind",
    "xz-utils",
];

/// These conflict with LLVM 22's, so they are unpacked into `target/tools/llvm-19`.
const UNPACKED: &[&str] = &["libomp-19-dev", "libomp5-19"];

pub fn install(sh: &Shell) -> Result<()> {
    let is_installed = |package: &&str| {
        let status =
            cmd!(sh, "dpkg-query --show {package}").arg("--showformat=${db:Status-Status}");
        status.quiet().ignore_stderr().read().is_ok_and(|status| status == "installed")
    };
    let missing: Vec<_> =
        PACKAGES.iter().copied().filter(|package| !is_installed(package)).collect();
    let llvm_19 = target_dir().join("tools/llvm-19");
    if missing.is_empty() && llvm_19.exists() {
        return Ok(());
    }
    apt_get(sh).arg("update").run().context(
        "installing the tools needs apt-get; elsewhere, install LLVM 22 and clang 19 by hand",
    )?;
    if !missing.is_empty() {
        apt_get(sh).args(["install", "--yes", "--no-install-recommends"]).args(missing).run()?;
    }
    if !llvm_19.exists() {
        let staging = tempfile::tempdir_in(sh.create_dir(target_dir().join("tools"))?)?;
        let _in_staging = sh.push_dir(staging.path());
        cmd!(sh, "apt-get download -qq -o APT::Sandbox::User=root {UNPACKED...}").run()?;
        for package in sh.read_dir(".")? {
            cmd!(sh, "dpkg --extract {package} files").run()?;
        }
        std::fs::rename(staging.path().join("files/usr/lib/llvm-19"), llvm_19)?;
    }
    Ok(())
}

fn apt_get(sh: &Shell) -> Cmd<'_> {
    // SAFETY: geteuid has no preconditions.
    let prefix = if unsafe { libc::geteuid() } == 0 { "env" } else { "sudo" };
    cmd!(sh, "{prefix} DEBIAN_FRONTEND=noninteractive apt-get -qq")
}
