//! What the plugin needs to know of an ELF image.

#![forbid(unsafe_code)]

use std::ffi::CStr;

use object::read::elf::{ElfFile64, ElfSymbol64, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as Le, Object, ObjectSection, ObjectSymbol, SymbolKind, elf};
use offload_plugin_api::{Error, ErrorKind, Result};

#[cfg(target_arch = "x86_64")]
const MACHINE: elf::Machine = elf::EM_X86_64;
#[cfg(target_arch = "aarch64")]
const MACHINE: elf::Machine = elf::EM_AARCH64;

/// A variable without bytes in the file is read as zeros; a damaged size must not exhaust memory.
const MAX_ZEROED_GLOBAL: u64 = 1 << 30;

pub struct ElfImage<'a> {
    file: ElfFile64<'a, Le>,
}

/// A function or a variable that an image exports.
#[derive(Clone, Copy)]
pub struct Export {
    /// Until the image is loaded, the symbol's value.
    pub address: usize,
    pub bytes: usize,
    pub is_function: bool,
}

pub fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidImage, format!("invalid host image: {cause}"))
}

pub fn not_found(what: &str, name: &CStr) -> Error {
    Error::new(ErrorKind::NotFound, format!("the image has no {what} `{}`", name.to_string_lossy()))
}

impl<'a> ElfImage<'a> {
    pub fn is_for_this_machine(bytes: &[u8]) -> bool {
        elf::FileHeader64::<Le>::parse(bytes).is_ok_and(|header| {
            header.is_little_endian()
                && header.e_machine(Le) == MACHINE
                && [elf::ET_DYN, elf::ET_REL].contains(&header.e_type(Le))
        })
    }

    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        if !Self::is_for_this_machine(bytes) {
            return Err(invalid(format_args!(
                "not an ELF shared object or object file for {}",
                std::env::consts::ARCH
            )));
        }
        let file = ElfFile64::parse(bytes).map_err(invalid)?;
        // The system's loader would die of SIGBUS on these.
        for (index, segment) in file.elf_program_headers().iter().enumerate() {
            if segment.data(Le, bytes).is_err() {
                return Err(invalid(format_args!(
                    "segment {index} ends past its {} bytes",
                    bytes.len()
                )));
            }
        }
        let image = Self { file };
        if !image.is_relocatable() && image.file.elf_dynamic_symbol_table().is_empty() {
            return Err(invalid("it has no .dynsym section"));
        }
        Ok(image)
    }

    pub fn is_relocatable(&self) -> bool {
        self.file.elf_header().e_type(Le) == elf::ET_REL
    }

    fn global_symbols(&self) -> impl Iterator<Item = ElfSymbol64<'a, '_, Le>> {
        let symbols =
            if self.is_relocatable() { self.file.symbols() } else { self.file.dynamic_symbols() };
        symbols.filter(|symbol| {
            symbol.is_global() && (symbol.section_index().is_some() || symbol.is_common())
        })
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.file.data()
    }

    pub fn exports(&self) -> impl Iterator<Item = (&'a [u8], Export)> {
        self.global_symbols().filter_map(|symbol| {
            let is_function = match symbol.elf_symbol().st_type() {
                elf::STT_FUNC => true,
                elf::STT_OBJECT => false,
                _ => return None,
            };
            let export = Export {
                address: symbol.address() as usize,
                bytes: symbol.size() as usize,
                is_function,
            };
            Some((symbol.name_bytes().ok()?, export))
        })
    }

    /// The edits, as file offsets and bytes, that bind imported functions to given addresses.
    /// An import becomes a hidden absolute symbol, which the loader does not look up.
    pub fn rebind(&self, overrides: &[(&[u8], usize)]) -> Result<Vec<(u64, Vec<u8>)>> {
        let table = self.file.elf_dynamic_symbol_table();
        let section = self.file.elf_section_table().section(table.section()).map_err(invalid)?;
        let edits = table.enumerate().filter_map(|(index, symbol)| {
            let name = symbol.is_undefined(Le).then(|| table.symbol_name(Le, symbol).ok())??;
            let &(_, address) = overrides.iter().find(|&&(overridden, _)| overridden == name)?;
            let mut bound = *symbol;
            bound.st_other = elf::SymbolOther(elf::STV_HIDDEN.0);
            bound.st_shndx.set(Le, elf::SHN_ABS);
            bound.st_value.set(Le, address as u64);
            let offset = section.sh_offset(Le) + (index.0 * size_of_val(symbol)) as u64;
            Some((offset, object::bytes_of(&bound).to_vec()))
        });
        Ok(edits.collect())
    }

    pub fn initial_value(&self, name: &CStr) -> Result<Vec<u8>> {
        let is_wanted = |symbol: &ElfSymbol64<'_, '_, Le>| {
            symbol.kind() == SymbolKind::Data && symbol.name_bytes() == Ok(name.to_bytes())
        };
        let symbol =
            self.global_symbols().find(is_wanted).ok_or_else(|| not_found("variable", name))?;
        let section = symbol.section_index().map(|index| self.file.section_by_index(index));
        let value = match section
            .transpose()
            .map_err(invalid)?
            .filter(|section| !section.kind().is_bss())
        {
            Some(section) => section
                .data_range(symbol.address(), symbol.size())
                .map_err(invalid)?
                .map(<[u8]>::to_vec),
            None => (symbol.size() <= MAX_ZEROED_GLOBAL).then(|| vec![0; symbol.size() as usize]),
        };
        value.ok_or_else(|| {
            invalid(format_args!("{name:?} is larger than its section, or than 1 GiB"))
        })
    }
}
