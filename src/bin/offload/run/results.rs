//! The files that the program's processes add their results to, and starting the program.

use std::ffi::c_void;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use anyhow::{Context, Result};
use tempfile::TempPath;

use crate::output::{self, Draft, cannot_write};

/// Those that go to a stream. It can take only one whole document, so they wait in a file.
#[derive(Default)]
pub struct Results(Vec<(TempPath, Draft)>);

impl Results {
    /// Returns the path that the processes are to write. `empty` stays if none offloads, and a bad
    /// path shows at once.
    pub fn add(&mut self, given: &Path, empty: &str) -> Result<PathBuf> {
        let draft = Draft::at_given_path(given)?;
        if !draft.is_for_stream() {
            // Only the process knows its rank, if it is started by a launcher that we start.
            if !given.to_string_lossy().contains("%r") {
                output::write(given, empty.as_bytes())?;
            }
            return Ok(std::path::absolute(given)?);
        }
        let waiting = tempfile::NamedTempFile::new().with_context(|| cannot_write(given))?;
        std::fs::write(&waiting, empty).with_context(|| cannot_write(waiting.path()))?;
        let path = std::path::absolute(&waiting)?;
        self.0.push((waiting.into_temp_path(), draft));
        Ok(path)
    }

    /// Becomes the program where it can, so that its exit status and signals need no passing on. The
    /// outer error says why the program did not start.
    pub fn run(self, command: &mut Command) -> io::Result<Result<ExitCode>> {
        if self.0.is_empty() {
            let error = command.exec();
            // SAFETY: `exec` gave this signal its default action, and no other thread runs.
            unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
            return Err(error);
        }
        let status = run_and_pass_signals(command)?;
        Ok(self.deliver().map(|()| end_as(status)))
    }

    fn deliver(self) -> Result<()> {
        self.0.into_iter().try_for_each(|(waiting, draft)| {
            let copied = std::fs::File::open(waiting)
                .and_then(|mut it| io::copy(&mut it, &mut draft.file()));
            copied.with_context(|| cannot_write(draft.name()))?;
            draft.stage()?.commit()
        })
    }
}

fn run_and_pass_signals(command: &mut Command) -> io::Result<ExitStatus> {
    use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    const PASSED: [i32; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
    static CHILD: AtomicI32 = AtomicI32::new(0);

    extern "C" fn pass(signal: i32, info: *mut libc::siginfo_t, _: *mut c_void) {
        // SAFETY: the kernel passes valid information, and the child is ours.
        unsafe {
            // What a terminal sends reaches the child by itself.
            if (*info).si_code <= 0 {
                libc::kill(CHILD.load(Relaxed), signal);
            }
        }
    }
    let mut child = command.spawn()?;
    CHILD.store(child.id() as i32, Relaxed);
    // SAFETY: zero is a valid `sigaction`, and the handler has the type that SA_SIGINFO asks for.
    unsafe {
        let [mut ours, empty]: [libc::sigaction; 2] = std::mem::zeroed();
        (ours.sa_sigaction, ours.sa_flags) = (pass as *const () as usize, libc::SA_SIGINFO);
        let before = PASSED.map(|signal| {
            let mut before = empty;
            libc::sigaction(signal, &ours, &mut before);
            (signal, before)
        });
        let status = child.wait();
        for (signal, action) in before {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
        status
    }
}

fn end_as(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return (status.code().unwrap_or(1) as u8).into() };
    // SAFETY: none of these has preconditions. A core file of ours would replace the program's.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    (128 + signal as u8).into()
}
