//! Run with `-malloc_limit_mb=9000`: the stated size is reserved, though not touched.
#![no_main]

use offload_format::bundle::CompressedBundle;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(bundle) = CompressedBundle::parse(data) else {
        return;
    };
    assert!(data.starts_with(bundle.as_bytes()));
    if let Ok(bytes) = bundle.decompress() {
        assert_eq!(bytes.len() as u64, bundle.decompressed_size());
    }
});
