//! Building programs, and running them on either library.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use tempfile::TempDir;

pub const OFFLOAD: &str = env!("CARGO_BIN_EXE_offload");
pub const OFFLOAD_FLAGS: [&str; 2] = ["-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu"];
pub const JIT_FLAGS: [&str; 2] = ["-foffload-lto", "-fopenmp-target-jit"];

pub fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/openmp").join(name)
}

pub fn scratch() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compiler {
    Clang22 = 22,
    Clang19 = 19,
}

impl Compiler {
    /// The folder of its libomp and libomptarget. xtask unpacks those of LLVM 19.
    pub fn lib(self) -> PathBuf {
        match self {
            Self::Clang22 => "/usr/lib/llvm-22/lib".into(),
            Self::Clang19 => {
                Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("tools/llvm-19/lib")
            }
        }
    }

    pub fn tool(self, name: &str) -> PathBuf {
        format!("/usr/lib/llvm-{}/bin/{name}", self as u32).into()
    }

    pub fn missing_part(self) -> Option<String> {
        let parts = [
            self.tool("clang"),
            self.tool("clang-linker-wrapper"),
            self.lib().join("libomptarget.so"),
        ];
        parts.iter().find(|part| !part.exists()).map(|part| part.display().to_string())
    }

    pub fn build<S: AsRef<OsStr>>(
        self,
        source: &Path,
        output: &Path,
        flags: impl IntoIterator<Item = S>,
    ) {
        let is_cpp = source.extension() == Some("cpp".as_ref());
        let mut command = Command::new(self.tool(if is_cpp { "clang++" } else { "clang" }));
        // Debian's valgrind cannot read clang's DWARF 5.
        command
            .args(["-O1", "-gdwarf-4", "-Wall", "-Wextra", "-Werror", "-I"])
            .arg(folder("support"));
        if self == Self::Clang19 {
            command
                .arg("-isystem")
                .arg(self.lib().join("clang/19/include"))
                .arg("-L")
                .arg(self.lib());
        }
        command.arg(source).args(flags);
        let linkers = scratch();
        if command.get_args().any(|flag| flag == JIT_FLAGS[1]) {
            // Only lld can write the bitcode, and the device link looks for `ld`.
            std::os::unix::fs::symlink(self.tool("ld.lld"), linkers.path().join("ld")).unwrap();
            command.env("COMPILER_PATH", linkers.path());
        }
        finish(command.arg("-o").arg(output)).expect_success();
    }

    /// Builds a file of `support/` as an offload program.
    pub fn build_support(self, name: &str, dir: &TempDir, flags: &[&str]) -> PathBuf {
        let program = dir.path().join(name).with_extension("");
        self.build(&folder("support").join(name), &program, OFFLOAD_FLAGS.iter().chain(flags));
        program
    }

    pub fn on_llvm(self, program: &Path) -> Command {
        let mut command = with_deadline(program.as_ref());
        command.env("LD_LIBRARY_PATH", self.lib());
        command
    }
}

fn with_deadline(program: &OsStr) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--signal=KILL", "200"]).arg(program);
    // Idle OpenMP threads would spin, and starve the tests beside them.
    command.env("OMP_WAIT_POLICY", "passive").env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

pub fn offload(args: &[&str]) -> Command {
    let mut command = with_deadline(OFFLOAD.as_ref());
    command.args(args);
    command
}

pub fn on_ours(options: &[&str], program: &Path) -> Command {
    let mut command = offload(&["run"]);
    command.args(options).arg("--").arg(program);
    command
}

#[derive(Debug)]
pub struct Finished {
    command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

pub fn finish(command: &mut Command) -> Finished {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Finished {
        command: format!("{command:?}"),
        status: output.status,
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

impl Finished {
    #[track_caller]
    pub fn expect(&self, holds: bool, what: &str) -> &Self {
        assert!(
            holds,
            "expected {what} from {}\n{}\n{}{}",
            self.command, self.status, self.stdout, self.stderr
        );
        self
    }

    #[track_caller]
    pub fn expect_success(&self) -> &Self {
        self.expect(self.status.success(), "success")
    }

    #[track_caller]
    pub fn expect_passed_on_ours(&self) -> &Self {
        self.expect_success()
            .expect(self.stdout.contains("passed without libLLVM"), "a pass without libLLVM")
    }

    /// Looks for one line of standard error that matches; see `directives` for the syntax.
    #[track_caller]
    pub fn expect_message(&self, source: &Path, pattern: &str) -> &Self {
        let pattern = with_lines(source, pattern);
        let matches = |line: &str| {
            pattern
                .split(" ... ")
                .try_fold(line, |rest, part| Some(rest.split_once(part)?.1))
                .is_some()
        };
        self.expect(self.stderr.lines().any(matches), &format!("the message `{pattern}`"))
    }
}

/// Replaces each `@name` with the file, line and column of the directive marked so.
pub fn with_lines(source: &Path, pattern: &str) -> String {
    let text = std::fs::read_to_string(source).unwrap();
    let marks = text
        .lines()
        .zip(1..)
        .filter_map(|(line, number)| Some((line.strip_prefix('#')?.split_once("// @")?.1, number)));
    marks.fold(pattern.into(), |pattern: String, (name, line)| {
        pattern.replace(&format!("@{name}"), &format!("{}:{line}:1", source.display()))
    })
}
