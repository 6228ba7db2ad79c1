//! Benchmarks. Each runs our code and its peer in turn and prints the ratio.

mod jit;

use anyhow::Result;
use xshell::Shell;

#[derive(clap::Subcommand)]
pub enum Suite {
    Jit(jit::Args),
}

impl Suite {
    pub fn run(self, sh: &Shell) -> Result<()> {
        match self {
            Self::Jit(args) => args.run(sh),
        }
    }
}
