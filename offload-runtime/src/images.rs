//! The images of one library, and the choice among them.

use std::ffi::CString;
use std::ops::Range;

use offload_format::{ImageKind, OffloadBinary};
use offload_plugin_api::client::StartedPlugin;
use offload_plugin_api::{Error, ErrorKind, Image, Result};

/// Where an image lies in the bytes that were registered, and what it is for.
#[derive(Clone, Debug)]
pub struct ImageSpan {
    range: Range<usize>,
    triple: CString,
    arch: CString,
}

impl ImageSpan {
    /// The images in `bytes`, which are OffloadBinaries or one bare image.
    pub fn find_all(bytes: &[u8]) -> Result<Vec<Self>> {
        if !OffloadBinary::has_magic(bytes) {
            return Ok(vec![Self {
                range: 0..bytes.len(),
                triple: CString::default(),
                arch: CString::default(),
            }]);
        }
        let mut spans = Vec::new();
        for binary in OffloadBinary::parse_all(bytes) {
            let binary =
                binary.map_err(|error| Error::new(ErrorKind::InvalidImage, error.to_string()))?;
            for entry in
                binary.entries().filter(|entry| !entry.is_metadata() && !entry.image().is_empty())
            {
                let start = entry.image().as_ptr().addr() - bytes.as_ptr().addr();
                spans.push(Self {
                    range: start..start + entry.image().len(),
                    triple: CString::new(entry.triple()).unwrap_or_default(),
                    arch: CString::new(entry.arch()).unwrap_or_default(),
                });
            }
        }
        Ok(spans)
    }

    pub fn within<'a>(&'a self, bytes: &'a [u8]) -> Image<'a> {
        Image::new(&bytes[self.range.clone()]).with_target(&self.triple, &self.arch)
    }
}

/// The image that fits a device best. Of equals, the first.
pub fn best_fit<'a>(
    images: impl Iterator<Item = Image<'a>>,
    plugin: &StartedPlugin,
    index: usize,
) -> Option<Image<'a>> {
    let fits = images.map(|image| (plugin.image_fit(index, image), image));
    let best = fits.filter(|&(fit, _)| fit > 0).min_by_key(|&(fit, _)| std::cmp::Reverse(fit));
    best.map(|(_, image)| image)
}

/// Lists images for a message.
pub fn describe<'a>(images: impl Iterator<Item = Image<'a>>) -> String {
    let described: Vec<_> = images.map(describe_one).collect();
    if described.is_empty() { "none".into() } else { described.join(", ") }
}

fn describe_one(image: Image<'_>) -> String {
    match (image.triple(), image.arch()) {
        ("", "") => format!(
            "{} bytes of kind {}",
            image.bytes().len(),
            ImageKind::from_magic(image.bytes())
        ),
        (triple, arch) => format!("{triple} {arch}").trim().into(),
    }
}
