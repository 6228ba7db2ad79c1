//! The symbols that a module offers.

#![forbid(unsafe_code)]

use std::ops::Range;

use super::tls::TlsIndex;

#[derive(Clone, Copy)]
pub enum Export {
    Address(usize),
    ThreadLocal(TlsIndex),
}

/// What a definition asks of the other modules of a session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    /// To be the only one.
    Sole,
    /// Nothing: it is a copy of constant contents, which may exist many times.
    Copy,
    /// Nothing: it has yielded to an earlier definition, and stands for that.
    Borrowed,
    /// To be the new body of a replaceable function.
    Body,
}

#[derive(Clone, Copy)]
pub struct Definition {
    pub export: Export,
    pub size: usize,
    pub claim: Claim,
}

struct Entry {
    name: Range<usize>,
    definition: Definition,
}

/// Symbols sorted by name, in two allocations however many there are.
pub struct Exports {
    names: Box<[u8]>,
    entries: Box<[Entry]>,
}

impl Exports {
    pub fn new<'a>(symbols: impl Iterator<Item = (&'a [u8], Definition)>) -> Self {
        let mut names = Vec::new();
        let entries = symbols.map(|(name, definition)| {
            names.extend_from_slice(name);
            let name = names.len() - name.len()..names.len();
            Entry { name, definition }
        });
        let mut entries: Box<[_]> = entries.collect();
        entries.sort_unstable_by_key(|entry| &names[entry.name.clone()]);
        let names = names.into();
        Self { names, entries }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn find(&self, name: &[u8]) -> Option<Definition> {
        let index =
            self.entries.binary_search_by_key(&name, |entry| &self.names[entry.name.clone()]);
        Some(self.entries[index.ok()?].definition)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Definition)> {
        self.entries.iter().map(|entry| (&self.names[entry.name.clone()], entry.definition))
    }
}
