//! PTX: text that starts with `.version` and `.target`.

use offload_format::{Identity, ImageKind};
use offload_plugin_api::Result;

use super::{Flavor, damaged};

#[derive(Clone, Copy)]
pub struct Ptx<'a> {
    text: &'a [u8],
}

impl<'a> Ptx<'a> {
    pub fn identify(bytes: &'a [u8]) -> Result<Self> {
        match (Words(bytes).next(), Identity::of(bytes)) {
            (_, Some(identity)) if identity.kind() == ImageKind::PTX => Ok(Self { text: bytes }),
            (Some(b".version"), _) => Err(damaged("the PTX has no `.target` after its `.version`")),
            _ => Err(damaged("the image is not a cubin, PTX or a fat binary")),
        }
    }

    pub(super) fn flavor(self) -> Option<Flavor> {
        Flavor::of_code(self.text)
    }

    /// The driver would silently drop whatever follows a NUL.
    pub fn checked_bytes(self) -> Result<&'a [u8]> {
        let end = self.text.iter().position(|&byte| byte == 0).unwrap_or(self.text.len());
        if self.text[end..].iter().any(|&byte| byte != 0 && !byte.is_ascii_whitespace()) {
            return Err(damaged(format!("the PTX goes on after a NUL at byte {end}")));
        }
        Ok(&self.text[..end])
    }

    /// Each word, and whether it is declared there. Only then does a name follow a type.
    fn names(self) -> impl Iterator<Item = (&'a [u8], bool)> {
        let pairs = Words(self.text).zip(Words(self.text).skip(1));
        pairs.map(|(before, word)| (word, matches!(before, b".u64" | b".b64" | b".b8")))
    }

    pub fn variables_named(self, prefix: &str) -> Vec<&'a [u8]> {
        let declared = self.names().filter_map(|(name, is_declared)| is_declared.then_some(name));
        declared.filter(|name| name.starts_with(prefix.as_bytes())).collect()
    }

    /// Debug information names it after a type too, and so does not count.
    pub fn uses(self, variable: &[u8]) -> bool {
        self.names().any(|(name, is_declared)| name == variable && !is_declared)
    }
}

/// Names, directives and numbers, without comments, strings and punctuation. It ends at a byte
/// that is not text, so that a large binary is not searched.
struct Words<'a>(&'a [u8]);

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$%.".contains(byte);
        let after = |text: &'a [u8], end: &[u8]| {
            let at = text.windows(end.len()).position(|window| window == end)?;
            Some(&text[at + end.len()..])
        };
        loop {
            self.0 = match self.0 {
                [b'/', b'/', rest @ ..] => after(rest, b"\n")?,
                [b'/', b'*', rest @ ..] => after(rest, b"*/")?,
                [b'"', rest @ ..] => after(rest, b"\"")?,
                [first, ..] if is_word(first) => break,
                [b'\t'..=b'\r' | b' '..=b'~', rest @ ..] => rest,
                _ => return None,
            };
        }
        let word;
        (word, self.0) = self.0.split_at(self.0.iter().take_while(|byte| is_word(byte)).count());
        Some(word)
    }
}
