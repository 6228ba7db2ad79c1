//! Links any bytes, alone and with a second copy. Seed the corpus with small objects.

#![no_main]

#[path = "../../tests/support/fenced.rs"]
mod fenced;

use jit_mm::{Loader, Object};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    static ANYTHING: u64 = 0;
    let loader = Loader::builder()
        .memory_manager(fenced::Fenced)
        .resolver(|name| (name.len() % 8 != 0).then_some((&raw const ANYTHING).cast()))
        .require("main")
        .perf_map(true)
        .debugger(true)
        .build();
    let object = Object::new("input.o", bytes);
    let _ = loader.check(&[object]);
    let _ = loader.check(&[object, object]);
});
