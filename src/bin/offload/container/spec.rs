//! The value of `--image`: `key=value` pairs joined by commas.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Result, bail};
use offload_format::OffloadKind;
use offload_format::find::Image;

use super::Dialect;
use super::inspect::format_and_version;
use crate::text;

#[derive(Default)]
pub struct ImageSpec {
    /// As it was typed, for messages.
    pub text: String,
    pub files: Vec<PathBuf>,
    pub kind: Option<OffloadKind>,
    /// The other keys. The values of one that repeats are joined by commas.
    pub strings: Vec<(Vec<u8>, Vec<u8>)>,
}

impl ImageSpec {
    pub fn parse_all(arguments: &[impl AsRef<OsStr>], dialect: Dialect) -> Result<Vec<Self>> {
        arguments
            .iter()
            .map(|argument| Self::parse(argument.as_ref().as_bytes(), dialect))
            .collect()
    }

    fn parse(argument: &[u8], dialect: Dialect) -> Result<Self> {
        let mut spec =
            Self { text: format!("--image={}", text::printable(argument)), ..Self::default() };
        for pair in argument.split(|&byte| byte == b',') {
            let (key, value) = match pair.iter().position(|&byte| byte == b'=') {
                Some(at) if at > 0 || dialect == Dialect::Llvm => (&pair[..at], &pair[at + 1..]),
                None if dialect == Dialect::Llvm => (pair, &[][..]),
                _ => bail!("{}: `{}` is not KEY=VALUE", spec.text, text::printable(pair)),
            };
            if key == b"file" {
                if value.is_empty() {
                    bail!("{}: the file's name is empty", spec.text);
                }
                spec.files.push(OsStr::from_bytes(value).into());
            } else if let Some((_, old)) = spec.strings.iter_mut().find(|pair| pair.0 == key) {
                old.push(b',');
                old.extend(value);
            } else {
                spec.strings.push((key.to_vec(), value.to_vec()));
            }
        }
        if let Some(at) = spec.strings.iter().position(|pair| pair.0 == b"kind") {
            let name = text::printable(spec.strings.remove(at).1);
            spec.kind = Some(parse_kind(&name, &spec.text, dialect)?);
        }
        Ok(spec)
    }

    pub fn has(&self, key: &str) -> bool {
        self.strings.iter().any(|(name, value)| name == key.as_bytes() && !value.is_empty())
    }

    /// Whether `image` has every value given. A key that it lacks counts as empty, except the two
    /// that stand for columns of `inspect`.
    pub fn matches(&self, image: &Image<'_>) -> bool {
        let has = |(key, value): &(Vec<u8>, Vec<u8>)| match (image.string(key), &key[..]) {
            (Some(stored), _) => stored == value,
            (None, _) if value.is_empty() => true,
            (None, b"image_kind") => image.image_kind().to_string().as_bytes() == value,
            (None, b"format") => format_and_version(image.container()).0.as_bytes() == value,
            (None, _) => false,
        };
        self.kind.is_none_or(|kind| kind.canonical() == image.offload_kind())
            && self.strings.iter().all(has)
    }
}

fn parse_kind(name: &str, spec: &str, dialect: Dialect) -> Result<OffloadKind> {
    match (OffloadKind::from_name(name), dialect) {
        (Some(kind), _) => Ok(kind),
        (None, Dialect::Offload) => {
            bail!("{spec}: the kind `{name}` is not openmp, cuda, hip, sycl, none or a number")
        }
        (None, Dialect::Llvm) => {
            text::warn(format_args!("{spec}: the unknown kind `{name}` is taken as none"));
            Ok(OffloadKind::NONE)
        }
    }
}
