//! `offload run`.

mod program;
mod simulate;

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};

use self::program::{Needed, Program};
use crate::libraries::{OPENMP, SIMULATOR, suits_the_loader};
use crate::text;

/// Run an OpenMP offload program on this runtime instead of LLVM's.
#[derive(clap::Args)]
#[command(after_help = "Example:
  clang -O2 -g -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu app.c -o app
  offload run --profile trace.json -- ./app input.dat")]
pub struct Args {
    /// Write a Chrome trace, and print the time and bytes of each construct.
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// Find mapping mistakes on the host device, or with --simulate, accesses outside a section.
    #[arg(long)]
    check: bool,
    /// Run NVIDIA GPU code on a simulator. See `offload flags --simulate` for how to build it.
    #[arg(long)]
    simulate: bool,
    /// Vary the order of the simulator's blocks and threads. One seed always gives one order.
    #[arg(long, value_name = "NUMBER", requires = "simulate")]
    seed: Option<u64>,
    /// Bitcode, or an archive of it, from which bitcode images take what they leave undefined.
    #[arg(long, value_name = "FILE")]
    device_lib: Vec<PathBuf>,
    /// The program and its arguments.
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Args {
    /// Becomes the program, so that its exit status and signals need no passing on.
    pub fn run(self) -> Result<ExitCode> {
        let (program, args) = self.command.split_first().context("no program was given")?;
        let (mut command, path) = (Command::new(program), find_on_path(program));
        command.args(args);
        let mut own = Vec::new();
        for library in [OPENMP].into_iter().chain(self.simulate.then_some(SIMULATOR)) {
            let folder = library.folder()?;
            prepend(&mut command, "LD_LIBRARY_PATH", &folder);
            own.push(folder.join(library.sonames[0]));
        }
        if let Some(program) = path.as_deref().and_then(Program::read) {
            let needed = program.needed_libraries(&command);
            self.say_if_not_replaced(&program, &needed)?;
            // An RPATH is searched first, and may well lead to LLVM's library or the real driver.
            if program.has_rpath {
                // libomp passes some routines on to the next library that has them.
                let is_libomp =
                    |it: &&Needed| it.name.starts_with("libomp.so") && suits_the_loader(&it.file);
                let libomp = needed.iter().find(is_libomp).map(|it| &it.file);
                own.iter().chain(libomp).for_each(|file| prepend(&mut command, "LD_PRELOAD", file));
            }
        }
        if self.simulate {
            simulate::configure(&mut command, path.as_deref());
            command.envs(self.seed.map(|seed| ("OFFLOAD_SIM_SEED", seed.to_string())));
        }
        if let Some(trace) = self.profile {
            let trace = std::path::absolute(trace)?;
            // An empty trace stays if the program never offloads, and a bad path shows at once.
            std::fs::write(&trace, "{\"traceEvents\":[]}\n")
                .with_context(|| format!("cannot write {}", trace.display()))?;
            command.env("OFFLOAD_PROFILE", trace);
        }
        if self.check {
            command.env("OFFLOAD_CHECK", "1");
        }
        if !self.device_lib.is_empty() {
            let found = self.device_lib.iter().map(|path| {
                path.canonicalize().with_context(|| format!("cannot read {}", path.display()))
            });
            let list = std::env::join_paths(found.collect::<Result<Vec<_>>>()?)
                .context("the path of a device library cannot hold a `:`")?;
            prepend(&mut command, "OFFLOAD_DEVICE_LIBS", list.as_ref());
        }
        let error = command.exec();
        // SAFETY: `exec` gave this signal its default action, and no other thread runs.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
        text::note(format_args!(
            "offload: error: cannot run {}: {error}",
            text::path(program.as_ref())
        ));
        // As shells do.
        Ok(ExitCode::from(if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }))
    }

    fn say_if_not_replaced(&self, program: &Program, needed: &[Needed]) -> Result<()> {
        const PLAIN: &str = "libomptarget.so";
        let is_other = |name: &&str| {
            name.starts_with(PLAIN) && (*name == PLAIN || !OPENMP.sonames.contains(name))
        };
        let Some(other) = needed.iter().map(|it| &*it.name).find(is_other) else { return Ok(()) };
        let fact = format!(
            "{} needs {}, and this runtime replaces only those of LLVM 19 to 23",
            text::path(&program.path),
            text::printable(other)
        );
        // That name is there for the linker, and would lead the loader to us.
        ensure!(other != PLAIN, "{fact}");
        ensure!(
            !self.check && self.profile.is_none(),
            "{fact}, so it cannot be checked or profiled"
        );
        text::warn(format_args!("{fact}; it runs on that library"));
        Ok(())
    }
}

fn prepend(command: &mut Command, variable: &str, first: &Path) {
    let mut list = first.as_os_str().to_owned();
    let earlier =
        command.get_envs().find(|(name, _)| *name == variable).and_then(|(_, value)| value);
    let rest = earlier.map(OsStr::to_owned).or_else(|| std::env::var_os(variable));
    // An empty element would stand for the current folder.
    if let Some(rest) = rest.filter(|rest| !rest.is_empty()) {
        list.extend([OsStr::new(":"), &rest]);
    }
    command.env(variable, list);
}

fn find_on_path(program: &OsStr) -> Option<PathBuf> {
    if program.as_encoded_bytes().contains(&b'/') {
        return Some(program.into());
    }
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}
