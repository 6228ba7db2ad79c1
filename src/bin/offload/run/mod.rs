//! `offload run`.

mod library;

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use object::read::elf::{Dyn, ElfFile64, ProgramHeader};
use object::{Endianness, ReadCache, elf};

/// Run an OpenMP offload program on this runtime instead of LLVM's.
#[derive(clap::Args)]
#[command(after_help = "Example:
  clang -O2 -g -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu app.c -o app
  offload run --profile trace.json -- ./app input.dat")]
pub struct Args {
    /// Write a Chrome trace, and print the time and bytes of each construct.
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// Find mapping mistakes on the host device.
    #[arg(long)]
    check: bool,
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
        let folder = library::folder()?;
        let mut command = Command::new(program);
        command.args(args);
        prepend(&mut command, "LD_LIBRARY_PATH", &folder);
        if find_on_path(program).is_some_and(|path| has_rpath(&path)) {
            // An RPATH is searched first, and may well lead to LLVM's library.
            prepend(&mut command, "LD_PRELOAD", &folder.join(library::SONAMES[0]));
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
        eprintln!("offload: error: cannot run {}: {error}", program.display());
        // As shells do.
        Ok(ExitCode::from(if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }))
    }
}

fn prepend(command: &mut Command, variable: &str, first: &Path) {
    let mut list = first.as_os_str().to_owned();
    // An empty element would stand for the current folder.
    if let Some(rest) = std::env::var_os(variable).filter(|rest| !rest.is_empty()) {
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

fn has_rpath(program: &Path) -> bool {
    let tags = || {
        let cache = ReadCache::new(std::fs::File::open(program).ok()?);
        let file = ElfFile64::<Endianness, _>::parse(&cache).ok()?;
        let endian = file.endian();
        let entries = file
            .elf_program_headers()
            .iter()
            .find_map(|header| header.dynamic(endian, &cache).ok()?)?;
        Some(entries.iter().map(|entry| entry.d_tag(endian)).collect::<Vec<_>>())
    };
    program.is_file()
        && tags()
            .is_some_and(|tags| tags.contains(&elf::DT_RPATH) && !tags.contains(&elf::DT_RUNPATH))
}
