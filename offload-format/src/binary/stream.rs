//! Writes a binary whose images are never in memory.

use std::cmp::Ordering;
use std::format;
use std::io::{self, Read, Write};
use std::vec::{self, Vec};

use super::write::plan;
use super::{NewEntry, Version};

/// Streams one OffloadBinary to `W`, which need not seek. The bytes are those of
/// [`OffloadBinary::build`](crate::OffloadBinary::build).
///
/// The header holds every size, so the entries come first and their images follow in order.
/// From a `File` to a `File`, the kernel does the copying where it can.
///
/// ```
/// use offload_format::{ImageKind, NewEntry, OffloadBinary, OffloadKind, Version, Writer};
///
/// let entry = NewEntry::new(ImageKind::PTX, OffloadKind::CUDA).string("arch", "sm_80");
/// let mut writer = Writer::new(Vec::new(), Version::V1, &[(entry, 4)])?;
/// writer.write_image(&b"code"[..])?;
/// let bytes = writer.finish()?;
/// assert_eq!(OffloadBinary::parse(&bytes)?.entry(0).unwrap().image(), b"code");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "the binary is incomplete until `finish`"]
pub struct Writer<W> {
    out: W,
    sizes: vec::IntoIter<u64>,
    padding: &'static [u8],
    failed: bool,
}

impl<W: Write> Writer<W> {
    /// Starts a binary with these entries, each with the size of its image.
    ///
    /// If the version cannot hold them, nothing is written, and the error is an `InvalidInput`
    /// that wraps this crate's [`Error`](crate::Error).
    pub fn new(mut out: W, version: Version, entries: &[(NewEntry, u64)]) -> io::Result<Self> {
        let layout = plan(version, entries).map_err(misuse)?;
        out.write_all(&layout.head)?;
        let sizes: Vec<u64> = entries.iter().map(|entry| entry.1).collect();
        Ok(Self { out, sizes: sizes.into_iter(), padding: layout.padding, failed: false })
    }

    /// Copies all of `image`, which must have the next entry's size. Call it once for every
    /// entry, with [`io::empty`] for one that has no image.
    pub fn write_image(&mut self, image: impl Read) -> io::Result<()> {
        // One byte more shows an image that is too long, and ends one that is endless.
        let limit = self.sizes.as_slice().first().map_or(0, |size| size + 1);
        self.write_image_with(|out| io::copy(&mut image.take(limit), out))
    }

    /// Like [`Self::write_image`], with `write` to append the image and return how many bytes
    /// it wrote.
    pub fn write_image_with(
        &mut self,
        write: impl FnOnce(&mut W) -> io::Result<u64>,
    ) -> io::Result<()> {
        let size = self.sizes.next().ok_or_else(|| misuse("there are more images than entries"))?;
        let result = write(&mut self.out).and_then(|written| match written.cmp(&size) {
            Ordering::Equal => Ok(()),
            Ordering::Less => {
                Err(misuse(format!("the image ended after {written} of its {size} bytes")))
            }
            Ordering::Greater => Err(misuse(format!("the image is longer than its {size} bytes"))),
        });
        self.failed |= result.is_err();
        result
    }

    /// Ends the binary, flushes the output and returns it. Another binary may follow.
    pub fn finish(mut self) -> io::Result<W> {
        if self.failed || self.sizes.len() > 0 {
            return Err(misuse("not every image was written"));
        }
        self.out.write_all(self.padding)?;
        self.out.flush()?;
        Ok(self.out)
    }
}

fn misuse(cause: impl Into<std::boxed::Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, cause)
}
