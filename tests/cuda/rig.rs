//! The drivers and programs that the tests share, each built at its first use.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, OnceLock};

use crate::bundle::{self, Tools};
use crate::support::{build_double, fresh_folder, has_tools, succeed, toolkit};

pub const OFFLOAD: &str = env!("CARGO_BIN_EXE_offload");

pub struct Rig {
    pub tools: Tools,
    pub folder: PathBuf,
    bundle: OnceLock<Result<PathBuf, String>>,
    gpu_only: OnceLock<PathBuf>,
}

#[derive(Clone, Copy, Debug)]
pub enum Driver {
    Double,
    /// The double, without `cuFuncGetParamInfo`.
    Older,
    /// It has only `cuInit`.
    Ancient,
    Stub,
    /// No library of that name can be loaded, even if this machine has a driver.
    Unloadable,
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn tools() -> Tools {
    Tools {
        cuda: toolkit(),
        llvm: Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("tools/llvm-19"),
    }
}

/// `None` if the test is skipped.
pub fn rig() -> Option<&'static Rig> {
    static RIG: LazyLock<Rig> = LazyLock::new(Rig::new);
    has_tools(&tools().files()).then(|| &*RIG)
}

impl Rig {
    fn new() -> Self {
        let (bundle, gpu_only) = Default::default();
        let rig = Self { tools: tools(), folder: fresh_folder("cuda"), bundle, gpu_only };
        let library = |driver| {
            std::fs::create_dir(rig.folder_of(driver)).unwrap();
            rig.folder_of(driver).join("libcuda.so.1")
        };
        let sources = root().join("offload-runtime/plugins/cuda/tests/double");
        for (driver, flags) in [(Driver::Double, &[][..]), (Driver::Older, &["-DBEFORE_CUDA_12_4"])]
        {
            build_double(&sources, library(driver).parent().unwrap(), flags);
        }
        let ancient = rig.folder.join("ancient.c");
        std::fs::write(&ancient, "int cuInit(unsigned flags) { return 0; }").unwrap();
        succeed(
            Command::new("cc").arg("-shared").arg(ancient).arg("-o").arg(library(Driver::Ancient)),
        );
        std::os::unix::fs::symlink(rig.tools.stub(), library(Driver::Stub)).unwrap();
        std::fs::write(library(Driver::Unloadable), "").unwrap();
        rig
    }

    pub fn folder_of(&self, driver: Driver) -> PathBuf {
        self.folder.join(format!("{driver:?}"))
    }

    /// The folder of `cargo xtask gpu-test --bundle`, around this build's programs.
    pub fn bundle(&self) -> &Path {
        let built = self.bundle.get_or_init(|| {
            let folder = self.folder.join("bundle");
            let result = bundle::build(&self.tools, root(), OFFLOAD.as_ref(), &folder);
            result.map(|_| folder).map_err(|error| format!("{error:#}"))
        });
        built.as_ref().unwrap_or_else(|error| panic!("{error}"))
    }

    /// A program of the bundle, which has a twin for the double to run.
    pub fn program(&self, name: &str) -> PathBuf {
        self.bundle().join("programs").join(name)
    }

    pub fn gpu_only(&self) -> &Path {
        self.gpu_only.get_or_init(|| {
            let (source, program) =
                (root().join("tests/cuda/support/gpu_only.c"), self.folder.join("gpu_only"));
            succeed(self.tools.openmp(&source, &program, false).arg("-fopenmp-extensions"));
            program
        })
    }

    pub fn command(&self, driver: Driver, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new("timeout");
        command.args(["--signal=KILL", "300"]).arg(program.as_ref()).current_dir(&self.folder);
        command.env("LD_LIBRARY_PATH", self.folder_of(driver)).env_remove("CUDA_VISIBLE_DEVICES");
        command.env("CUDA_DOUBLE_PTXAS", self.tools.cuda.join("bin/ptxas"));
        command.env("OMP_WAIT_POLICY", "passive").env("XDG_CACHE_HOME", &self.folder);
        command
    }

    /// `offload run`, with the double's log on.
    pub fn run(&self, driver: Driver, program: &Path) -> Command {
        let mut command = self.command(driver, OFFLOAD);
        let libraries = std::env::join_paths([self.folder_of(driver), self.tools.llvm.join("lib")]);
        command.env("LD_LIBRARY_PATH", libraries.unwrap()).env("CUDA_DOUBLE_LOG", "1");
        command.args(["run", "--"]).arg(program);
        command
    }
}

pub const ABORTED: i32 = 134;

/// Returns standard output and then standard error. The status is as a shell gives it.
#[track_caller]
pub fn output_of(command: &mut Command, status: i32) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let ended = output.status.code().or(output.status.signal().map(|signal| 128 + signal));
    assert_eq!(ended, Some(status), "{command:?}\n{text}");
    text
}

#[track_caller]
pub fn expect(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}
