//! Tells formats apart, walks runs of containers, and keeps a search within its limits.

use super::image::Origin;
use super::{Container, Found, Image};
use crate::bundle::{self, Bundle, BundleEntry};
use crate::reader::{Field, Region};
use crate::{Error, ErrorKind, ImageKind, OffloadBinary, limits};

/// Why a search ended early. Only an error in the input is given the input's name.
pub(super) enum Stop<E> {
    Input(Error),
    Visitor(E),
}

pub(super) type Step<E> = Result<(), Stop<E>>;

impl<E> From<Error> for Stop<E> {
    fn from(error: Error) -> Self {
        Self::Input(error)
    }
}

impl<E> Stop<E> {
    pub fn in_source(self, name: &str) -> Self {
        match self {
            Self::Input(error) => Self::Input(error.in_source(name)),
            visitor => visitor,
        }
    }

    pub fn into_error(self, name: &str) -> E
    where
        E: From<Error>,
    {
        match self.in_source(name) {
            Self::Input(error) => error.into(),
            Self::Visitor(error) => error,
        }
    }
}

pub(super) struct Walk<'v, E> {
    visit: &'v mut dyn FnMut(Found<'_>) -> Result<(), E>,
    images: u64,
    #[cfg(feature = "compression")]
    decompressed: u64,
    #[cfg(feature = "object")]
    pub nesting: u32,
}

fn is_container(bytes: &[u8]) -> bool {
    OffloadBinary::has_magic(bytes)
        || Bundle::has_magic(bytes)
        || bytes.starts_with(bundle::COMPRESSED_MAGIC)
}

impl<'v, E> Walk<'v, E> {
    pub fn new(visit: &'v mut dyn FnMut(Found<'_>) -> Result<(), E>) -> Self {
        Self {
            visit,
            images: 0,
            #[cfg(feature = "compression")]
            decompressed: 0,
            #[cfg(feature = "object")]
            nesting: 0,
        }
    }

    /// Searches a whole input, which must be of a known format.
    pub fn file(&mut self, source: &str, bytes: &[u8]) -> Step<E> {
        if let Some(step) = self.known_format(source, bytes) {
            return step;
        }
        let padded = Region::new(bytes).skip_zeros();
        if is_container(padded.bytes) {
            return self.containers(source, padded);
        }
        let cause = match bytes {
            [] => "the file is empty",
            _ if cfg!(feature = "object") => {
                "not an offload container, an object file, an archive or bitcode"
            }
            _ => "not an offload container or bitcode (other files need the feature `object`)",
        };
        Err(Error::at(0, ErrorKind::UnknownFormat, cause).into())
    }

    /// Searches a file or a member, or returns `None` if its format is unknown.
    pub fn known_format(&mut self, source: &str, bytes: &[u8]) -> Option<Step<E>> {
        if is_container(bytes) {
            return Some(self.containers(source, Region::new(bytes)));
        }
        if ImageKind::from_magic(bytes) == ImageKind::BITCODE {
            return Some((self.visit)(Found::Bitcode { source, bytes }).map_err(Stop::Visitor));
        }
        #[cfg(feature = "object")]
        return self.archive(source, bytes).or_else(|| self.object(source, Region::new(bytes)));
        #[cfg(not(feature = "object"))]
        None
    }

    /// Searches containers that follow one another.
    pub fn containers(&mut self, source: &str, run: Region<'_>) -> Step<E> {
        let mut rest = run.skip_zeros();
        while !rest.bytes.is_empty() {
            let size = if OffloadBinary::has_magic(rest.bytes) {
                self.binary(source, rest)?
            } else if Bundle::has_magic(rest.bytes) {
                self.bundle(source, rest, Container::Bundle)?
            } else if rest.bytes.starts_with(bundle::COMPRESSED_MAGIC) {
                self.compressed_bundle(source, rest)?
            } else {
                let cause = "expected an OffloadBinary, a bundle or zero padding";
                return Err(Error::at(rest.base, ErrorKind::Malformed, cause).into());
            };
            rest = rest.skip(size).skip_zeros();
        }
        Ok(())
    }

    /// Returns the size of the container, as the next two do.
    pub fn binary(&mut self, source: &str, input: Region<'_>) -> Result<usize, Stop<E>> {
        let binary = OffloadBinary::parse_region(input)?;
        self.count_images(binary.entries().len(), input)?;
        let container = Container::OffloadBinary(binary.version());
        for entry in binary.entries() {
            self.image(source, container, Origin::Binary(entry))?;
        }
        Ok(binary.as_bytes().len())
    }

    fn bundle(
        &mut self,
        source: &str,
        input: Region<'_>,
        container: Container,
    ) -> Result<usize, Stop<E>> {
        let bundle = Bundle::parse_region(input)?;
        self.count_images(bundle.entries().len(), input)?;
        for entry in bundle.entries() {
            self.bundle_entry(source, container, entry)?;
        }
        Ok(bundle.as_bytes().len())
    }

    #[cfg(feature = "compression")]
    fn compressed_bundle(&mut self, source: &str, input: Region<'_>) -> Result<usize, Stop<E>> {
        let compressed = bundle::CompressedBundle::parse_region(input)?;
        self.decompressed += compressed.decompressed_size();
        let total = Field { value: self.decompressed, at: input.base };
        total.at_most(limits::MAX_TOTAL_DECOMPRESSED_BYTES, "total decompressed size")?;

        let bytes = compressed.decompress()?;
        let container = Container::CompressedBundle(compressed.version());
        let mut rest = Region::new(&bytes);
        while !rest.bytes.is_empty() {
            let size = self.bundle(source, rest, container).map_err(|stop| {
                stop.in_source(&alloc::format!(
                    "{source}, in the bundle decompressed from byte {}",
                    input.base
                ))
            })?;
            rest = rest.skip(size).skip_zeros();
        }
        Ok(compressed.as_bytes().len())
    }

    #[cfg(not(feature = "compression"))]
    fn compressed_bundle(&mut self, _: &str, input: Region<'_>) -> Result<usize, Stop<E>> {
        let cause = "a compressed bundle needs the feature `compression`";
        Err(Error::at(input.base, ErrorKind::Unsupported, cause).into())
    }

    pub fn bundle_entry(
        &mut self,
        source: &str,
        container: Container,
        entry: BundleEntry<'_>,
    ) -> Step<E> {
        // The host's placeholder is empty, or one NUL where a section cannot be empty.
        if entry.is_host() && matches!(entry.image(), [] | [0]) {
            return Ok(());
        }
        self.image(source, container, Origin::Bundle(entry))
    }

    fn image(&mut self, source: &str, container: Container, origin: Origin<'_>) -> Step<E> {
        (self.visit)(Found::Image(Image { source, container, origin })).map_err(Stop::Visitor)
    }

    pub fn count_images(&mut self, count: usize, place: Region<'_>) -> Result<(), Error> {
        self.images += count as u64;
        let total = Field { value: self.images, at: place.base };
        total.at_most(limits::MAX_IMAGES, "image count").map(drop)
    }
}
