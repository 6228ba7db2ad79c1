//! The process's own mappings, and children to try things in.

use std::ffi::CString;
use std::io::Write;
use std::ops::Range;
use std::os::unix::process::ExitStatusExt;
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitStatus;

/// Each line of /proc/self/maps: the addresses, and permissions such as `r-x`.
pub fn mappings() -> Vec<(Range<usize>, String)> {
    let parse = |line: &str| {
        let (range, rest) = line.split_once(' ').unwrap();
        let (start, end) = range.split_once('-').unwrap();
        let hex = |digits| usize::from_str_radix(digits, 16).unwrap();
        (hex(start)..hex(end), rest[..3].to_owned())
    };
    std::fs::read_to_string("/proc/self/maps").unwrap().lines().map(parse).collect()
}

pub fn permissions(address: usize) -> String {
    let mapping = mappings().into_iter().find(|(range, _)| range.contains(&address));
    mapping.map_or_else(|| "unmapped".into(), |(_, permissions)| permissions)
}

/// A figure in bytes from a file such as /proc/self/status.
pub fn kilobyte_field(file: &str, name: &str) -> usize {
    let text = std::fs::read_to_string(file).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    line.trim_matches(|c: char| !c.is_ascii_digit()).parse::<usize>().unwrap() * 1024
}

pub fn proportional_set_size() -> usize {
    kilobyte_field("/proc/self/smaps_rollup", "Pss:")
}

/// Bytes that `malloc` has handed out. glibc also counts the freed blocks in a thread's cache,
/// which fills slowly and by chance, so this fills it first.
pub fn heap_in_use() -> usize {
    for size in (24..=1032).step_by(16) {
        drop(std::hint::black_box([(); 32].map(|()| Vec::<u8>::with_capacity(size))));
    }
    // SAFETY: no preconditions.
    unsafe { libc::mallinfo2() }.uordblks
}

pub struct Child(libc::pid_t);

/// Runs `work` in a copy of this process that has no other threads.
pub fn fork(work: impl FnOnce()) -> Child {
    // SAFETY: the child runs only `work`, and then exits.
    let pid = unsafe { libc::fork() };
    assert!(pid >= 0, "fork failed");
    if pid == 0 {
        let outcome = panic::catch_unwind(AssertUnwindSafe(work));
        if let Err(payload) = &outcome {
            // The harness's copy of the message dies with the child.
            let text = payload.downcast_ref::<String>().map(String::as_str);
            let text = text.or(payload.downcast_ref::<&str>().copied());
            let _ = writeln!(std::io::stderr(), "in a child: {}", text.unwrap_or_default());
        }
        // SAFETY: no preconditions.
        unsafe { libc::_exit(outcome.is_err().into()) };
    }
    Child(pid)
}

impl Child {
    pub fn wait(self) -> ExitStatus {
        let mut status = 0;
        // SAFETY: the pointer is valid.
        assert_eq!(unsafe { libc::waitpid(self.0, &mut status, 0) }, self.0);
        ExitStatus::from_raw(status)
    }
}

/// Runs `work` where it alone changes the process's memory and limits.
pub fn isolated(work: impl FnOnce()) {
    let status = fork(work).wait();
    assert!(status.success(), "the child ended with {status}");
}

/// Adds a library's symbols to the process.
pub fn open_library(name: &str) {
    let c_name = CString::new(name).unwrap();
    // SAFETY: the name is a C string, of a library that is sound to load.
    let handle = unsafe { libc::dlopen(c_name.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) };
    assert!(!handle.is_null(), "cannot open {name}");
}

/// Whether this runs under qemu-user, which is slow and hides system calls, limits and memory use.
pub fn is_emulated() -> bool {
    std::env::var_os("JIT_MM_EMULATED").is_some()
}

pub fn skipped_under_emulation(what: &str) -> bool {
    if is_emulated() {
        let _ = writeln!(std::io::stderr(), "skipped under emulation: {what}");
    }
    is_emulated()
}
