//! Registration, which runs in a library's constructor.

use offload_runtime::openmp::{Registration, Requirements};

use crate::exit::{self, Departure};
use crate::module::Module;
use crate::process::openmp;
use crate::report::fatal;
use crate::{driver, libomp, watch};

#[repr(C)]
struct Bytes {
    start: *const u8,
    end: *const u8,
}

#[repr(C)]
struct DeviceImage {
    image: Bytes,
    entries: Bytes,
}

#[repr(C)]
struct Descriptor {
    image_count: i32,
    images: *const DeviceImage,
    entries: Bytes,
}

impl Bytes {
    unsafe fn get(&self) -> &'static [u8] {
        match (self.end as usize).checked_sub(self.start as usize) {
            Some(length) if !self.start.is_null() => unsafe {
                std::slice::from_raw_parts(self.start, length)
            },
            _ => &[],
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_register_lib(descriptor: *const Descriptor) {
    let key = descriptor as usize;
    let Some(descriptor) = (unsafe { descriptor.as_ref() }) else { return };
    let generated = || Module::generated(format!("the code registered at {key:#x}"));
    let module = Module::holding(key).unwrap_or_else(generated);
    let images: Vec<_> = (0..descriptor.image_count.max(0) as usize)
        .map(|index| unsafe { (*descriptor.images.add(index)).image.get() })
        .map(|image| unsafe { module.container_of(image) }.unwrap_or(image))
        .collect();
    driver::start_for(openmp(), images.iter().copied());
    let (name, memory) = (module.name.clone(), module.memory());
    let result = unsafe {
        openmp().register(Registration {
            key,
            name,
            memory,
            images,
            entries: descriptor.entries.get(),
        })
    };
    result.unwrap_or_else(|error| fatal(None, error));
    // libomp calls the dynamic loader while it starts. Left to a thread's first construct, that
    // could deadlock with a constructor that offloads.
    libomp::default_device();
    watch::connect_tool(openmp());
    exit::add_library(key, module.is_program);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_unregister_lib(descriptor: *const Descriptor) {
    let key = descriptor as usize;
    match exit::remove_library(key) {
        Departure::Closed => return unsafe { openmp().unregister(key) },
        Departure::Exiting => openmp().retire(key),
        Departure::Stays => {}
    }
    if exit::have_all_left() {
        offload_plugin_cuda::note_end_of_program();
    }
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_register_requires(flags: u64) {
    openmp()
        .require(Requirements::from_bits_retain(flags))
        .unwrap_or_else(|error| fatal(None, error));
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_init() {
    openmp();
}

/// The runtime lasts as long as the process.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_deinit() {}

#[unsafe(no_mangle)]
extern "C" fn __tgt_init_all_rtls() {
    openmp().start_all_plugins();
}
