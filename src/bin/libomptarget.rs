//! The OpenMP library: build.rs makes the linker turn this into a shared object.

#![no_main]

#[global_allocator]
static ALLOCATOR: offload_omptarget::HugeWhenLarge = offload_omptarget::HugeWhenLarge;

extern "C" fn add_compiler() {
    offload_omptarget::configure(offload_kit::with_compiler_from_env);
}

// SAFETY: the loader calls each function in this section once, before the library's users start.
#[unsafe(link_section = ".init_array")]
#[used]
static CONSTRUCTOR: extern "C" fn() = add_compiler;
