//! An entry that outlives the buffer it was read from.

use alloc::vec::Vec;
use core::fmt;

use super::layout::Layout;
use super::{Entry, NewEntry, OffloadBinary};

/// A deep copy of one [`Entry`]: a valid binary of the same version that holds that entry alone.
#[derive(Clone, PartialEq, Eq)]
pub struct OwnedEntry {
    binary: Vec<u8>,
}

impl Entry<'_> {
    /// Copies this entry's strings and image, and nothing of its neighbours.
    pub fn to_owned_entry(&self) -> OwnedEntry {
        let entries = [(NewEntry::from(*self), self.image().len() as u64)];
        let layout = Layout::new(self.version, &entries)
            .expect("part of a valid binary is within the limits");
        OwnedEntry { binary: layout.with_images(&[self.image()]) }
    }
}

impl OwnedEntry {
    /// A view of the entry.
    pub fn entry(&self) -> Entry<'_> {
        let binary = OffloadBinary::parse(&self.binary).ok();
        binary.and_then(|binary| binary.entry(0)).expect("the writer makes valid binaries")
    }

    /// The single-entry binary.
    pub fn as_bytes(&self) -> &[u8] {
        &self.binary
    }

    /// The single-entry binary, without a copy.
    pub fn into_bytes(self) -> Vec<u8> {
        self.binary
    }
}

impl fmt::Debug for OwnedEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OwnedEntry").field(&self.entry()).finish()
    }
}
