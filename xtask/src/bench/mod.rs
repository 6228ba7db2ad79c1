//! Benchmarks. Each runs our code and its peer in turn and prints the ratio.

mod lto;

use anyhow::Result;
use xshell::Shell;

#[derive(clap::Subcommand)]
pub enum Suite {
    Lto(lto::Args),
}

impl Suite {
    pub fn run(self, sh: &Shell) -> Result<()> {
        match self {
            Self::Lto(args) => args.run(sh),
        }
    }
}
