//! Writes GNU static archives.

use std::borrow::Cow;
use std::io::{self, Write};
use std::vec::Vec;
use std::{fmt, format};

use object::{Object, ObjectSymbol};

use crate::{Error, ErrorKind};

const HEADER_SIZE: u64 = 60;
const MAX_MEMBER_SIZE: u64 = 9_999_999_999;

/// Collects images into a static archive, with no times or owners in it.
///
/// The symbol index covers object files, but not bitcode.
#[derive(Default)]
pub struct ArchiveBuilder<'a> {
    /// The offset of each member's name in `names`, and its contents.
    members: Vec<(usize, Cow<'a, [u8]>)>,
    members_size: u64,
    names: Vec<u8>,
    /// NUL-terminated names, and for each the offset of its member from the first.
    symbols: Vec<u8>,
    symbol_members: Vec<u64>,
}

impl<'a> ArchiveBuilder<'a> {
    /// An archive with no members.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends a member. Its name must not be empty, nor hold a `/`, a NUL or a line break.
    pub fn add(&mut self, name: &str, bytes: impl Into<Cow<'a, [u8]>>) -> Result<(), Error> {
        let bytes = bytes.into();
        let size = bytes.len();
        if name.is_empty() || name.contains(['/', '\0', '\n']) || size as u64 > MAX_MEMBER_SIZE {
            let cause = format_args!("an archive cannot hold the member {name:?} of {size} bytes");
            return Err(Error::new(ErrorKind::Unrepresentable, cause));
        }
        for symbol in defined_symbols(&bytes) {
            self.symbols.extend(symbol);
            self.symbols.push(0);
            self.symbol_members.push(self.members_size);
        }
        self.members.push((self.names.len(), bytes));
        self.members_size += stored_size(size);
        self.names.extend(name.as_bytes());
        self.names.extend(b"/\n");
        Ok(())
    }

    /// Writes the archive. Each member goes to `out` in one `write_all`.
    pub fn write_to(&self, mut out: impl Write) -> io::Result<()> {
        let count = self.symbol_members.len();
        let first_member = |width: usize| {
            8 + stored_size((1 + count) * width + self.symbols.len())
                + stored_size(self.names.len())
        };
        let (index_name, width) = match u32::try_from(first_member(4) + self.members_size) {
            Ok(_) => ("/", 4),
            Err(_) => ("/SYM64/", 8),
        };
        let offsets = self.symbol_members.iter().map(|offset| first_member(width) + offset);
        let words = [count as u64].into_iter().chain(offsets);
        let mut index: Vec<u8> =
            words.flat_map(|word| word.to_be_bytes().into_iter().skip(8 - width)).collect();
        index.extend(&self.symbols);

        out.write_all(b"!<arch>\n")?;
        write_member(&mut out, index_name, &index)?;
        write_member(&mut out, "//", &self.names)?;
        for (name_offset, bytes) in &self.members {
            write_member(&mut out, &format!("/{name_offset}"), bytes)?;
        }
        out.flush()
    }
}

impl fmt::Debug for ArchiveBuilder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ArchiveBuilder")
            .field("members", &self.members.len())
            .finish_non_exhaustive()
    }
}

fn stored_size(size: usize) -> u64 {
    HEADER_SIZE + (size as u64).next_multiple_of(2)
}

fn write_member(out: &mut impl Write, name: &str, bytes: &[u8]) -> io::Result<()> {
    let header = format!("{name:<16}{0:<12}{0:<6}{0:<6}{1:<8}{2:<10}`\n", 0, 644, bytes.len());
    out.write_all(header.as_bytes())?;
    out.write_all(bytes)?;
    out.write_all(&b"\n"[..bytes.len() % 2])
}

/// What a linker may pull the member in for. Nothing, if it is not a sound object file.
fn defined_symbols(bytes: &[u8]) -> Vec<&[u8]> {
    let Ok(file) = object::File::parse(bytes) else {
        return Vec::new();
    };
    // Names overlap so little in a real file that more than this means it is not one.
    let mut budget = bytes.len().saturating_mul(4);
    let defined = file.symbols().filter(|symbol| symbol.is_global() && !symbol.is_undefined());
    let names = defined.map(|symbol| {
        let name = symbol.name_bytes().ok()?;
        budget = budget.checked_sub(name.len())?;
        Some(name)
    });
    names.collect::<Option<_>>().unwrap_or_default()
}
