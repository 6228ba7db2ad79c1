//! Development commands: `cargo xtask --help` lists them.

mod bench;
mod measure;
mod test_lto;
mod workspace;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask")]
enum Task {
    /// Measure a part of the kit beside its peer from LLVM.
    #[command(subcommand)]
    Bench(bench::Suite),
    TestLto(test_lto::Args),
}

fn main() -> Result<()> {
    let sh = workspace::shell()?;
    match Task::parse() {
        Task::Bench(suite) => suite.run(&sh),
        Task::TestLto(args) => args.run(&sh),
    }
}
