//! The OpenMP runtime beside LLVM's: one binary, run on each library in turn.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::measure::{self, Usage, median};
use crate::{dist, workspace};

/// Each scenario, and the speed-up that it should reach.
const SCENARIOS: [(&str, f64); 8] = [
    ("empty", 8.0),
    ("resident", 8.0),
    ("transient", 10.0),
    ("table", 8.0),
    ("threads", 15.0),
    ("mapper", 500.0),
    ("bulk", 2.2),
    ("strided", 1.0),
];

/// Measure the overhead of OpenMP offloading beside LLVM's libomptarget.
#[derive(clap::Args)]
pub struct Args {
    /// Runs of each scenario on each library; the median counts.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// Only these scenarios, of: empty, resident, transient, table, threads, mapper, bulk,
    /// strided, startup.
    scenarios: Vec<String>,
}

struct Bench {
    program: PathBuf,
    /// The folders of LLVM's library and of ours.
    libraries: [PathBuf; 2],
}

impl Args {
    pub fn run(self, sh: &Shell) -> Result<()> {
        let is_wanted = |name: &str| {
            self.scenarios.is_empty() || self.scenarios.iter().any(|wanted| wanted == name)
        };
        for name in &self.scenarios {
            ensure!(
                name == "startup" || SCENARIOS.iter().any(|(known, _)| known == name),
                "there is no scenario `{name}`"
            );
        }
        let llvm = cmd!(sh, "llvm-config-22 --libdir")
            .read()
            .context("run `cargo xtask test --install-tools` first")?;
        let program =
            sh.create_dir(workspace::target_dir().join("bench"))?.join("offload_overhead");
        cmd!(sh, "clang-22 -O2 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu xtask/bench/offload_overhead.c -o {program}").run()?;
        let bench = Bench { program, libraries: [llvm.into(), dist::build(sh)?.join("lib")] };

        println!("{:<20}{:>16}{:>16}{:>10}{:>8}", "", "LLVM 22", "offload-kit", "ratio", "goal");
        for (name, goal) in SCENARIOS.into_iter().filter(|(name, _)| is_wanted(name)) {
            // One run of it takes LLVM many seconds.
            let runs = if name == "mapper" { self.runs.min(3) } else { self.runs };
            print_row(name, "ns", bench.compare(name, runs, nanoseconds)?, goal);
        }
        if is_wanted("startup") {
            let runs = self.runs.saturating_mul(10);
            print_row(
                "start-up",
                "ms",
                bench.compare("startup", runs, |usage| Ok(usage.wall.as_secs_f64() * 1e3))?,
                4.0,
            );
            print_row(
                "memory at start-up",
                "MB",
                bench.compare("startup", self.runs, |usage| Ok(usage.peak_bytes as f64 / 1e6))?,
                8.0,
            );
        }
        if is_wanted("strided") {
            let peak = bench.compare("strided", 1, |usage| Ok(usage.peak_bytes as f64 / 1e6))?;
            print_row("memory of strided", "MB", peak, 1.0);
        }
        if is_wanted("mapper") {
            for elements in ["2000", "20000", "200000", "2000000"] {
                let runs =
                    (0..self.runs).map(|_| bench.once(&bench.libraries[1], &["mapper", elements]));
                let runs = runs.collect::<Result<Vec<_>>>()?;
                let peak = median(runs.iter().map(|usage| usage.peak_bytes as f64).collect());
                let time = median(runs.into_iter().map(nanoseconds).collect::<Result<_>>()?);
                println!(
                    "our mapper at {elements:>7} elements: {time:.0} ns each, {:.1} MB at peak",
                    peak / 1e6
                );
            }
        }
        Ok(())
    }
}

impl Bench {
    fn once(&self, library: &Path, args: &[&str]) -> Result<Usage> {
        measure::run(Command::new(&self.program).args(args).env("LD_LIBRARY_PATH", library))
    }

    fn compare(
        &self,
        scenario: &str,
        runs: u16,
        figure: fn(Usage) -> Result<f64>,
    ) -> Result<[f64; 2]> {
        let mut samples = [Vec::new(), Vec::new()];
        for _ in 0..runs {
            for (library, samples) in self.libraries.iter().zip(&mut samples) {
                samples.push(figure(self.once(library, &[scenario])?)?);
            }
        }
        Ok(samples.map(median))
    }
}

fn nanoseconds(usage: Usage) -> Result<f64> {
    Ok(usage.stdout.trim().parse()?)
}

fn print_row(name: &str, unit: &str, [llvm, ours]: [f64; 2], goal: f64) {
    let verdict = if llvm / ours < goal { "  missed" } else { "" };
    println!(
        "{name:<20}{llvm:>13.1} {unit}{ours:>13.1} {unit}{:>9.1}x{goal:>7}x{verdict}",
        llvm / ours
    );
}
