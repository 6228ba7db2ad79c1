//! Modules and indexes together. An input is an index, `main.o` and `lib.o`, joined by the line
//! `====`; any of them may be missing. To make a seed from a thin link of the two modules:
//!
//!     (cat main.o.thinlto.bc; echo ====; cat main.o; echo ====; cat lib.o) > corpus/import/seed

#![no_main]

use std::io;

use libfuzzer_sys::fuzz_target;
use lto_import::{Importer, Index, OpenModule, Source, section_globals};

const SEPARATOR: &[u8] = b"====\n";

struct Files<'a> {
    main: &'a [u8],
    other: &'a [u8],
}

impl Source for Files<'_> {
    fn open(&mut self, name: &str) -> io::Result<OpenModule<'_>> {
        Ok(OpenModule::new(if name == "main.o" {
            self.main
        } else {
            self.other
        }))
    }
}

fn split(bytes: &[u8]) -> (&[u8], &[u8]) {
    match bytes
        .windows(SEPARATOR.len())
        .position(|window| window == SEPARATOR)
    {
        Some(at) => (&bytes[..at], &bytes[at + SEPARATOR.len()..]),
        None => (bytes, bytes),
    }
}

fuzz_target!(|input: &[u8]| {
    let (index, modules) = split(input);
    let (main, other) = split(modules);
    let mut files = Files { main, other };
    // A module's hash would stop nearly every mutation at the door.
    let importer = Importer::new().verify_hashes(false);
    if let Ok(index) = Index::parse("index", index) {
        let _ = index.plan("main.o");
        let _ = importer.import("main.o", &index, &mut files);
    }
    let _ = importer.link_needed("main.o", &["lib.o"], &mut files);
    let _ = section_globals("main.o", main, ".llvm.offloading");
});
