//! OffloadBinary, the container of LLVM's offloading driver.
//!
//! Integers are little-endian, and offsets count from the start of the binary.
//!
//! | Part | Fields |
//! |---|---|
//! | Header | magic, u32 version, u64 total size, u64 offset of entries, u64 entry size (v1) or count (v2) |
//! | Entry | u16 image kind, u16 offload kind, u32 flags, u64 offset and count of string records, u64 offset and size of image |
//! | String record | u64 key offset, u64 value offset, and in v2 u64 value size |

mod layout;
mod owned;
mod read;
#[cfg(feature = "std")]
mod stream;
mod write;

pub use owned::OwnedEntry;
pub use read::{Entry, OffloadBinary};
#[cfg(feature = "std")]
pub use stream::Writer;
pub use write::NewEntry;

const MAGIC: [u8; 4] = [0x10, 0xff, 0x10, 0xad];
const HEADER_SIZE: usize = 32;
const ENTRY_SIZE: usize = 40;

/// A version of the OffloadBinary format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Version {
    /// One entry, whose values hold no NUL. The only version that LLVM 22 and older read.
    #[default]
    V1,
    /// Many entries, metadata-only entries, and values of any bytes. From LLVM 23.
    V2,
}

impl Version {
    /// The version with this number in its header.
    pub fn from_number(number: u32) -> Option<Self> {
        match number {
            1 => Some(Self::V1),
            2 => Some(Self::V2),
            _ => None,
        }
    }

    /// The number in the header.
    pub fn number(self) -> u32 {
        match self {
            Self::V1 => 1,
            Self::V2 => 2,
        }
    }

    fn string_record_size(self) -> usize {
        match self {
            Self::V1 => 16,
            Self::V2 => 24,
        }
    }
}

bitflags::bitflags! {
    /// The flags of an [`Entry`]. Bits that this crate does not know are kept as they are.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct EntryFlags: u32 {
        /// The entry has strings but no image. Version 1 gives this bit no meaning.
        const METADATA = 1;
        const _ = !0;
    }
}

/// A value may hold any bytes, but the two that name the target are handed out as `str`.
fn is_bad_text(key: &[u8], value: &[u8]) -> bool {
    matches!(key, b"triple" | b"arch") && str::from_utf8(value).is_err()
}
