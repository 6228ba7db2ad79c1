//! The tests and benchmarks that need an NVIDIA GPU.

mod bundle;
#[path = "../../../tests/openmp/directives.rs"]
#[allow(dead_code)]
mod directives;
mod script;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use self::bundle::Tools;
use crate::workspace::{self, target_dir};

/// clang 19 cannot use CUDA 13, and the tests need `sm_100f`, which came with 12.9.
const PACKAGES: &[&str] =
    &["cuda-nvcc-tools=12.9", "cuda-cudart-dev_linux-64=12.9", "cuda-driver-dev_linux-64=12.9"];

/// Run the conformance kit, the OpenMP suite and the benchmarks on an NVIDIA GPU.
#[derive(clap::Args)]
#[command(after_help = "Example:
  cargo xtask gpu-test --bundle gpu-tests
  scp -r gpu-tests gpu-machine: && ssh gpu-machine gpu-tests/run.sh")]
pub struct Args {
    /// Only build the tests, into a folder that needs nothing but the NVIDIA driver.
    #[arg(long, value_name = "DIR")]
    bundle: Option<PathBuf>,
}

impl Args {
    pub fn run(self, sh: &Shell) -> Result<()> {
        let tools = Tools {
            cuda: target_dir().join("tools/cuda"),
            llvm: target_dir().join("tools/llvm-19"),
        };
        for file in tools.files() {
            let file_name = file.display();
            ensure!(
                file.exists(),
                "{file_name} is missing; run `cargo xtask test --install-tools`"
            );
        }
        let folder = match &self.bundle {
            Some(folder) => std::path::absolute(folder)?,
            None => target_dir().join("gpu-test"),
        };
        bundle::check_destination(&folder)?;
        let offload = workspace::build_release(sh)?;
        let bytes = bundle::build(&tools, workspace::root(), &offload, &folder)?;
        let script = folder.join(bundle::SCRIPT);
        if self.bundle.is_some() {
            println!("built {:.1} MB; run {}", bytes as f64 / 1e6, script.display());
            return Ok(());
        }
        let status = Command::new(&script).status().context("cannot start the tests")?;
        ensure!(status.code() != Some(script::NOTHING_RAN), "nothing ran: there is no sm_90 GPU");
        ensure!(status.success(), "the GPU tests failed");
        Ok(())
    }
}

/// Installs ptxas, cuda.h and the stub driver into `target/tools/cuda`. None needs a GPU.
pub fn install_tools(sh: &Shell) -> Result<()> {
    let prefix = target_dir().join("tools/cuda");
    // It is made last, so it shows that an install was finished.
    if prefix.join("lib64").exists() {
        return Ok(());
    }
    cmd!(sh, "micromamba --version").quiet().ignore_stdout().run().context(
        "the CUDA tools are installed from conda-forge with micromamba, which is not on the PATH",
    )?;
    sh.remove_path(&prefix)?;
    cmd!(sh, "micromamba create --yes --quiet --prefix {prefix}")
        .args(["--override-channels", "--channel", "conda-forge"])
        .args(PACKAGES)
        .run()?;
    // clang looks for the layout of NVIDIA's own installer.
    for (link, folder) in [("include", "include"), ("lib64", "lib")] {
        std::os::unix::fs::symlink(format!("targets/x86_64-linux/{folder}"), prefix.join(link))?;
    }
    Ok(())
}
