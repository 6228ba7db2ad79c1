//! `offload lto`: ThinLTO importing and library linking on LLVM bitcode.

mod distribute;
mod import;
mod link_needed;
mod plan;

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};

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

/// Writes all of `bytes` or nothing. `-` is standard output.
fn write_output(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        if path == Path::new("-") {
            let mut stdout = std::io::stdout().lock();
            return stdout.write_all(bytes).and_then(|()| stdout.flush());
        }
        // Renaming would replace a link or a device, such as /dev/null, instead of writing to it.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return std::fs::write(path, bytes);
        }
        let mut file = tempfile::Builder::new()
            .permissions(std::fs::Permissions::from_mode(0o666))
            .tempfile_in(path.parent().unwrap_or(Path::new("")))?;
        file.write_all(bytes)?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    write().with_context(|| format!("{}: cannot write", path.display()))
}

fn warn(warnings: &[impl std::fmt::Display]) {
    for warning in warnings {
        eprintln!("offload: warning: {warning}");
    }
}

/// Statistics go to standard error, because the module may go to standard output.
fn print_stats(rows: &[(&str, u64)]) {
    for (what, count) in rows {
        eprintln!("{count:>10}  {what}");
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
