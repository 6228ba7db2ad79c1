//! The names of entries.

use std::fmt;

/// The name of an entry: a BLAKE3 hash of everything that the entry depends on.
///
/// It prints as 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(blake3::Hash);

impl Key {
    /// Starts a key. `domain` names the kind of entry, so that several kinds can share a cache.
    /// Give it a version, and change that when the fields or the entry change their meaning.
    pub fn builder(domain: &str) -> KeyBuilder {
        KeyBuilder(blake3::Hasher::new()).field(domain)
    }

    #[cfg(feature = "distribute")]
    pub(crate) fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes.into())
    }

    /// A check of a value. It depends on the key, so that a whole entry under the wrong name fails too.
    pub(crate) fn checksum(&self, value: &[u8]) -> [u8; blake3::OUT_LEN] {
        blake3::keyed_hash(self.as_bytes(), value).into()
    }

    /// Takes that check off the end of an entry. `None` if it fails.
    pub(crate) fn checked(&self, mut entry: Vec<u8>) -> Option<Vec<u8>> {
        let (value, stored) = entry.split_last_chunk()?;
        let length = (self.checksum(value) == *stored).then_some(value.len())?;
        entry.truncate(length);
        Some(entry)
    }

    /// The hash, to use as a field of another key.
    pub fn as_bytes(&self) -> &[u8; 32] {
        self.0.as_bytes()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.to_hex())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({self})")
    }
}

/// Collects the fields of a [`Key`]. [`Key::builder`] makes one.
#[derive(Clone, Debug)]
#[must_use]
pub struct KeyBuilder(blake3::Hasher);

impl KeyBuilder {
    /// Adds a field. Its length counts too, so `"ab", "c"` and `"a", "bc"` give different keys.
    pub fn field(mut self, bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        self.0.update(&(bytes.len() as u64).to_le_bytes()).update(bytes);
        self
    }

    /// The key of the fields so far, in their order.
    pub fn finish(&self) -> Key {
        Key(self.0.finalize())
    }
}
