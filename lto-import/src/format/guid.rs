//! The hashed names of symbols.

use md5::{Digest, Md5};

/// The number that summaries know a symbol by. That of a local includes its source file.
pub fn guid(name: &[u8], local_to: Option<&[u8]>) -> u64 {
    let mut hasher = Md5::new();
    if let Some(file) = local_to {
        hasher.update(if file.is_empty() { b"<unknown>" } else { file });
        hasher.update(b";");
    }
    // This byte only tells the back end to leave the name as it is.
    hasher.update(name.strip_prefix(b"\x01").unwrap_or(name));
    u64::from_le_bytes(hasher.finalize().as_chunks().0[0])
}
