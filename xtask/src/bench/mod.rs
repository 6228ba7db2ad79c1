//! Benchmarks. Each runs our code and its peer in turn and prints the ratio.

use anyhow::Result;
use xshell::Shell;

#[derive(clap::Subcommand)]
pub enum Suite {
}

impl Suite {
    pub fn run(self, sh: &Shell) -> Result<()> {
        match self {
        }
    }
}
