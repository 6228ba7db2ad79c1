//! Running programs, and what to expect of them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use tempfile::TempDir;

pub use crate::compiler::Compiler;

pub const OFFLOAD: &str = env!("CARGO_BIN_EXE_offload");
pub const LIBRARY: &str = env!("CARGO_BIN_EXE_libomptarget-offload-kit");
pub const OFFLOAD_FLAGS: [&str; 2] = ["-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu"];
pub const JIT_FLAGS: [&str; 2] = ["-foffload-lto", "-fopenmp-target-jit"];

pub fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/openmp").join(name)
}

/// What `cargo xtask test --install-tools` has put there.
pub fn installed(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("tools").join(name)
}

/// The words that `offload flags` prints.
pub fn flags(options: &[&str]) -> Vec<String> {
    let printed = finish(offload(&["flags"]).args(options));
    printed.expect_success().stdout.split_whitespace().map(String::from).collect()
}

pub fn scratch() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

pub fn with_deadline(program: &OsStr) -> Command {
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

/// Replaces each `@name` with the file and line that are marked so, and for a directive its column.
pub fn with_lines(source: &Path, pattern: &str) -> String {
    let text = std::fs::read_to_string(source).unwrap();
    let marks = text.lines().zip(1..).filter_map(|(line, number)| {
        let column = if line.starts_with('#') { ":1" } else { "" };
        Some((line.split_once("// @")?.1, format!("{}:{number}{column}", source.display())))
    });
    marks.fold(pattern.into(), |pattern: String, (name, place)| {
        pattern.replace(&format!("@{name}"), &place)
    })
}
