//! One view of an image, whichever container it is in.

use crate::bundle::BundleEntry;
use crate::{Entry, ImageKind, OffloadKind, Target, Version};

/// The kind of container that an [`Image`] is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Container {
    /// An OffloadBinary of this version.
    OffloadBinary(Version),
    /// An uncompressed bundle, or an object file with a section for each bundle entry.
    Bundle,
    /// A compressed bundle with this version of the header.
    CompressedBundle(u16),
}

/// An entry of an OffloadBinary or of a bundle, and where it was found.
///
/// The placeholder that a bundle keeps for the host is not an image.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    pub(super) source: &'a str,
    pub(super) container: Container,
    pub(super) origin: Origin<'a>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Origin<'a> {
    Binary(Entry<'a>),
    Bundle(BundleEntry<'a>),
}

impl<'a> Image<'a> {
    /// The name of the file, or `archive(member)`. A member's name is not checked in any way.
    pub fn source(&self) -> &'a str {
        self.source
    }

    /// What holds the image.
    pub fn container(&self) -> Container {
        self.container
    }

    /// The OffloadBinary's entry, if the image is in one.
    pub fn entry(&self) -> Option<Entry<'a>> {
        match self.origin {
            Origin::Binary(entry) => Some(entry),
            Origin::Bundle(_) => None,
        }
    }

    /// The device code. Unless it was compressed, it is a part of the bytes being searched.
    pub fn bytes(&self) -> &'a [u8] {
        match self.origin {
            Origin::Binary(entry) => entry.image(),
            Origin::Bundle(entry) => entry.image(),
        }
    }

    /// The kind that the entry states. A bundle states none, so there the first bytes decide.
    pub fn image_kind(&self) -> ImageKind {
        match self.origin {
            Origin::Binary(entry) => entry.image_kind(),
            Origin::Bundle(entry) => ImageKind::from_magic(entry.image()),
        }
    }

    /// The producer's language, in its [canonical](OffloadKind::canonical) form.
    pub fn offload_kind(&self) -> OffloadKind {
        match self.origin {
            Origin::Binary(entry) => entry.offload_kind().canonical(),
            Origin::Bundle(entry) => entry.offload_kind(),
        }
    }

    /// The triple and the architecture.
    pub fn target(&self) -> Target<'a> {
        match self.origin {
            Origin::Binary(entry) => entry.target(),
            Origin::Bundle(entry) => entry.target(),
        }
    }

    /// Whether this is a metadata entry, which has strings but no code.
    pub fn is_metadata(&self) -> bool {
        self.entry().is_some_and(|entry| entry.is_metadata())
    }

    /// The keys and values. A bundle's entry has `triple`, `arch` and `bundle-id`.
    pub fn strings(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let (stored, derived) = match self.origin {
            Origin::Binary(entry) => (Some(entry.strings()), None),
            Origin::Bundle(entry) => {
                let target = entry.target();
                let pairs = [
                    ("triple", target.triple()),
                    ("arch", target.arch()),
                    ("bundle-id", entry.id()),
                ];
                (None, Some(pairs.map(|(key, value)| (key.as_bytes(), value.as_bytes()))))
            }
        };
        stored.into_iter().flatten().chain(derived.into_iter().flatten())
    }

    /// The value of `key`. Of several, the last counts.
    pub fn string(&self, key: impl AsRef<[u8]>) -> Option<&'a [u8]> {
        let matches = self.strings().filter(|pair| pair.0 == key.as_ref());
        matches.last().map(|pair| pair.1)
    }
}
