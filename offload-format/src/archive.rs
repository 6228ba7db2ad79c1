//! Writes GNU static archives.

use std::io::{self, Write};
use std::vec::Vec;
use std::{format, writeln};

use object::{Object, ObjectSymbol};

const HEADER_SIZE: u64 = 60;
const MAX_MEMBER_SIZE: u64 = 9_999_999_999;

/// Writes a static archive of named members, with no times or owners in it.
///
/// The symbol index covers object files, but not bitcode. Each member goes to `out` in one
/// `write_all`. A name must not be empty, nor hold a `/`, a NUL or a line break.
pub fn write_archive(mut out: impl Write, members: &[(&str, &[u8])]) -> io::Result<()> {
    let (mut names, mut name_offsets) = (Vec::new(), Vec::new());
    let (mut symbols, mut symbol_members) = (Vec::new(), Vec::new());
    let mut members_size = 0;
    for &(name, bytes) in members {
        if name.is_empty()
            || name.contains(['/', '\0', '\n'])
            || bytes.len() as u64 > MAX_MEMBER_SIZE
        {
            let cause = format!(
                "an archive cannot hold the member {name:?} of {} bytes",
                bytes.len()
            );
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        name_offsets.push(names.len());
        writeln!(names, "{name}/")?;
        for symbol in defined_symbols(bytes) {
            symbols.extend(symbol);
            symbols.push(0);
            symbol_members.push(members_size);
        }
        members_size += stored_size(bytes.len());
    }

    let first_member = |width: usize| {
        let index_size = (1 + symbol_members.len()) * width + symbols.len();
        8 + stored_size(index_size) + stored_size(names.len())
    };
    let (index_name, width) = match u32::try_from(first_member(4) + members_size) {
        Ok(_) => ("/", 4),
        Err(_) => ("/SYM64/", 8),
    };
    let offsets = symbol_members
        .iter()
        .map(|offset| first_member(width) + offset);
    let words = [symbol_members.len() as u64].into_iter().chain(offsets);
    let mut index: Vec<u8> = words
        .flat_map(|word| word.to_be_bytes().into_iter().skip(8 - width))
        .collect();
    index.extend(&symbols);

    out.write_all(b"!<arch>\n")?;
    write_member(&mut out, index_name, &index)?;
    write_member(&mut out, "//", &names)?;
    for (offset, (_, bytes)) in name_offsets.into_iter().zip(members) {
        write_member(&mut out, &format!("/{offset}"), bytes)?;
    }
    out.flush()
}

fn stored_size(size: usize) -> u64 {
    HEADER_SIZE + (size as u64).next_multiple_of(2)
}

fn write_member(out: &mut impl Write, name: &str, bytes: &[u8]) -> io::Result<()> {
    let header = format!(
        "{name:<16}{0:<12}{0:<6}{0:<6}{1:<8}{2:<10}`\n",
        0,
        644,
        bytes.len()
    );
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
    let defined = file
        .symbols()
        .filter(|symbol| symbol.is_global() && !symbol.is_undefined());
    let names = defined.map(|symbol| {
        let name = symbol.name_bytes().ok()?;
        budget = budget.checked_sub(name.len())?;
        Some(name)
    });
    names.collect::<Option<_>>().unwrap_or_default()
}
