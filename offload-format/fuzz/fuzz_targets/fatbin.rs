//! Run with `-malloc_limit_mb=9000`: the stated size is reserved, though not touched.
#![no_main]

use offload_format::fatbin::Fatbin;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(fatbin) = Fatbin::parse(data) else {
        return;
    };
    assert!(data.starts_with(fatbin.as_bytes()));
    for member in fatbin.members().flatten() {
        assert!(member.arch().starts_with("sm_"));
        let code = member.decompress();
        assert!(member.image().is_none_or(|image| code.is_ok_and(|code| *code == *image)));
    }
});
