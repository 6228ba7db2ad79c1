//! The `offload` command.

mod check_plugin;
mod container;
mod devices;
mod jit;
mod lto;
mod run;
#[path = "../../user_folder.rs"]
mod user_folder;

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
    Run(run::Args),
    Devices(devices::Args),
    CheckPlugin(check_plugin::Args),
    #[command(flatten)]
    Container(container::Command),
    #[command(flatten)]
    Jit(jit::Command),
    #[command(flatten)]
    Lto(lto::Command),
}

fn run() -> anyhow::Result<ExitCode> {
    if let Some(result) = container::run_as_packager() {
        return result;
    }
    match Cli::parse().command {
        Command::Run(args) => args.run(),
        Command::Devices(args) => args.run(),
        Command::CheckPlugin(args) => args.run(),
        Command::Container(command) => command.run(),
        Command::Jit(command) => command.run(),
        Command::Lto(command) => command.run(),
    }
}

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("offload: error: {error:#}");
        ExitCode::FAILURE
    })
}
