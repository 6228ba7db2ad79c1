//! Whatever parses can be made owned and rewritten, and still says the same.
#![no_main]

use offload_format::{Entry, NewEntry, OffloadBinary};

fn assert_same(a: Entry<'_>, b: Entry<'_>) {
    let fields = |e: Entry<'_>| (e.image_kind(), e.offload_kind(), e.flags(), e.is_metadata());
    assert_eq!(fields(a), fields(b));
    assert_eq!((a.target(), a.image()), (b.target(), b.image()));
    assert!(a.strings().eq(b.strings()));
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for binary in OffloadBinary::parse_all(data).flatten() {
        let entries = binary
            .entries()
            .map(|entry| (NewEntry::from(entry), entry.image()));
        let bytes = OffloadBinary::build(binary.version(), entries).unwrap();
        let copy = OffloadBinary::parse(&bytes).unwrap();
        for (index, entry) in binary.entries().enumerate() {
            assert_same(entry, copy.entry(index).unwrap());
            assert_same(entry, entry.to_owned_entry().entry());
        }
    }
});
