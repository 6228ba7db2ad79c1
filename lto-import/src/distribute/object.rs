//! What a compile gives, and its form in the cache.

use std::fs;
use std::path::Path;

use super::Error;

/// The length of the messages in 8 bytes, the messages, then the object.
pub struct Compiled(Vec<u8>);

const LENGTH: usize = size_of::<u64>();

impl Compiled {
    pub fn new(messages: &[u8], object: &[u8]) -> Self {
        Self([&(messages.len() as u64).to_le_bytes(), messages, object].concat())
    }

    pub fn from_entry(entry: Vec<u8>) -> Option<Self> {
        let (length, rest) = entry.split_first_chunk()?;
        (u64::from_le_bytes(*length) < rest.len() as u64).then_some(Self(entry))
    }

    pub fn entry(&self) -> &[u8] {
        &self.0
    }

    fn parts(&self) -> (&[u8], &[u8]) {
        let length = u64::from_le_bytes(self.0.as_chunks().0[0]);
        self.0[LENGTH..].split_at(length as usize)
    }

    pub fn messages(&self) -> String {
        String::from_utf8_lossy(self.parts().0).into_owned()
    }

    /// The file appears whole or not at all.
    pub fn write_object(&self, path: &Path) -> Result<(), Error> {
        let partial = path.with_added_extension("partial");
        let result = fs::write(&partial, self.parts().1).and_then(|()| fs::rename(&partial, path));
        result.inspect_err(|_| drop(fs::remove_file(&partial))).map_err(Error::io("write", path))
    }
}
