//! `offload flags`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;

/// `ptxas` keeps a unit's PTX in the cubin if it is asked for line information. The unit that the
/// linker compiles gets that only from the linker's own `-g`.
const SIMULATE: &str = "-Xarch_device -gline-tables-only -Xoffload-linker-nvptx64-nvidia-cuda -g";

/// Print the flags to add when clang 22 compiles and links.
#[derive(clap::Args)]
#[command(after_help = "Example:
  clang-22 -O2 -fopenmp --offload-arch=sm_90 $(offload flags --simulate) app.c -o app")]
pub struct Args {
    /// Keep the PTX in the program, so that `offload run --simulate` can run it.
    #[arg(long, required = true)]
    simulate: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        // One list serves both steps, and each step uses only a part of it.
        writeln!(
            std::io::stdout(),
            "--start-no-unused-arguments {SIMULATE} --end-no-unused-arguments"
        )?;
        Ok(ExitCode::SUCCESS)
    }
}
