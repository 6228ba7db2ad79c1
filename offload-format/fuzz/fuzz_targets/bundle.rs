//! Whatever parses can be rewritten, and still says the same.
#![no_main]

use offload_format::bundle::Bundle;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(bundle) = Bundle::parse(data) else {
        return;
    };
    for entry in bundle.entries() {
        assert!(entry.id().ends_with(entry.target().arch()));
    }
    let pairs = bundle.entries().map(|entry| (entry.id(), entry.image()));
    let bytes = Bundle::build(pairs.clone(), 8).unwrap();
    let copy = Bundle::parse(&bytes).unwrap();
    assert!(pairs.eq(copy.entries().map(|entry| (entry.id(), entry.image()))));
});
