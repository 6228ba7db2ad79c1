//! `offload run --perf-map`: the file from which `perf` learns the names of code that has no file.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectKind, ObjectSymbol, SymbolKind};
use offload_runtime::DeviceKind;
use offload_runtime::openmp::observer::{Context, Event};

use crate::module::Module;
use crate::text::{printable, warn};

pub struct PerfMap;

impl PerfMap {
    pub fn observe(&self, context: &Context<'_>, event: &Event<'_>) {
        if let Event::ImageLoaded { image, kernel: Some((name, address)), .. } = *event
            && context.device.info().kind == DeviceKind::Cpu
        {
            // perf looks nowhere else.
            let path = format!("/tmp/perf-{}.map", std::process::id());
            if let Err(error) = add(&path, image, name.to_bytes(), address) {
                warn(&format_args!("--perf-map: cannot write {path}: {error}"));
            }
        }
    }
}

fn add(path: &str, image: &[u8], kernel: &[u8], address: usize) -> io::Result<()> {
    let elf = ElfFile64::<Endianness>::parse(image).map_err(io::Error::other)?;
    let symbols =
        || if elf.symbol_table().is_some() { elf.symbols() } else { elf.dynamic_symbols() };
    let Some(anchor) = symbols().find(|it| it.name_bytes() == Ok(kernel)) else { return Ok(()) };
    let is_placed = |it: &object::read::elf::ElfSymbol64<'_, '_>| {
        it.is_definition()
            && it.kind() == SymbolKind::Text
            && (elf.kind() != ObjectKind::Relocatable || it.section() == anchor.section())
    };
    let mut lines = String::new();
    for symbol in symbols().filter(is_placed) {
        let start = (address as u64).wrapping_add(symbol.address()).wrapping_sub(anchor.address());
        let name = printable(&String::from_utf8_lossy(symbol.name_bytes().unwrap_or_default()));
        lines += &format!("{start:x} {:x} {name}\n", symbol.size());
    }
    let mut file = File::options()
        .create(true)
        .append(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)?;
    // SAFETY: geteuid has no preconditions.
    if file.metadata()?.uid() != unsafe { libc::geteuid() } {
        return Err(io::Error::other("it is another user's"));
    }
    file.write_all(lines.as_bytes())?;
    // SAFETY: the image has only just been loaded, and no kernel of it runs yet.
    Module::holding(address)
        .into_iter()
        .flat_map(|it| it.code)
        .try_for_each(|code| unsafe { make_anonymous(code) })
}

/// perf reads the map only for memory that belongs to no file.
///
/// # Safety
/// The range is a segment of code, which no thread is running.
unsafe fn make_anonymous(code: Range<usize>) -> io::Result<()> {
    // SAFETY: its whole pages are readable, and are replaced by a copy of themselves.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let start = code.start / page * page;
        let copy =
            std::slice::from_raw_parts(start as *const u8, code.end.next_multiple_of(page) - start)
                .to_vec();
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        if libc::mmap(start as _, copy.len(), libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
            == libc::MAP_FAILED
        {
            return Err(io::Error::last_os_error());
        }
        (start as *mut u8).copy_from_nonoverlapping(copy.as_ptr(), copy.len());
        match libc::mprotect(start as _, copy.len(), libc::PROT_READ | libc::PROT_EXEC) {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
