//! `inspect`, `pack`, `extract` and `wrap`, and the stand-in for `llvm-offload-binary`.

mod copy;
mod extract;
mod input;
mod inspect;
mod pack;
mod packager;
mod response;
mod scan;
mod spec;
mod wrap;

use std::process::ExitCode;

pub use packager::run_as_packager;

#[derive(clap::Subcommand)]
pub enum Command {
    Inspect(inspect::Args),
    Pack(pack::Args),
    Extract(extract::Args),
    Wrap(wrap::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Inspect(args) => args.run(),
            Self::Pack(args) => args.run(),
            Self::Extract(args) => args.run(),
            Self::Wrap(args) => args.run(),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Whose rules apply where `offload` is stricter than LLVM's tool.
#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Offload,
    Llvm,
}
