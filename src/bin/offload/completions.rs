//! `offload completions`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};

/// Print a script that completes this command's words in a shell.
#[derive(clap::Args)]
#[command(after_help = "Example:
  source <(offload completions bash)")]
pub struct Args {
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run(self, mut command: clap::Command) -> Result<ExitCode> {
        // The generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "offload", &mut script);
        std::io::stdout().write_all(&script).context("cannot write the script")?;
        Ok(ExitCode::SUCCESS)
    }
}
