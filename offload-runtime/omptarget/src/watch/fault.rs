//! Turning a fault in a guard page into a report.

use std::ffi::c_void;
use std::sync::OnceLock;

use super::{WATCHERS, finish_before_abort};

static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

pub fn install_handler() {
    // SAFETY: zero is a valid `sigaction`, and the handler has the type that SA_SIGINFO asks for.
    unsafe {
        let [mut ours, mut previous]: [libc::sigaction; 2] = std::mem::zeroed();
        ours.sa_sigaction = on_fault as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGSEGV, &ours, &mut previous);
        PREVIOUS.get_or_init(|| previous);
    }
}

/// A fault in a guard page comes from a kernel, not from within the allocator or the checker, so
/// the report may allocate and lock.
extern "C" fn on_fault(signal: i32, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes valid information, and the previous handler is called as it asked.
    unsafe {
        if let Some(checker) = WATCHERS.checker.get()
            && checker.report_fault((*info).si_addr() as usize)
        {
            finish_before_abort();
            checker.fail_if_errors();
        }
        match PREVIOUS.get().map(|previous| (previous.sa_sigaction, previous.sa_flags)) {
            None | Some((libc::SIG_DFL | libc::SIG_IGN, _)) => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            Some((handler, flags)) if flags & libc::SA_SIGINFO != 0 => {
                std::mem::transmute::<usize, extern "C" fn(i32, *mut libc::siginfo_t, *mut c_void)>(
                    handler,
                )(signal, info, context);
            }
            Some((handler, _)) => std::mem::transmute::<usize, extern "C" fn(i32)>(handler)(signal),
        }
    }
}
