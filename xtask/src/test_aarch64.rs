//! Runs the tests of jit-mm and the host plugin for aarch64, under qemu-user.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

const TARGET: &str = "aarch64-unknown-linux-gnu";
const PACKAGES: &str = "qemu-user, gcc-aarch64-linux-gnu and g++-aarch64-linux-gnu";

/// Run the tests of jit-mm and the host plugin for aarch64, under qemu-user.
///
/// This needs Debian's qemu-user, gcc-aarch64-linux-gnu and g++-aarch64-linux-gnu, and either
/// `rustup target add aarch64-unknown-linux-gnu` or the source of Rust's standard library.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask test-aarch64 -- exceptions")]
pub struct Args {
    /// Build the standard library from this `library` folder, instead of rustup's rust-src.
    #[arg(long, value_name = "DIR")]
    rust_src: Option<PathBuf>,

    /// Arguments for the test programs, such as a filter.
    #[arg(last = true)]
    test_args: Vec<String>,
}

impl Args {
    pub fn run(self, sh: &Shell) -> Result<()> {
        for tool in ["qemu-aarch64", "aarch64-linux-gnu-gcc", "aarch64-linux-gnu-g++"] {
            cmd!(sh, "{tool} --version")
                .read()
                .with_context(|| format!("{tool} is missing; install {PACKAGES}"))?;
        }
        let mut cargo = cmd!(
            sh,
            "cargo test --package jit-mm --package offload-plugin-host --all-features --tests --target {TARGET}"
        )
        .env(
            "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER",
            "aarch64-linux-gnu-gcc",
        )
        .env(
            "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER",
            "qemu-aarch64 -L /usr/aarch64-linux-gnu",
        )
        .env("CC", "aarch64-linux-gnu-gcc")
        .env("JIT_MM_EMULATED", "1");

        let rustlib = Path::new(&cmd!(sh, "rustc --print sysroot").read()?).join("lib/rustlib");
        if self.rust_src.is_some() || !rustlib.join(TARGET).exists() {
            let source = self.rust_src.unwrap_or_else(|| rustlib.join("src/rust/library"));
            ensure!(
                source.join("std").exists(),
                "{} has no standard library; run `rustup target add {TARGET}`, or pass --rust-src",
                source.display()
            );
            cargo = cargo
                .arg("-Zbuild-std")
                .env("RUSTC_BOOTSTRAP", "1")
                .env("__CARGO_TESTS_ONLY_SRC_ROOT", std::path::absolute(source)?);
        }
        Ok(cargo.arg("--").args(self.test_args).run()?)
    }
}
