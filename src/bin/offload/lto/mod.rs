//! `offload lto`: ThinLTO importing and library linking on LLVM bitcode.

mod distribute;
mod import;
mod job_slots;
mod link_needed;
mod plan;

use std::process::ExitCode;

use anyhow::Result;

use crate::text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Import between LLVM bitcode modules, and run the back ends of ThinLTO links.
    #[command(subcommand)]
    #[command(after_help = "Example:
  offload lto import main.o --index main.o.thinlto.bc -o post.bc")]
    Lto(Action),
}

#[derive(clap::Subcommand)]
pub enum Action {
    Import(import::Args),
    Plan(plan::Args),
    LinkNeeded(link_needed::Args),
    Distribute(distribute::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        let Self::Lto(action) = self;
        match action {
            Action::Import(args) => args.run(),
            Action::Plan(args) => args.run(),
            Action::LinkNeeded(args) => args.run(),
            Action::Distribute(args) => args.run(),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn warn(warnings: &[impl std::fmt::Display]) {
    for warning in warnings {
        text::warn(format_args!("{warning}"));
    }
}

/// Statistics go to standard error, because the module may go to standard output.
fn print_stats(rows: &[(&str, u64)]) {
    for (what, count) in rows {
        text::note(format_args!("{count:>10}  {what}"));
    }
}

fn taken_rows(stats: lto_import::Stats) -> [(&'static str, u64); 5] {
    [
        ("sources", stats.sources as u64),
        ("bytes in those sources", stats.source_bytes),
        ("functions taken", stats.functions as u64),
        ("variables taken", stats.variables as u64),
        ("aliases taken", stats.aliases as u64),
    ]
}
