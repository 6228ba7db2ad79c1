//! The loaded file that an address lies in.
//!
//! The `unsafe` blocks read what `dl_iterate_phdr` passes to its callback, during the call.

use std::ffi::{CStr, c_void};
use std::ops::Range;

pub struct Module {
    pub name: String,
    pub memory: Range<usize>,
    pub is_program: bool,
}

impl Module {
    pub fn holding(address: usize) -> Option<Self> {
        unsafe extern "C" fn visit(
            module: *mut libc::dl_phdr_info,
            _: usize,
            search: *mut c_void,
        ) -> i32 {
            let (module, (address, found)) =
                unsafe { (&*module, &mut *search.cast::<(usize, Option<Module>)>()) };
            let headers =
                unsafe { std::slice::from_raw_parts(module.dlpi_phdr, module.dlpi_phnum.into()) };
            let segments =
                headers.iter().filter(|header| header.p_type == libc::PT_LOAD).map(|header| {
                    let start = module.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
                    start..start + header.p_memsz as usize
                });
            let memory = segments.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
            *found = memory.filter(|memory| memory.contains(address)).map(|memory| {
                let name = unsafe { CStr::from_ptr(module.dlpi_name) }.to_string_lossy();
                let is_program = name.is_empty();
                Module {
                    name: if is_program { program_name() } else { name.into() },
                    memory,
                    is_program,
                }
            });
            found.is_some().into()
        }
        let mut search = (address, None);
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }
}

fn program_name() -> String {
    std::env::args_os().next().map_or("the program".into(), |name| name.to_string_lossy().into())
}
