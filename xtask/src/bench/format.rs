//! `offload pack`, `extract` and `inspect`, beside `llvm-offload-binary` and `cp`.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{measure, workspace};

const TARGET: &str = "triple=amdgcn-amd-amdhsa,arch=gfx942,kind=hip";

/// Pack and extract a large image, and list many small ones
#[derive(clap::Args)]
pub struct Args {
    /// The size of the image, in millions of bytes
    #[arg(long, default_value_t = 400)]
    megabytes: usize,
    /// How many times each command runs; the median counts
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
}

/// A command line, as a program and its arguments with spaces between them.
struct Contender<'a> {
    program: &'a Path,
    arguments: String,
}

struct Figures {
    seconds: f64,
    peak_megabytes: f64,
}

impl Args {
    pub fn run(self, sh: &Shell) -> Result<()> {
        let offload = workspace::build_release(sh)?;
        let llvm =
            Path::new(&cmd!(sh, "llvm-config-22 --bindir").read()?).join("llvm-offload-binary");
        // Not in /tmp, which may be memory.
        let folder = tempfile::tempdir_in(workspace::target_dir())?;
        let _inside = sh.push_dir(folder.path());
        self.large_image(sh, &offload, &llvm)?;
        self.listing(sh, &offload)
    }

    fn large_image(&self, sh: &Shell, offload: &Path, llvm: &Path) -> Result<()> {
        write_noise(&sh.current_dir().join("image.o"), self.megabytes)?;
        let pack = format!("-o out --image=file=image.o,{TARGET}");
        let extract = format!("packed --image=file=out,{TARGET}");
        let image = format!("--image=file=image.o,{TARGET}");
        cmd!(sh, "{llvm} -o packed {image}").quiet().run()?;
        File::open(sh.current_dir().join("packed"))?.sync_all()?;

        println!("One image of {} MB, median of {} runs", self.megabytes, self.runs);
        println!(
            "{:8} {:>16} {:>20} {:>8} {:>11} {:>10}",
            "", "offload", "llvm-offload-binary", "cp", "LLVM / ours", "ours / cp"
        );
        for (job, arguments) in [("pack", pack), ("extract", extract)] {
            let contenders = [
                Contender { program: offload, arguments: format!("{job} {arguments}") },
                Contender { program: llvm, arguments },
                Contender {
                    program: Path::new("cp"),
                    arguments: "--reflink=never image.o out".into(),
                },
            ];
            let [ours, peer, cp] = self.race(sh, &contenders)?;
            let cell = |f: &Figures| format!("{:.3} s {:4.0} MB", f.seconds, f.peak_megabytes);
            println!(
                "{job:8} {:>16} {:>20} {:>6.3} s {:>10.1}x {:>9.2}x",
                cell(&ours),
                cell(&peer),
                cp.seconds,
                peer.seconds / ours.seconds,
                ours.seconds / cp.seconds,
            );

            contenders[0].run(sh)?;
            if job == "pack" {
                let image = format!("--image=file=out,{TARGET}");
                cmd!(sh, "{llvm} out {image}").quiet().run()?;
            }
            cmd!(sh, "cmp out image.o").quiet().run()?;
        }
        Ok(())
    }

    fn listing(&self, sh: &Shell, offload: &Path) -> Result<()> {
        println!("\nListing small images, median of {} runs", self.runs);
        println!("{:18} {:>10} {:>10} {:>7}", "", "10,000", "100,000", "ratio");
        sh.write_file("k", "device code")?;
        for version in ["1", "2"] {
            for thousands in [10, 100] {
                let files = "file=k,".repeat(1000);
                let images =
                    (0..thousands).map(|group| format!("--image={files}{TARGET},group={group}"));
                let name = format!("many{thousands}");
                cmd!(sh, "{offload} pack --format-version {version} -o {name} {images...}")
                    .quiet()
                    .run()?;
                let lines = cmd!(sh, "{offload} inspect {name}").read()?.lines().count();
                ensure!(lines == thousands * 1000 + 1, "{name} is listed in {lines} lines");
            }
            for (style, flag) in [("table", ""), ("JSON", " --json")] {
                let inspect = |name| Contender {
                    program: offload,
                    arguments: format!("inspect {name}{flag}"),
                };
                let [few, many] =
                    self.race(sh, &["many10", "many100"].map(inspect))?.map(|f| f.seconds);
                let label = format!("version {version}, {style}");
                println!("{label:18} {few:>8.3} s {many:>8.3} s {:>6.1}x", many / few);
            }
        }
        Ok(())
    }

    /// Runs the contenders in turn, so that a slow spell of the machine hits them all.
    fn race<const N: usize>(
        &self,
        sh: &Shell,
        contenders: &[Contender; N],
    ) -> Result<[Figures; N]> {
        let mut samples = [(); N].map(|()| Vec::new());
        for _ in 0..self.runs {
            for (contender, samples) in contenders.iter().zip(&mut samples) {
                samples.push(contender.run(sh)?);
            }
        }
        Ok(samples.map(|samples| Figures {
            seconds: measure::median(samples.iter().map(|run| run.seconds).collect()),
            peak_megabytes: samples.iter().map(|run| run.peak_megabytes).fold(0.0, f64::max),
        }))
    }
}

impl Contender<'_> {
    fn run(&self, sh: &Shell) -> Result<Figures> {
        // Nobody pays for freeing the previous run's output.
        sh.remove_path("out")?;
        let mut command = Command::new(self.program);
        let usage =
            measure::run(command.args(self.arguments.split(' ')).current_dir(sh.current_dir()))?;
        Ok(Figures {
            seconds: usage.wall.as_secs_f64(),
            peak_megabytes: usage.peak_bytes as f64 / 1e6,
        })
    }
}

/// Bytes that no file system can leave out as a hole.
fn write_noise(path: &Path, megabytes: usize) -> Result<()> {
    let mut file = File::create(path)?;
    let mut state = 1u64;
    let mut next = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        state.to_be_bytes()
    };
    let mut block = [[0; 8]; 12_500];
    for _ in 0..megabytes * 10 {
        block.fill_with(&mut next);
        file.write_all(block.as_flattened())?;
    }
    Ok(file.sync_all()?)
}
