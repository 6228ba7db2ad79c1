//! Keeps LLVM from harming the process that it runs in.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::io::Write;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, Once, PoisonError, RwLock, RwLockWriteGuard};
use std::time::Duration;
use std::{io, ptr};

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use lto_import::cache::Key;
use offload_runtime::{Error, ErrorKind, Result};

use super::destructors;

/// LLVM recurses deeply, and the caller may be a worker with a small stack.
const STACK_BYTES: usize = 64 << 20;
/// The other thread may be waiting for the loader's lock, which this one holds in a constructor.
const PATIENCE: Duration = Duration::from_secs(30);

/// Compiles hold it shared. `fork` and `exit` hold it alone, so that they meet none under way.
static GATE: RwLock<()> = RwLock::new(());
static HAS_SHUT_DOWN: AtomicBool = AtomicBool::new(false);

/// Locked only within the gate.
static COMPILES: Mutex<Compiles> = Mutex::new(Compiles { under_way: Vec::new(), last: None });
static COMPILE_ENDED: Condvar = Condvar::new();

struct Compiles {
    under_way: Vec<Key>,
    /// For the threads that waited, and for the other devices of one kind.
    last: Option<(Key, Vec<u8>)>,
}

thread_local! {
    // Neither has a destructor, so touching them never calls the dynamic loader.
    static ESCAPE: Cell<*const Yielder<(), String>> = const { Cell::new(ptr::null()) };
    static FORKING: Cell<Option<ManuallyDrop<RwLockWriteGuard<'static, ()>>>> =
        const { Cell::new(None) };
}

pub fn watch_fork() {
    extern "C" fn before_fork() {
        FORKING.set(Some(ManuallyDrop::new(GATE.write().unwrap_or_else(PoisonError::into_inner))));
    }
    extern "C" fn after_fork() {
        drop(FORKING.take().map(ManuallyDrop::into_inner));
    }
    static FORK: Once = Once::new();
    // SAFETY: the C library forgets these handlers if the code that registered them is unloaded.
    FORK.call_once(|| unsafe {
        libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(after_fork));
    });
}

/// For a libLLVM whose destructors are registered. `exit` then reaches us before them.
pub fn watch_exit() {
    extern "C" fn at_exit() {
        // LLVM itself may call `exit`, from within the gate.
        let _gate = ESCAPE.get().is_null().then(|| GATE.write());
        HAS_SHUT_DOWN.store(true, Ordering::Relaxed);
    }
    // SAFETY: the C library runs the handler if the code that registered it is unloaded.
    unsafe { libc::atexit(at_exit) };
}

pub fn on_large_stack<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let stack = DefaultStack::new(8 << 20).map_err(|error| {
        Error::new(ErrorKind::OutOfMemory, format!("cannot make a stack: {error}"))
    })?;
    corosensei::on_stack(stack, work)
}

/// Runs `work` while no `fork` or `exit` does.
pub fn within_gate<T>(work: impl FnOnce() -> T) -> T {
    let _gate = GATE.read();
    work()
}

/// Runs `compile` within the gate, unless another thread is doing the same, or just has.
pub fn once_for_all_threads(
    key: Key,
    compile: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let lock = || COMPILES.lock().unwrap_or_else(PoisonError::into_inner);
    within_gate(|| {
        let is_under_way = |compiles: &mut Compiles| compiles.under_way.contains(&key);
        let waited = COMPILE_ENDED.wait_timeout_while(lock(), PATIENCE, is_under_way);
        let (mut compiles, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if let Some((_, code)) = compiles.last.as_ref().filter(|last| last.0 == key) {
            return Ok(code.clone());
        }
        compiles.under_way.push(key);
        drop(compiles);
        let code = compile();
        let mut compiles = lock();
        compiles.under_way.retain(|other| *other != key);
        compiles.last = code.as_ref().ok().map(|code| (key, code.clone()));
        COMPILE_ENDED.notify_all();
        code
    })
}

/// Runs `work` on a stack of its own. After a fatal error, on which LLVM would end the process,
/// that stack is left behind with all that it owns. It is not a thread, because a thread could
/// wait for the loader's lock.
///
/// # Safety
/// Nothing depends on the destructors of `work`'s variables.
pub unsafe fn on_own_stack<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    if HAS_SHUT_DOWN.load(Ordering::Relaxed) {
        return Err("the process is ending, and LLVM has shut down".to_owned());
    }
    let stack = DefaultStack::new(STACK_BYTES).map_err(|e| format!("cannot make a stack: {e}"))?;
    let body = |yielder: &Yielder<(), String>, ()| {
        ESCAPE.set(yielder);
        work()
    };
    // SAFETY: the coroutine does not outlive this call, and so nothing that it borrows.
    let mut coroutine = unsafe { Coroutine::with_stack_unchecked(stack, body) };
    let outcome = destructors::dropping(|| coroutine.resume(()));
    ESCAPE.set(ptr::null());
    match outcome {
        CoroutineResult::Return(result) => result,
        CoroutineResult::Yield(message) => {
            // Its memory stays, since LLVM's own lists may still point into it.
            std::mem::forget(coroutine);
            Err(message)
        }
    }
}

/// # Safety
/// `message` is a C string.
pub unsafe extern "C" fn on_fatal_error(message: *const c_char) {
    // SAFETY: LLVM passes a C string.
    let message = unsafe { CStr::from_ptr(message) }.to_string_lossy().into_owned();
    // SAFETY: it is set only while this thread runs on that coroutine.
    match unsafe { ESCAPE.get().as_ref() } {
        Some(yielder) => yielder.suspend(message),
        // The process uses this LLVM too. When we return, LLVM ends it as usual.
        None => drop(writeln!(io::stderr(), "LLVM ERROR: {message}")),
    }
}
