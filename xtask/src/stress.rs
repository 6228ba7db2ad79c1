//! The suite's stress program, for longer and with optimization.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{dist, workspace};

/// Have 16 threads map, launch, update and reload libraries, and check every result.
#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..=3600))]
    seconds: u32,
}

impl Args {
    pub fn run(self, sh: &Shell) -> Result<()> {
        let offload = dist::build(sh)?.join("bin/offload");
        let dir = sh.create_dir(workspace::target_dir().join("stress"))?;
        let [program, lazy, eager] = ["stress", "lazy.so", "eager.so"].map(|name| dir.join(name));
        let clang = || {
            cmd!(
                sh,
                "clang-22 -O2 -g -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -Itests/openmp/support"
            )
        };
        let library = ["-shared", "-fPIC", "tests/openmp/support/counting_library.c"];
        clang().args(library).args(["-DTAG=1", "-o"]).arg(&lazy).run()?;
        clang().args(library).args(["-DTAG=2", "-DEAGER", "-o"]).arg(&eager).run()?;
        clang().args(["tests/openmp/programs/stress.c", "-o"]).arg(&program).run()?;
        // A deadlock must fail, not hang.
        let [seconds, deadline] =
            [self.seconds, self.seconds + 60].map(|seconds| seconds.to_string());
        Ok(cmd!(
            sh,
            "timeout --signal=KILL {deadline} {offload} run -- {program} {lazy} {eager} {seconds}"
        )
        .run()?)
    }
}
