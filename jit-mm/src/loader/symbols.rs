//! Binds each symbol of each object to what it stands for.

#![forbid(unsafe_code)]

use foldhash::HashMap;
use object::read::elf::{SectionHeader, Sym};
use object::{LittleEndian as LE, elf};

use super::error::quoted;
use super::image::Target;
use super::input::{ElfSymbol, Input};
use super::layout::{self, Placement};
use super::tables::Tables;
use super::tls::{self, TlsIndex};
use super::{LoadError, LoadErrorKind, Loader, process};
use crate::SectionKind;

/// Large common symbols on x86-64.
const SHN_LARGE_COMMON: elf::SymbolSection = elf::SymbolSection(0xff02);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    Undefined,
    Weak,
    Common,
    Strong,
}

pub struct Global<'data> {
    pub name: &'data [u8],
    pub size: usize,
    pub target: Option<Target>,
    strength: Strength,
    /// The object and index of the definition that won.
    pub definition: (usize, usize),
    common_align: usize,
    was_searched: bool,
}

impl Global<'_> {
    pub fn is_defined(&self) -> bool {
        self.strength != Strength::Undefined
    }
}

pub struct Symbols<'data> {
    pub globals: Vec<Global<'data>>,
    /// By object and symbol.
    pub targets: Vec<Vec<Target>>,
    by_name: HashMap<&'data [u8], usize>,
}

impl<'data> Symbols<'data> {
    pub fn new(
        inputs: &[Input<'data>],
        tables: &mut Tables<'data>,
        loader: &Loader<'_>,
    ) -> Result<Self, LoadError> {
        let mut symbols = Self {
            globals: Vec::new(),
            targets: Vec::with_capacity(inputs.len()),
            by_name: HashMap::default(),
        };
        for (object, input) in inputs.iter().enumerate() {
            let mut targets = Vec::with_capacity(input.symbols.len() + 1);
            targets.push(Target::Absolute(0));
            for (index, symbol) in input.symbols.iter().enumerate().skip(1) {
                if symbol.is_local() {
                    targets.push(definition(inputs, (object, index), tables)?);
                    continue;
                }
                let name = input.symbol_name(index)?;
                let global = symbols.declare(without_default_version(name));
                symbols.globals[global].consider(inputs, (object, index), symbol)?;
                targets.push(Target::Global(global));
            }
            symbols.targets.push(targets);
        }
        for global in symbols.globals.iter_mut().filter(|global| global.is_defined()) {
            global.target = Some(global.place(inputs, tables, loader)?);
        }
        Ok(symbols)
    }

    pub fn named(&self, name: &[u8]) -> Option<&Global<'data>> {
        self.by_name.get(name).map(|&global| &self.globals[global])
    }

    fn declare(&mut self, name: &'data [u8]) -> usize {
        *self.by_name.entry(name).or_insert_with(|| {
            self.globals.push(Global {
                name,
                size: 0,
                target: None,
                strength: Strength::Undefined,
                definition: (0, 0),
                common_align: 1,
                was_searched: false,
            });
            self.globals.len() - 1
        })
    }

    /// The target of a reference to `global` through `symbol`, if there is one. As with a
    /// linker, a name that no relocation uses need not exist.
    pub fn bind(
        &mut self,
        global: usize,
        symbol: &ElfSymbol,
        tables: &mut Tables<'_>,
        loader: &Loader<'_>,
    ) -> Option<Target> {
        let global = &mut self.globals[global];
        let is_thread_local = symbol.st_type() == elf::STT_TLS;
        if global.target.is_none() && !std::mem::replace(&mut global.was_searched, true) {
            global.target = import(global.name, is_thread_local, tables, loader);
        }
        let null = match is_thread_local {
            true => Target::ForeignThreadLocal(TlsIndex::NULL),
            false => Target::Absolute(0),
        };
        global.target.or(symbol.is_weak().then_some(null))
    }
}

impl Global<'_> {
    fn consider(
        &mut self,
        inputs: &[Input<'_>],
        at: (usize, usize),
        symbol: &ElfSymbol,
    ) -> Result<(), LoadError> {
        let input = &inputs[at.0];
        let section = input.symbol_section(at.1, symbol)?;
        if symbol.is_undefined(LE) || section.is_some_and(|section| input.is_discarded(section)) {
            return Ok(());
        }
        let mut size = symbol.st_size(LE) as usize;
        let strength = if symbol.is_common(LE) || symbol.st_shndx(LE) == SHN_LARGE_COMMON {
            let (_, align) =
                layout::checked(symbol.st_size(LE), symbol.st_value(LE)).map_err(|cause| {
                    let message = format!("common symbol {}: {cause}", quoted(self.name));
                    input.error(LoadErrorKind::Unsupported, message).about(self.name)
                })?;
            self.common_align = self.common_align.max(align);
            if self.strength == Strength::Common {
                size = size.max(self.size);
                self.size = size;
            }
            Strength::Common
        } else if symbol.st_bind() == elf::STB_GLOBAL {
            Strength::Strong
        } else {
            Strength::Weak
        };
        if strength > self.strength {
            (self.strength, self.definition, self.size) = (strength, at, size);
        } else if strength == Strength::Strong {
            let message = format!(
                "{} is also defined in {}; remove one definition, or make it static or weak",
                quoted(self.name),
                inputs[self.definition.0].name,
            );
            return Err(input.error(LoadErrorKind::DuplicateSymbol, message).about(self.name));
        }
        Ok(())
    }

    fn place(
        &self,
        inputs: &[Input<'_>],
        tables: &mut Tables<'_>,
        loader: &Loader<'_>,
    ) -> Result<Target, LoadError> {
        let symbol = inputs[self.definition.0].symbol(self.definition.1)?;
        let is_thread_local = symbol.st_type() == elf::STT_TLS;
        if symbol.st_bind() == elf::STB_GNU_UNIQUE
            && let Some(target) =
                ask_resolver(self.name, loader).and_then(|found| external(found, is_thread_local))
        {
            return Ok(target);
        }
        let (size, align) = (self.size, self.common_align);
        Ok(match self.strength {
            Strength::Common if is_thread_local => {
                Target::ThreadLocal(tables.layout.thread_locals.append(size, align))
            }
            Strength::Common => {
                Target::Placed(tables.layout.append(SectionKind::Writable, size, align))
            }
            _ => definition(inputs, self.definition, tables)?,
        })
    }
}

/// `name@@VERSION` is what plain references to `name` mean.
fn without_default_version(name: &[u8]) -> &[u8] {
    match name.iter().position(|&byte| byte == b'@') {
        Some(at) if name[at..].starts_with(b"@@") => &name[..at],
        _ => name,
    }
}

/// What a symbol stands for in its own object.
#[inline]
fn definition(
    inputs: &[Input<'_>],
    (object, index): (usize, usize),
    tables: &mut Tables<'_>,
) -> Result<Target, LoadError> {
    let input = &inputs[object];
    let symbol = input.symbol(index)?;
    let value = symbol.st_value(LE) as usize;
    let Some(section) = input.symbol_section(index, symbol)? else {
        return Ok(if symbol.is_absolute(LE) {
            Target::Absolute(value)
        } else {
            Target::Discarded
        });
    };
    let placement = tables.layout.placements[object][section];
    if placement != Placement::NotLoaded && value as u64 > input.section(section)?.sh_size(LE) {
        let name = input.symbol_name(index)?;
        return Err(input
            .malformed_at(section, format_args!("{} is past its end", quoted(name)))
            .about(name));
    }
    Ok(match placement {
        Placement::NotLoaded => Target::Discarded,
        Placement::ThreadLocal(start) => Target::ThreadLocal(start + value),
        Placement::Memory(start) if symbol.st_type() == elf::STT_GNU_IFUNC => {
            Target::Placed(tables.indirect_function(start.plus(value)))
        }
        Placement::Memory(start) => Target::Placed(start.plus(value)),
    })
}

/// Finds a name that no object defines.
fn import(
    name: &[u8],
    is_thread_local: bool,
    tables: &mut Tables<'_>,
    loader: &Loader<'_>,
) -> Option<Target> {
    if let Some(target) = linker_defined(name, tables) {
        return Some(target);
    }
    if let Some(address) = ask_resolver(name, loader) {
        return external(address, is_thread_local);
    }
    if !loader.process_symbols {
        return None;
    }
    if let Some(function) = process::function_that_needs_a_handle(name) {
        return Some(Target::Placed(tables.stub_with_handle(function)));
    }
    external(process::find(name)?, is_thread_local)
}

/// Names whose meaning depends on the module, so that no one else can supply them.
fn linker_defined(name: &[u8], tables: &mut Tables<'_>) -> Option<Target> {
    let bounds = |prefix: &[u8]| tables.layout.bounds.get(name.strip_prefix(prefix)?);
    if let Some(location) =
        bounds(b"__start_").map(|all| all.start).or(bounds(b"__stop_").map(|all| all.end))
    {
        return Some(Target::Placed(location));
    }
    Some(match name {
        b"_GLOBAL_OFFSET_TABLE_" => Target::Placed(tables.got()),
        b"__dso_handle" => Target::Placed(tables.handle()),
        b"_TLS_MODULE_BASE_" => Target::ThreadLocal(0),
        b"__tls_get_addr" => Target::Absolute(tls::get_addr as *const () as usize),
        b"__cxa_thread_atexit" | b"__cxa_thread_atexit_impl" => {
            tables.has_thread_destructors = true;
            Target::Placed(
                tables.stub_with_handle(super::thread_exit::register as *const () as usize),
            )
        }
        _ => return None,
    })
}

fn ask_resolver(name: &[u8], loader: &Loader<'_>) -> Option<usize> {
    let address = loader.resolver.as_ref()?(str::from_utf8(name).ok()?)?;
    Some(address.expose_provenance())
}

fn external(address: usize, is_thread_local: bool) -> Option<Target> {
    match is_thread_local {
        true => TlsIndex::containing(address).map(Target::ForeignThreadLocal),
        false => Some(Target::Absolute(address)),
    }
}
