//! Building the folder of GPU tests. The CUDA tests include this file, to run the same folder.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};

use super::directives::Directives;
use super::script::Script;

pub const SCRIPT: &str = "run.sh";
const MAX_BYTES: u64 = 50_000_000;
const CLANG: &str = "/usr/lib/llvm-19/bin/clang";
const SUITES: [&str; 2] = ["tests/openmp/programs", "tests/cuda/programs"];
/// Programs that clang 19 cannot build for a GPU, whatever the runtime.
const BEYOND_CLANG_19: [(&str, &str); 1] =
    [("indirect", "clang 19 calls the host's address without looking it up")];

pub struct Tools {
    pub cuda: PathBuf,
    /// LLVM 19's libomp and device runtime.
    pub llvm: PathBuf,
}

fn run(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed:\n{errors}");
    Ok(output.stdout)
}

impl Tools {
    pub fn files(&self) -> [PathBuf; 4] {
        let device_runtime = self.llvm.join("lib/libomptarget-nvptx-sm_90.bc");
        [CLANG.into(), device_runtime, self.cuda.join("bin/ptxas"), self.stub()]
    }

    pub fn stub(&self) -> PathBuf {
        self.cuda.join("lib64/stubs/libcuda.so")
    }

    fn clang(&self, source: &Path, output: &Path) -> Command {
        let is_cpp = source.extension().is_some_and(|extension| extension == "cpp");
        let mut command = Command::new(format!("{CLANG}{}", if is_cpp { "++" } else { "" }));
        // clang's linker wrapper looks for nvlink only there.
        let mut path = self.cuda.join("bin").into_os_string();
        path.extend([":".into(), std::env::var_os("PATH").unwrap_or_default()]);
        command.env("PATH", path).args(["-O1", "-Wall", "-Wextra", "-Werror"]);
        command.arg("-Wno-unknown-cuda-version").arg(source).arg("-o").arg(output);
        command
    }

    /// Builds for sm_90, and with `for_host_too` also for the host device.
    pub fn openmp(&self, source: &Path, output: &Path, for_host_too: bool) -> Command {
        let (mut command, lib) = (self.clang(source, output), self.llvm.join("lib"));
        let host = if for_host_too { ",x86_64-pc-linux-gnu" } else { "" };
        command.args(["-fopenmp", "-gline-tables-only"]);
        command.arg(format!("-fopenmp-targets=nvptx64-nvidia-cuda{host}"));
        command.args(["-Xopenmp-target=nvptx64-nvidia-cuda", "-march=sm_90"]);
        command.arg(format!("--cuda-path={}", self.cuda.display()));
        command.arg(format!("--libomptarget-nvptx-bc-path={}", lib.display()));
        command.arg("-isystem").arg(lib.join("clang/19/include")).arg("-L").arg(lib);
        command
    }
}

/// An earlier bundle is replaced, and nothing else is.
pub fn check_destination(folder: &Path) -> Result<()> {
    let is_empty = !folder.exists() || folder.read_dir().is_ok_and(|mut all| all.next().is_none());
    let is_bundle =
        [SCRIPT, "bin/offload", "kernels"].iter().all(|file| folder.join(file).exists());
    ensure!(is_empty || is_bundle, "{} is neither empty nor an earlier bundle", folder.display());
    Ok(())
}

/// Builds the bundle around the command `offload` and the OpenMP library beside it. Returns its size.
pub fn build(tools: &Tools, root: &Path, offload: &Path, folder: &Path) -> Result<u64> {
    check_destination(folder)?;
    let parent = folder.parent().context("the bundle needs a folder of its own")?;
    fs::create_dir_all(parent).with_context(|| format!("cannot make {}", parent.display()))?;
    let staging = tempfile::tempdir_in(parent)?;
    let out = &staging.path().join("bundle");
    for name in ["bin", "lib", "kernels", "programs"] {
        fs::create_dir_all(out.join(name))?;
    }
    add_runtime(tools, offload, out)?;
    add_conformance_kernels(tools, offload, out)?;
    let (mut script, mut builds) = (Script::default(), Vec::new());
    add_suite(tools, root, out, &mut script, &mut builds)?;
    let mut bench =
        tools.openmp(&root.join("xtask/src/gpu_test/bench.c"), &out.join("bin/bench"), false);
    bench
        .args(["-fopenmp-extensions", "-isystem"])
        .arg(tools.cuda.join("include"))
        .arg(tools.stub());
    builds.push(bench);
    run_in_parallel(builds)?;
    fs::write(out.join(SCRIPT), script.text())?;
    fs::set_permissions(out.join(SCRIPT), fs::Permissions::from_mode(0o755))?;

    let bytes = size_of(out)?;
    ensure!(bytes < MAX_BYTES, "the bundle has {bytes} bytes, and must stay under {MAX_BYTES}");
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::rename(out, folder).with_context(|| format!("cannot make {}", folder.display()))?;
    Ok(bytes)
}

/// Every library but the C library and the driver.
fn add_runtime(tools: &Tools, offload: &Path, out: &Path) -> Result<()> {
    let lib = out.join("lib");
    let copy =
        |from: &Path, to: PathBuf| run(Command::new("strip").arg("-S").arg(from).arg("-o").arg(to));
    copy(offload, out.join("bin/offload"))?;
    copy(&offload.with_file_name("libomptarget-offload-kit"), lib.join("libomptarget.so.22.1"))?;
    symlink("libomptarget.so.22.1", lib.join("libomptarget.so.19.1"))?;
    copy(&tools.llvm.join("lib/libomp.so.5"), lib.join("libomp.so.5"))?;
    for name in ["libstdc++.so.6", "libgcc_s.so.1"] {
        let path =
            String::from_utf8(run(Command::new(CLANG).arg(format!("-print-file-name={name}")))?)?;
        copy(path.trim().as_ref(), lib.join(name))?;
    }
    Ok(())
}

/// One source, as a shared object for the host, and in each form that the CUDA plugin takes.
fn add_conformance_kernels(tools: &Tools, offload: &Path, out: &Path) -> Result<()> {
    let folder = out.join("kernels");
    let source = folder.join("kernels.c");
    fs::write(&source, run(Command::new(offload).args(["check-plugin", "--print-kernels"]))?)?;
    run(tools.clang(&source, &folder.join("host.so")).args(["-shared", "-fPIC"]))?;
    run(tools
        .clang(&source, &folder.join("kernels.ptx"))
        .args(["-S", "--target=nvptx64-nvidia-cuda", "-march=sm_75"])
        .arg(format!("--cuda-path={}", tools.cuda.display()))
        .arg("-DKERNEL=__attribute__((nvptx_kernel))"))?;
    let tool = |name: &str, args: &[&str]| {
        run(Command::new(tools.cuda.join("bin").join(name)).current_dir(&folder).args(args))
    };
    tool("ptxas", &["-arch", "sm_90", "kernels.ptx", "-o", "kernels.cubin"])?;
    let members =
        ["--image3=kind=elf,sm=90,file=kernels.cubin", "--image3=kind=ptx,sm=75,file=kernels.ptx"];
    tool("fatbinary", &["--create=kernels.fatbin", "-64", members[0], members[1]])?;
    Ok(())
}

fn add_suite(
    tools: &Tools,
    root: &Path,
    out: &Path,
    script: &mut Script,
    builds: &mut Vec<Command>,
) -> Result<()> {
    let (mut sources, support) = (Vec::new(), root.join("tests/openmp/support"));
    for suite in SUITES {
        for entry in root.join(suite).read_dir()? {
            sources.push(entry?.path());
        }
    }
    sources.sort();
    for source in sources {
        let text = fs::read_to_string(&source)?;
        let directives = Directives::parse(&text);
        if directives.all(&["NEEDS"]).next().is_some() {
            continue;
        }
        let name = source.file_stem().unwrap_or_default().to_string_lossy();
        if let Some((_, reason)) = BEYOND_CLANG_19.iter().find(|(program, _)| *program == name) {
            script.skip(&name, reason);
            continue;
        }
        let unsupported = directives.all(&["LIBRARY", "PLAIN-LIBRARY", "NO-DEVICE-CODE"]).next();
        ensure!(unsupported.is_none(), "{name}: the GPU tests do not follow {unsupported:?}");
        let mut build = tools.openmp(&source, &out.join("programs").join(&*name), true);
        build.arg("-I").arg(&support).args(directives.words("FLAGS"));
        build.args(directives.words("SOURCES").iter().map(|file| support.join(file)));
        builds.push(build);
        for run in directives.runs() {
            script.add(&name, &text, &run);
        }
    }
    Ok(())
}

fn run_in_parallel(commands: Vec<Command>) -> Result<()> {
    let queue = Mutex::new(commands);
    let next = || queue.lock().ok()?.pop();
    let work = || std::iter::from_fn(next).try_for_each(|mut command| run(&mut command).map(drop));
    std::thread::scope(|scope| {
        let count = std::thread::available_parallelism()?.get();
        let workers: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("no worker panics"))
    })
}

fn size_of(path: &Path) -> Result<u64> {
    let metadata = path.symlink_metadata()?;
    if !metadata.is_dir() {
        return Ok(metadata.len());
    }
    path.read_dir()?.map(|entry| size_of(&entry?.path())).sum()
}
