//! The symbols that a module offers.

#![forbid(unsafe_code)]

use std::ops::Range;

use super::tls::TlsIndex;

#[derive(Clone, Copy)]
pub enum Export {
    Address(usize),
    ThreadLocal(TlsIndex),
}

pub struct Entry {
    name: Range<usize>,
    pub export: Export,
    pub size: usize,
}

/// Symbols sorted by name, in two allocations however many there are.
pub struct Exports {
    names: Box<[u8]>,
    entries: Box<[Entry]>,
}

impl Exports {
    pub fn new<'a>(symbols: impl Iterator<Item = (&'a [u8], Export, usize)>) -> Self {
        let mut names = Vec::new();
        let entries = symbols.map(|(name, export, size)| {
            names.extend_from_slice(name);
            let name = names.len() - name.len()..names.len();
            Entry { name, export, size }
        });
        let mut entries: Box<[_]> = entries.collect();
        entries.sort_unstable_by_key(|entry| &names[entry.name.clone()]);
        let names = names.into();
        Self { names, entries }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn find(&self, name: &[u8]) -> Option<&Entry> {
        let index =
            self.entries.binary_search_by_key(&name, |entry| &self.names[entry.name.clone()]);
        Some(&self.entries[index.ok()?])
    }
}
