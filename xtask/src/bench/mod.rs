//! Benchmarks. Each runs our code and its peer in turn and prints the ratio.

mod format;

use anyhow::Result;
use xshell::Shell;

#[derive(clap::Subcommand)]
pub enum Suite {
    Format(format::Args),
}

impl Suite {
    pub fn run(self, sh: &Shell) -> Result<()> {
        match self {
            Self::Format(args) => args.run(sh),
        }
    }
}
