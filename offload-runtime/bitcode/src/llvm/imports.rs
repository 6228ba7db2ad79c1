//! Changing the function that a loaded library gets for a name.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicUsize, Ordering};

use object::{LittleEndian as LE, elf};

struct Search<'a> {
    file: (u64, u64),
    symbol: &'a CStr,
    function: usize,
    was_done: bool,
}

/// Returns whether the library had that function already.
///
/// # Safety
/// The library is relocated and stays loaded, and the function can stand in for the symbol.
pub unsafe fn redirect(library: &CStr, symbol: &CStr, function: usize) -> bool {
    unsafe extern "C" fn visit(
        library: *mut libc::dl_phdr_info,
        _: usize,
        search: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and `redirect` its own search.
        unsafe {
            let (library, search) = (&*library, &mut *search.cast::<Search<'_>>());
            let is_it = identity(CStr::from_ptr(library.dlpi_name)) == Some(search.file);
            search.was_done = is_it && redirect_in(library, search);
            is_it.into()
        }
    }
    let Some(file) = identity(library) else { return false };
    let mut search = Search { file, symbol, function, was_done: false };
    // SAFETY: `visit` expects a search.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.was_done
}

fn identity(path: &CStr) -> Option<(u64, u64)> {
    std::fs::metadata(OsStr::from_bytes(path.to_bytes())).ok().map(|it| (it.dev(), it.ino()))
}

/// # Safety
/// As for [`redirect`].
unsafe fn redirect_in(library: &libc::dl_phdr_info, search: &Search<'_>) -> bool {
    let base = library.dlpi_addr as usize;
    // SAFETY: all is read where the loader has it. glibc turns the tables' offsets into addresses.
    unsafe {
        let headers = std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into());
        let segment = |kind| {
            let header = headers.iter().find(|header| header.p_type == kind)?;
            Some(base + header.p_vaddr as usize..base + (header.p_vaddr + header.p_memsz) as usize)
        };
        let Some(dynamic) = segment(libc::PT_DYNAMIC) else { return false };
        let tags =
            std::slice::from_raw_parts(dynamic.start as *const [usize; 2], dynamic.len() / 16);
        let value = |tag: elf::DynamicTag| {
            tags.iter().find(|it| it[0] == tag.0 as usize).map_or(0, |it| it[1])
        };
        let table = |start, size| match value(start) {
            address if address <= base => &[][..],
            address => {
                std::slice::from_raw_parts(address as *const elf::Rela64<LE>, value(size) / 24)
            }
        };
        let (symbols, names) =
            (value(elf::DT_SYMTAB) as *const elf::Sym64<LE>, value(elf::DT_STRTAB));
        let is_wanted = |it: &&elf::Rela64<LE>| {
            let name = (*symbols.add(it.r_sym(LE, false) as usize)).st_name.get(LE);
            CStr::from_ptr((names + name as usize) as _) == search.symbol
        };
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let read_only =
            segment(libc::PT_GNU_RELRO).map_or(0..0, |it| it.start..it.end / page * page);
        let data = table(elf::DT_RELA, elf::DT_RELASZ).iter().skip(value(elf::DT_RELACOUNT));
        let mut was_done = false;
        for relocation in
            table(elf::DT_JMPREL, elf::DT_PLTRELSZ).iter().chain(data).filter(is_wanted)
        {
            let slot = base + relocation.r_offset.get(LE) as usize;
            let word = AtomicUsize::from_ptr(slot as _);
            let protect = |access| {
                !read_only.contains(&slot)
                    || libc::mprotect((slot / page * page) as _, page, access) == 0
            };
            was_done = word.load(Ordering::Relaxed) == search.function;
            if !was_done && protect(libc::PROT_READ | libc::PROT_WRITE) {
                word.store(search.function, Ordering::Relaxed);
                protect(libc::PROT_READ);
            }
        }
        was_done
    }
}
