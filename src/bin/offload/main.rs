//! The `offload` command.

mod lto;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// The plumbing between a compiler and a device, without libLLVM.
#[derive(Parser)]
#[command(name = "offload", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Lto(lto::Command),
}

fn run() -> anyhow::Result<ExitCode> {
    match Cli::parse().command {
        Command::Lto(command) => command.run(),
    }
}

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("offload: error: {error:#}");
        ExitCode::FAILURE
    })
}
