//! The loaded file that an address lies in.

use std::ffi::{CStr, c_void};
use std::ops::Range;

#[derive(Default)]
pub struct Module {
    pub name: String,
    pub is_program: bool,
    /// What the loader added to the addresses in its file.
    pub bias: usize,
    /// In ascending order.
    pub segments: Vec<Range<usize>>,
    pub code: Vec<Range<usize>>,
}

impl Module {
    pub fn holding(address: usize) -> Option<Self> {
        unsafe extern "C" fn visit(
            module: *mut libc::dl_phdr_info,
            _: usize,
            search: *mut c_void,
        ) -> i32 {
            // SAFETY: the loader passes a valid description, and `holding` its own pair.
            let (module, (address, found)) =
                unsafe { (&*module, &mut *search.cast::<(usize, Option<Module>)>()) };
            // SAFETY: as above.
            let (name, headers) = unsafe {
                (
                    CStr::from_ptr(module.dlpi_name),
                    std::slice::from_raw_parts(module.dlpi_phdr, module.dlpi_phnum.into()),
                )
            };
            let segments = |flags| {
                let is_wanted = move |it: &&libc::Elf64_Phdr| {
                    it.p_type == libc::PT_LOAD && it.p_flags & flags == flags
                };
                headers.iter().filter(is_wanted).map(|header| {
                    let start = module.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
                    start..start + header.p_memsz as usize
                })
            };
            if segments(0).any(|segment| segment.contains(address)) {
                let is_program = name.is_empty();
                let name = if is_program { program_name() } else { name.to_string_lossy().into() };
                *found = Some(Module {
                    name,
                    is_program,
                    bias: module.dlpi_addr as usize,
                    segments: segments(0).collect(),
                    code: segments(libc::PF_X).collect(),
                });
            }
            found.is_some().into()
        }
        let mut search = (address, None);
        // SAFETY: `visit` expects this pair.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }

    pub fn program() -> Option<Self> {
        // SAFETY: getauxval has no preconditions.
        Self::holding(unsafe { libc::getauxval(libc::AT_ENTRY) } as usize)
            .filter(|it| it.is_program)
    }

    /// The program's bytes at an address of its file, if they are in memory.
    pub fn bytes_at(&self, address: usize, bytes: usize) -> Option<&'static [u8]> {
        let start = self.bias.checked_add(address).filter(|_| self.is_program)?;
        let end = start.checked_add(bytes)?;
        let is_loaded = self.segments.iter().any(|it| it.start <= start && end <= it.end);
        // SAFETY: the range lies in a segment of the program, which is never unloaded.
        is_loaded.then(|| unsafe { std::slice::from_raw_parts(start as *const u8, bytes) })
    }

    /// Stands in for the file of code that a JIT has built on the heap.
    pub fn generated(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    /// For the program, not through `/proc/self`, which is empty once the main thread has left.
    pub fn path(&self) -> &str {
        if self.is_program { "/proc/thread-self/exe" } else { &self.name }
    }

    /// The host plugin loads a device image from a descriptor.
    pub fn is_image(&self) -> bool {
        self.name.starts_with("/proc/")
    }

    /// Its variables are there.
    pub fn last_segment(&self) -> Range<usize> {
        self.segments.last().cloned().unwrap_or_default()
    }

    pub fn memory(&self) -> Range<usize> {
        self.segments
            .first()
            .zip(self.segments.last())
            .map_or(0..0, |(first, last)| first.start..last.end)
    }
}

fn program_name() -> String {
    std::env::args_os().next().map_or("the program".into(), |name| name.to_string_lossy().into())
}
