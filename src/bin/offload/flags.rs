//! `offload flags`.

use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::libraries::{CHECK_HOOKS, Library, OPENMP};
use crate::text;

/// `ptxas` keeps a unit's PTX in the cubin if it is asked for line information. The unit that the
/// linker compiles gets that only from the linker's own `-g`.
const SIMULATE: &str = "-Xarch_device -gline-tables-only -Xoffload-linker-nvptx64-nvidia-cuda -g";

/// ThreadSanitizer's calls, without its runtime. It leaves out the read of `a[i] += 1` unless asked,
/// and any access of more than 16 bytes. A vectorized loop may also load elements that it never uses,
/// and an access that is moved out of its loop loses its line.
/// A plain `-mllvm` would also reach the device's linker, which refuses it.
const CHECK: &str = "-g -fsanitize=thread -fno-sanitize-link-runtime -fno-sanitize-ignorelist \
    -fno-sanitize-thread-func-entry-exit -fno-sanitize-thread-atomics \
    -Xclang=-mllvm -Xclang=-tsan-compound-read-before-write \
    -Xclang=-mllvm -Xclang=-enable-interleaved-mem-accesses=false \
    -Xclang=-mllvm -Xclang=-disable-licm-promotion -fno-vectorize -fno-slp-vectorize -mprefer-vector-width=128";

/// libomp does not know the teams that the OpenMP library makes for flang's kernels.
const TEAM_ROUTINES: [&str; 4] =
    ["omp_get_team_num", "omp_get_team_num_", "omp_get_num_teams", "omp_get_num_teams_"];

/// Print the flags to add when compiling and linking. Without an option, those of --link.
#[derive(clap::Args)]
#[command(after_help = "Example:
  clang-22 -O2 -fopenmp --offload-arch=sm_90 $(offload flags) app.c -o app")]
pub struct Args {
    /// Link with this runtime, so that the program needs neither LLVM's nor `offload run`.
    #[arg(long)]
    link: bool,
    /// Keep clang 22's PTX in the program, so that `offload run --simulate` can run it.
    #[arg(long)]
    simulate: bool,
    /// Make clang show each load and store to `offload run --check`.
    #[arg(long)]
    check: bool,
    /// Let flang 22 link for the host device. It implies --link.
    #[arg(long, conflicts_with_all = ["simulate", "check"])]
    fortran: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut flags = Vec::new();
        if self.simulate {
            flags.push(SIMULATE.to_owned());
        }
        if self.check {
            let folder = folder_of(&CHECK_HOOKS)?;
            let library = "-Wl,--push-state,--no-as-needed -loffload-check -Wl,--pop-state";
            flags.push(format!(
                "{CHECK} -Wno-option-ignored -Wno-pass-failed -L{folder} -rpath {folder} {library}"
            ));
        }
        if self.link || flags.is_empty() {
            let folder = folder_of(&OPENMP)?;
            flags.push(format!("-L{folder} -rpath {folder}"));
            if self.fortran {
                let wraps = TEAM_ROUTINES.map(|name| format!("--wrap={name}"));
                let device = [format!("{folder}/libomptarget.so")].into_iter().chain(wraps);
                flags.extend(device.map(|flag| format!("-Xoffload-linker {flag}")));
            }
        }
        let flags = flags.join(" ");
        // One list serves both steps, and each uses only a part of it. flang lacks this marker.
        text::print(&match self.fortran {
            true => format!("{flags}\n"),
            false => format!("--start-no-unused-arguments {flags} --end-no-unused-arguments\n"),
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

fn folder_of(library: &Library) -> Result<String> {
    let folder = library.folder()?.into_os_string().into_string();
    folder.ok().context("the library's folder has a name that is not UTF-8")
}
