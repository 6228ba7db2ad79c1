#![no_main]

use offload_format::table::EntryTable;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(table) = EntryTable::parse(data) {
        let entries: Vec<_> = table.entries().collect();
        assert_eq!(entries.len() * table.layout().entry_size(), data.len());
    }
});
