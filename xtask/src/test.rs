//! The README's test command.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{codegen, gpu_test, tools};

#[derive(clap::Args)]
pub struct Args {
    /// First install the reference tools that are missing (Debian and Ubuntu).
    #[arg(long)]
    install_tools: bool,
    /// Passed to `cargo test`.
    #[arg(last = true)]
    args: Vec<String>,
}

impl Args {
    pub fn run(self, sh: &Shell) -> Result<()> {
        if self.install_tools {
            tools::install(sh)?;
            // Without them the CUDA tests fail in CI, and elsewhere say that they were skipped.
            if let Err(error) = gpu_test::install_tools(sh) {
                eprintln!("warning: {error:#}");
            }
        }
        codegen::Args { check: true }.run(sh)?;
        let args = self.args;
        Ok(cmd!(sh, "cargo test --workspace --all-features --locked --no-fail-fast {args...}")
            .run()?)
    }
}
