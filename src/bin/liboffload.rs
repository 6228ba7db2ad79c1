//! LLVM's liboffload API: build.rs makes the linker turn this into a shared object.

#![no_main]

extern "C" fn choose_runtime() {
    offload_liboffload::configure(offload_kit::default_runtime);
}

// SAFETY: the loader calls each function in this section once, before the library's users start.
#[unsafe(link_section = ".init_array")]
#[used]
static CONSTRUCTOR: extern "C" fn() = choose_runtime;
