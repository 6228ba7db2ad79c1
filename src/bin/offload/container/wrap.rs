//! `offload wrap`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use offload_format::OffloadBinary;
use offload_format::wrap::{Machine, Wrapper};

use super::scan;
use crate::{output, text};

/// Make a host object that embeds images and registers them with the OpenMP runtime
#[derive(clap::Args)]
#[command(after_help = "Example:
  offload pack -o kernels.bin --image=file=a.cubin,triple=nvptx64-nvidia-cuda,arch=sm_90,kind=openmp
  offload wrap kernels.bin --kernel saxpy -o register.o
  cc main.c register.o -lomptarget -lomp")]
pub struct Args {
    /// OffloadBinaries, as `offload pack` writes them; - is standard input
    #[arg(value_name = "IMAGES", required = true)]
    images: Vec<PathBuf>,
    /// The object to write, or - for standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The host: x86_64 or aarch64, alone or in an ELF triple
    #[arg(long, alias = "triple", value_name = "TRIPLE", default_value = std::env::consts::ARCH, value_parser = parse_machine)]
    target: Machine,
    /// Add a kernel to the entry table, and define the symbol that the host launches it by. The
    /// default is NAME_id
    #[arg(long, value_name = "NAME[=SYMBOL]")]
    kernel: Vec<String>,
    /// Add a variable that the host and the images both define to the entry table
    #[arg(long, value_name = "NAME=BYTES")]
    variable: Vec<String>,
}

fn parse_machine(triple: &str) -> Result<Machine, &'static str> {
    let triple = triple.trim().to_ascii_lowercase();
    let others = ["apple", "darwin", "macos", "windows", "mingw", "cygwin", "uefi", "x32", "ilp32"];
    match triple.split('-').next() {
        _ if others.iter().any(|other| triple.contains(other)) => {
            Err("only 64-bit ELF hosts are served")
        }
        Some("x86_64" | "amd64") => Ok(Machine::X86_64),
        Some("aarch64" | "arm64") => Ok(Machine::Aarch64),
        _ => Err("the processor must be x86_64 or aarch64"),
    }
}

impl Args {
    pub fn run(self) -> Result<()> {
        let files = self.images.iter().map(|path| scan::open(path)).collect::<Result<Vec<_>>>()?;
        let mut wrapper = Wrapper::new(self.target);
        for (path, file) in self.images.iter().zip(&files) {
            ensure!(
                OffloadBinary::has_magic(file.bytes()),
                "{}: not an OffloadBinary; make one with `offload pack`",
                text::path(path)
            );
            wrapper.add_images(&path.to_string_lossy(), file.bytes())?;
        }
        for kernel in &self.kernel {
            match kernel.split_once('=') {
                Some((name, symbol)) => wrapper.add_kernel(name.trim(), symbol.trim()),
                None => wrapper.add_kernel(kernel.trim(), &format!("{}_id", kernel.trim())),
            }?;
        }
        for variable in &self.variable {
            let parts = variable.split_once('=');
            let (name, bytes) = parts
                .and_then(|(name, bytes)| Some((name.trim(), bytes.trim().parse().ok()?)))
                .with_context(|| {
                    format!("--variable {}: it is not NAME=BYTES", text::printable(variable))
                })?;
            wrapper.add_variable(name, bytes)?;
        }
        output::write(&self.output, &wrapper.build()?)
    }
}
