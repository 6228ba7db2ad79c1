//! What each call does. The kernel is trusted as all device code is, so a function or a `FILE` that
//! it names is one of this process.

use std::ffi::{c_int, c_void};
use std::io::Write;

use libc::FILE;

use super::heap::Heap;
use super::port::{Broken, Port, Step};
use super::printf::Format;

const OPENMP: u32 = b'o' as u32;
const LIBC: u32 = b'c' as u32;

unsafe extern "C" {
    static stdin: *mut FILE;
    static stdout: *mut FILE;
    static stderr: *mut FILE;
    fn quick_exit(status: c_int) -> !;
}

/// The low bits of a stream's number name a standard one.
#[derive(Clone, Copy)]
struct Stream(u64);

const STDOUT: Stream = Stream(2);
const STDERR: Stream = Stream(3);

impl Stream {
    fn file(self) -> *mut FILE {
        // SAFETY: the C library sets these before any of this runs.
        unsafe { [self.0 as *mut FILE, stdin, stdout, stderr][self.0 as usize % 4] }
    }

    fn write(self, bytes: &[u8]) -> u64 {
        if self.0 == 0 {
            return 0;
        }
        // SAFETY: the bytes are valid, and so is a stream that a kernel names.
        unsafe { libc::fwrite(bytes.as_ptr().cast(), 1, bytes.len(), self.file()) as u64 }
    }
}

fn flush_all() {
    // SAFETY: it has no preconditions.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// A call that cannot be served ends the process, since its kernel would wait for ever.
pub fn answer(mut port: Port<'_>, heap: &Heap) {
    let opcode = port.opcode();
    match serve(&mut port, heap, opcode) {
        Ok(()) | Err(Broken::Abandoned) => port.close(),
        Err(Broken::Refused(cause)) => {
            flush_all();
            let line = format!(
                "offload: error: cannot serve a kernel's RPC call {opcode:#010x}: {cause}\n"
            );
            let _ = std::io::stderr().write_all(line.as_bytes());
            std::process::abort();
        }
    }
}

fn serve(port: &mut Port<'_>, heap: &Heap, opcode: u32) -> Step<()> {
    let first = |value| [value, 0];
    match (opcode >> 24, opcode & 0xFF_FFFF) {
        (OPENMP, 0) | (LIBC, 12) => call_host(port),
        (LIBC, 0) => port.receive().map(drop),
        (LIBC, call @ (1 | 13)) => {
            port.receive().and_then(|_| port.send([]))?;
            let status = port.receive_words()?.first().map_or(0, |&status| status as c_int);
            flush_all();
            // Exit handlers could offload, and wait for the kernel that is calling.
            // SAFETY: it has no preconditions.
            if call == 1 { unsafe { quick_exit(status) } } else { std::process::abort() }
        }
        (LIBC, 2) => write(port, Some(STDOUT), b""),
        (LIBC, 3) => write(port, Some(STDERR), b""),
        (LIBC, 4) => write(port, None, b""),
        (LIBC, 5) => write(port, Some(STDOUT), b"\n"),
        (LIBC, 10) => {
            let sizes = port.receive_words()?;
            port.send(sizes.into_iter().map(|bytes| first(heap.allocate(bytes as usize))))
        }
        (LIBC, 11) => port.receive_words()?.into_iter().try_for_each(|address| heap.free(address)),
        (LIBC, 19) => {
            // SAFETY: a stream that a kernel names is valid, and null stands for all.
            let flush = |stream| unsafe { libc::fflush(Stream(stream).file()) } as u64;
            let streams = port.receive_words()?;
            port.send(streams.into_iter().map(flush).map(first))
        }
        (LIBC, call @ 21..=26) => {
            print(port, [Some(STDOUT), Some(STDERR), None][call as usize % 3], call >= 24)
        }
        (LIBC, 6..=9 | 14..=18 | 20 | 27..=29) => Err(Broken::Refused(
            "reading and opening files, and running commands, are not supported in kernels".into(),
        )),
        _ => Err(Broken::Refused("the opcode is unknown".into())),
    }
}

fn call_host(port: &mut Port<'_>) -> Step<()> {
    let (arguments, mut results) = (port.receive_bytes()?, Vec::new());
    for (bytes, address) in arguments.iter().zip(port.receive_words()?) {
        // SAFETY: the kernel passes the address of such a function, or null.
        let function: Option<unsafe extern "C" fn(*mut c_void) -> u64> =
            unsafe { std::mem::transmute(address as usize) };
        let function =
            function.ok_or_else(|| Broken::Refused("its host function is null".into()))?;
        // Aligned as `malloc` would.
        let mut data = vec![0u128; bytes.len().div_ceil(16).max(1)];
        // SAFETY: `data` has room for the bytes, which are what the function expects.
        results.push(unsafe {
            data.as_mut_ptr().cast::<u8>().copy_from(bytes.as_ptr(), bytes.len());
            [function(data.as_mut_ptr().cast()), 0]
        });
    }
    port.send(results)
}

/// Each lane's stream: a fixed one, or the one that it sends.
fn streams(port: &mut Port<'_>, fixed: Option<Stream>) -> Step<Vec<Stream>> {
    match fixed {
        Some(stream) => Ok(vec![stream; super::port::LANES]),
        None => Ok(port.receive_words()?.into_iter().map(Stream).collect()),
    }
}

fn write(port: &mut Port<'_>, stream: Option<Stream>, end: &[u8]) -> Step<()> {
    let (streams, texts) = (streams(port, stream)?, port.receive_bytes()?);
    port.send(
        texts.iter().zip(streams).map(|(text, stream)| [stream.write(&[text, end].concat()), 0]),
    )
}

fn print(port: &mut Port<'_>, stream: Option<Stream>, is_packed: bool) -> Step<()> {
    let (streams, texts) = (streams(port, stream)?, port.receive_bytes()?);
    let formats: Vec<_> = texts.iter().map(|text| Format::parse(text, is_packed)).collect();
    port.send(formats.iter().map(|format| [format.argument_bytes() as u64, 0]))?;
    let arguments = port.receive_bytes()?;

    // Strings lie on the device. In each round, every lane sends one of its own, or nothing.
    let addresses: Vec<_> =
        formats.iter().zip(&arguments).map(|(it, bytes)| it.strings(bytes)).collect();
    let mut strings = vec![Vec::new(); formats.len()];
    for round in 0..addresses.iter().map(Vec::len).max().unwrap_or(0) {
        port.send(addresses.iter().map(|own| [0, own.get(round).copied().unwrap_or(0)]))?;
        strings.iter_mut().zip(port.receive_bytes()?).for_each(|(own, string)| own.push(string));
    }
    let lanes = formats.iter().zip(&arguments).zip(strings).zip(streams);
    port.send(lanes.map(|(((format, arguments), strings), stream)| {
        let text = format.apply(arguments, strings);
        let is_written = |text: &Vec<u8>| stream.write(text) == text.len() as u64;
        [text.filter(is_written).map_or(u64::MAX, |text| text.len() as u64), 0]
    }))
}
