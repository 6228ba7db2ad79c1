//! The copy of an object that a debugger reads. It says where each section went, and the
//! debugger applies the relocations of the debug information itself.

#![forbid(unsafe_code)]

use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, elf, pod};

use super::image::{Places, Target};
use super::input::{ElfSection, ElfSymbol, Header, Input};
use super::layout::{Layout, Placement};
use super::symbols::{Symbols, without_default_version};

/// Returns `None` only for an object so damaged that its tables are not where its header says.
pub fn describe(
    input: &Input<'_>,
    object: usize,
    layout: &Layout<'_>,
    symbols: &Symbols<'_>,
    places: &Places,
) -> Option<Box<[u8]>> {
    let mut bytes = Box::<[u8]>::from(input.bytes);
    let placements = &layout.placements[object];
    let headers = Header::parse(input.bytes).ok()?.e_shoff(LE);
    let sections = table::<ElfSection>(&mut bytes, headers, placements.len())?;
    for (section, placement) in sections.iter_mut().zip(placements) {
        match placement {
            Placement::Memory(at) => section.sh_addr.set(LE, places.address(*at) as u64),
            _ => section.sh_flags.set(LE, section.sh_flags(LE).without(elf::SHF_ALLOC)),
        }
    }
    let Ok(symbol_table) = input.section(input.symbols.section().0) else {
        return Some(bytes);
    };
    // A common variable is in no section, and a weak one may live in another module.
    let copies = table::<ElfSymbol>(&mut bytes, symbol_table.sh_offset(LE), input.symbols.len())?;
    for (index, copy) in copies.iter_mut().enumerate() {
        if copy.st_type() == elf::STT_OBJECT
            && copy.st_bind() != elf::STB_LOCAL
            && !copy.is_undefined(LE)
            && let Some(global) =
                symbols.named(without_default_version(input.symbol_name(index).ok()?))
            && let Some(target) = global.target
            && (global.definition.0 != object
                || copy.is_common(LE)
                || matches!(target, Target::Absolute(_)))
            && let Some(address) = places.address_of(target)
        {
            copy.st_shndx.set(LE, elf::SHN_ABS);
            copy.st_value.set(LE, address as u64);
        }
    }
    Some(bytes)
}

fn table<T: pod::Pod>(bytes: &mut [u8], offset: u64, len: usize) -> Option<&mut [T]> {
    Some(pod::slice_from_bytes_mut(bytes.get_mut(offset as usize..)?, len).ok()?.0)
}
