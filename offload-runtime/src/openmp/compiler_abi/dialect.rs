//! Which clang built a library. Data constructs carry no version, and clang 23 changed one of them.

#![forbid(unsafe_code)]

use memchr::memmem;

const FIRST_WITH_BYTE_OFFSETS: u32 = 23;

/// How a library's code describes a strided section.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// Up to clang 22.
    #[default]
    Indexes,
    ByteOffsets,
    /// Its files come from compilers of both kinds.
    Mixed,
}

impl Dialect {
    /// That of the compilers which these bytes name: device images, or a `.comment` section. A list
    /// of needed libraries does too, since each release has its own libomptarget.
    pub fn named_in<'a>(texts: impl IntoIterator<Item = &'a [u8]>) -> Option<Self> {
        let versions = texts.into_iter().flat_map(|text| {
            let after = |lead: &'static str| {
                memmem::find_iter(text, lead).filter_map(|at| number(&text[at + lead.len()..]))
            };
            let compilers: Vec<_> = after("lang version ").collect();
            if compilers.is_empty() { after("libomptarget.so.").collect() } else { compilers }
        });
        versions
            .map(|major| match major {
                ..FIRST_WITH_BYTE_OFFSETS => Self::Indexes,
                _ => Self::ByteOffsets,
            })
            .reduce(|one, other| if one == other { one } else { Self::Mixed })
    }
}

fn number(text: &[u8]) -> Option<u32> {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    str::from_utf8(&text[..digits]).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_version_that_is_named_counts() {
        let named = |text: &str| Dialect::named_in([text.as_bytes()]);
        assert_eq!(named("GCC: 12\0Debian clang version 22.1.8 (1)"), Some(Dialect::Indexes));
        assert_eq!(named("libomp.so\0libomptarget.so.23.1"), Some(Dialect::ByteOffsets));
        assert_eq!(named("clang version 23.1\0flang version 19.1"), Some(Dialect::Mixed));
        assert_eq!(named("clang version unknown"), None);
    }
}
