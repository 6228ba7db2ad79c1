//! Bounds on what an input may ask for. Past one, reading fails with [`ErrorKind::Limit`].
//! A later version may raise them.
//!
//! [`ErrorKind::Limit`]: crate::ErrorKind::Limit

/// Entries in one OffloadBinary or one bundle.
pub const MAX_ENTRIES: u64 = 1 << 20;

/// Bytes of keys and values in one OffloadBinary, counting a shared string at each use.
pub const MAX_STRING_BYTES: u64 = 1 << 30;

/// How many times the same count may exceed the size of the OffloadBinary.
pub const MAX_STRING_EXPANSION: u64 = 256;

/// Images in one input, archive members included.
pub const MAX_IMAGES: u64 = 1 << 22;

/// Archives inside archives, and containers inside images. A thin archive can only be the outermost one.
pub const MAX_NESTING: u32 = 8;

/// Bytes in the name of an archive member.
pub const MAX_NAME_BYTES: u64 = 4096;

/// Bytes that one compressed bundle, or member of a fat binary, expands to.
pub const MAX_DECOMPRESSED_BYTES: u64 = 8 << 30;

/// Bytes that all of those in one input expand to.
pub const MAX_TOTAL_DECOMPRESSED_BYTES: u64 = 128 << 30;

pub(crate) fn string_budget(binary_size: u64) -> u64 {
    MAX_STRING_BYTES.min(binary_size.saturating_mul(MAX_STRING_EXPANSION))
}
