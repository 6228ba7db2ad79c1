//! The PTX simulator's speed and memory. LLVM has no simulator, so there is no peer.

use std::process::Command;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::measure::{self, median};
use crate::workspace::target_dir;

/// Millions of thread-instructions a CPU second, where all of a warp's threads take one path.
const GOAL: f64 = 300.0;

/// A title, and the arguments of the example `speed`: the loop, blocks, threads and turns.
const ROWS: [(&str, [&str; 4]); 5] = [
    ("integer loop", ["integer", "64", "256", "5000"]),
    ("float loop", ["float", "64", "256", "5000"]),
    ("global loads and stores", ["memory", "64", "256", "5000"]),
    ("shared memory, barriers", ["barrier", "64", "256", "3000"]),
    ("one thread alone", ["integer", "1", "1", "10000000"]),
];

/// Measure how fast the simulator executes PTX, and that its memory does not grow with the grid.
#[derive(clap::Args)]
pub struct Args {
    /// Runs of each loop; the median counts.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
}

impl Args {
    pub fn run(self, sh: &Shell) -> Result<()> {
        cmd!(sh, "cargo build --release --package ptx-sim --example speed").run()?;
        let run = |args: [&str; 4]| {
            measure::run(Command::new(target_dir().join("release/examples/speed")).args(args))
        };
        println!(
            "millions of thread-instructions a CPU second; the goal for whole warps is {GOAL}"
        );
        for (title, args) in ROWS {
            let speeds = (0..self.runs).map(|_| {
                let usage = run(args)?;
                Ok(usage.stdout.trim().parse::<f64>()? / usage.cpu.as_secs_f64() / 1e6)
            });
            let speed = median(speeds.collect::<Result<_>>()?);
            println!(
                "{title:<26}{speed:>8.0}{}",
                if args[2] != "1" && speed < GOAL { "  missed" } else { "" }
            );
        }
        for blocks in ["10", "1000", "1000000"] {
            let peak = run(["barrier", blocks, "256", "1"])?.peak_bytes;
            println!("peak memory with {blocks:>7} blocks: {:.1} MB", peak as f64 / 1e6);
        }
        Ok(())
    }
}
