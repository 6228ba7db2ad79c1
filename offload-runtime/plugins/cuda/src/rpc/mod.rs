//! A server for LLVM 22's remote procedure calls, by which kernels print, allocate, exit and call
//! functions of the host.
//!
//! LLVM's device runtime defines the client in nearly every image, so only an image whose code
//! refers to it gets a server. That has a thread, which polls only while such kernels run.

mod calls;
mod heap;
mod port;
mod printf;

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use offload_plugin_api::{Direction, Error, ErrorKind, Result};

use self::heap::Heap;
use self::port::Ports;
use crate::context::Current;
use crate::driver::ensure_not_forked;
use crate::image::Code;
use crate::module::Module;

/// LLVM 22's name, and that of LLVM 19, whose protocol differs.
const CLIENTS: [&CStr; 2] = [c"__llvm_rpc_client", c"__llvm_libc_rpc_client"];
/// The thread stays awake for this long after the last kernel, so that a launch need not wake it.
const LINGER: Duration = Duration::from_millis(50);

pub struct Server {
    shared: Arc<Shared>,
    thread: OnceLock<std::io::Result<JoinHandle<()>>>,
}

struct Shared {
    ports: Ports,
    heap: Heap,
    /// Launches whose end nobody has seen.
    launches: AtomicUsize,
    /// The times that the thread has looked at every port.
    passes: AtomicU64,
    is_stopped: AtomicBool,
}

/// Keeps the server polling for a launch.
pub struct Serving(Arc<Shared>);

/// Waits ever longer, so that a burst of calls is quick and a long kernel costs no core.
struct Backoff(Instant);

impl Backoff {
    fn new() -> Self {
        Self(Instant::now())
    }

    fn wait(&self) {
        match self.0.elapsed() {
            idle if idle < Duration::from_micros(200) => thread::yield_now(),
            idle => thread::sleep((idle / 8).min(Duration::from_millis(1))),
        }
    }
}

impl Server {
    /// Tells the image's client where the ports are, if its code uses one.
    pub fn connect(current: &Current<'_>, module: &Module, code: Code<'_>) -> Result<Option<Self>> {
        for name in CLIENTS {
            if !code.may_use(name, &current.context.info.arch)? {
                continue;
            }
            let Some(client) = module.global(current, name)? else { continue };
            if name != CLIENTS[0] || client.bytes != Ports::CLIENT_BYTES {
                let message = format!(
                    "the image calls the host through `{}` of {} bytes, which is not LLVM 22's RPC client",
                    name.to_string_lossy(),
                    client.bytes
                );
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            let ports = Ports::new(&module.context)?;
            let words = ports.client();
            // SAFETY: the client is larger than its first words, and `run` waits for the copy.
            current.run(|stream| unsafe {
                stream.copy(
                    Direction::ToDevice,
                    client.address,
                    words.as_ptr().cast(),
                    size_of_val(&words),
                )
            })?;
            let (heap, (launches, passes, is_stopped)) =
                (Heap::new(&module.context), Default::default());
            let shared = Arc::new(Shared { ports, heap, launches, passes, is_stopped });
            return Ok(Some(Self { shared, thread: OnceLock::new() }));
        }
        Ok(None)
    }

    /// Call it before each launch.
    pub fn serve(&self) -> Result<Serving> {
        let spawn = || {
            let shared = self.shared.clone();
            thread::Builder::new().name("offload RPC".into()).spawn(move || shared.run())
        };
        let thread = self.thread.get_or_init(spawn).as_ref().map_err(|error| {
            Error::new(ErrorKind::Other, format!("cannot start the RPC server's thread: {error}"))
        })?;
        self.shared.launches.fetch_add(1, SeqCst);
        thread.thread().unpark();
        Ok(Serving(self.shared.clone()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, SeqCst);
        match self.thread.take() {
            Some(Ok(thread)) if ensure_not_forked().is_ok() => {
                thread.thread().unpark();
                let _ = thread.join();
            }
            // A forked child does not have the thread.
            thread => std::mem::forget(thread),
        }
    }
}

impl Shared {
    fn run(&self) {
        let (mut idle, mut last_launch) = (Backoff::new(), Instant::now());
        while !self.is_stopped.load(SeqCst) {
            // A kernel that faults leaves its call unfinished.
            let is_wanted = || self.launches.load(SeqCst) != 0 && !self.is_stopped.load(SeqCst);
            for port in self.ports.pending(&is_wanted) {
                calls::answer(port, &self.heap);
                idle = Backoff::new();
            }
            self.passes.fetch_add(1, SeqCst);
            if is_wanted() {
                last_launch = Instant::now();
            }
            if last_launch.elapsed() < LINGER {
                idle.wait();
            } else {
                thread::park();
                (idle, last_launch) = (Backoff::new(), Instant::now());
            }
        }
    }
}

impl Serving {
    /// Call it once the kernel has ended well. It does not wait for an answer to `exit`, `abort` or
    /// `free`, and the program must not go on before those are done.
    pub fn finish(self) {
        let (shared, backoff) = (&self.0, Backoff::new());
        let enough = shared.passes.load(SeqCst) + 2;
        while shared.ports.pending(&|| false).next().is_some()
            && shared.passes.load(SeqCst) < enough
        {
            backoff.wait();
        }
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.0.launches.fetch_sub(1, SeqCst);
    }
}

impl PartialEq for Serving {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
