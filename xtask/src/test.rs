//! The README's test command.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{codegen, tools};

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
        }
        codegen::Args { check: true }.run(sh)?;
        let args = self.args;
        Ok(cmd!(sh, "cargo test --workspace --all-features --locked --no-fail-fast {args...}").run()?)
    }
}
