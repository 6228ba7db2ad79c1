//! Import without an index: taking from libraries what a module leaves undefined.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashMap};

use crate::error::{Error, Result, bail, text};
use crate::format::global::{Linkage, Property};
use crate::import::Importer;
use crate::ir::Module;
use crate::mover::{self, Maps, Mode, Mover, Symbol, Take};
use crate::read::{Reader, Wanted};
use crate::report::{Linked, Stats};
use crate::source::Source;
use crate::write::write;

/// Where a symbol is first defined.
#[derive(Clone, Copy, PartialEq)]
struct Provider {
    library: usize,
    number: u32,
}

struct Library {
    /// Of the file, which must not change between visits.
    fingerprint: u64,
    /// `None` until something is taken from it.
    maps: Option<Maps>,
}

struct Linker {
    module: Module,
    libraries: Vec<Library>,
    providers: HashMap<Box<[u8]>, Provider>,
    hasher: DefaultHashBuilder,
}

impl Importer {
    /// Adds to `module` the definitions of its undefined symbols, and of theirs in turn.
    ///
    /// `libraries` are names for `source`; [`FileSource::modules_in`](crate::FileSource::modules_in)
    /// gives those of an archive. They may refer to each other in any order, and where several
    /// define a symbol the first wins. Definitions keep their linkage and bring their comdats.
    /// A library that gives anything also gives its constructors, its `llvm.used` and its module
    /// assembly. One library is open at a time; one that is needed is opened more than once.
    ///
    /// No file needs a summary, and the result has none.
    ///
    /// # Errors
    /// A module is missing, damaged or unsupported, or conflicts with `module`. A symbol that
    /// stays undefined is no error: see [`Linked::undefined`].
    pub fn link_needed(
        &self,
        module: &str,
        libraries: &[impl AsRef<str>],
        source: &mut dyn Source,
    ) -> Result<Linked, Error> {
        let mut destination =
            self.open(source, module, Wanted::Only, |reader| mover::load(reader, Mode::Copy))?;
        mover::nominate_structs(&mut destination);
        let mut linker = Linker {
            module: destination,
            libraries: Vec::new(),
            providers: HashMap::new(),
            hasher: DefaultHashBuilder::default(),
        };
        for name in libraries {
            self.open(source, name.as_ref(), Wanted::Only, |reader| {
                linker.add_library(reader);
                Ok(())
            })?;
        }
        while let wanted = linker.wanted()
            && !wanted.is_empty()
        {
            for (library, numbers) in wanted {
                self.open(source, libraries[library].as_ref(), Wanted::Only, |reader| {
                    linker.visit(library, reader, |mover| take_all(mover, reader, &numbers))?;
                    linker.check_defined(reader, &numbers)
                })?;
            }
        }
        let (mut stats, mut warnings) = (Stats::default(), Vec::new());
        // Named metadata keeps only the globals that are there, so it comes last.
        for (library, name) in libraries.iter().map(AsRef::as_ref).enumerate() {
            if linker.libraries[library].maps.is_some() {
                let found = self.open(source, name, Wanted::Only, |reader| {
                    linker.visit(library, reader, |mover| finish(mover, reader, &mut stats))
                })?;
                warnings.extend(found.iter().map(|warning| format!("{name}: {warning}")));
            }
        }
        let bitcode = write(&linker.module).map_err(|fault| fault.in_file(module))?;
        let undefined = linker.undefined().map(|name| text(name).into_owned()).collect();
        Ok(Linked { bitcode, undefined, stats, warnings })
    }
}

impl Linker {
    fn add_library(&mut self, reader: Reader<'_>) {
        let library = self.libraries.len();
        self.libraries
            .push(Library { fingerprint: self.hasher.hash_one(reader.file()), maps: None });
        for (global, number) in reader.globals.iter().zip(0..) {
            let linkage = global.binding.linkage();
            let is_offered = !linkage.is_local()
                && !matches!(linkage, Linkage::AvailableExternally | Linkage::Appending);
            if is_offered && !global.is_declaration() {
                self.providers
                    .entry(reader.name(number).into())
                    .or_insert(Provider { library, number });
            }
        }
    }

    fn undefined(&self) -> impl Iterator<Item = &[u8]> {
        let declarations =
            self.module.globals().into_iter().filter(|&id| self.module[id].is_declaration());
        declarations
            .map(|id| self.module.name(id))
            .filter(|name| !name.is_empty() && !name.starts_with(b"llvm."))
    }

    /// The definitions to take next, by library.
    fn wanted(&self) -> BTreeMap<usize, Vec<u32>> {
        let mut wanted: BTreeMap<usize, Vec<u32>> = BTreeMap::new();
        for provider in self.undefined().filter_map(|name| self.providers.get(name)) {
            wanted.entry(provider.library).or_default().push(provider.number);
        }
        wanted.values_mut().for_each(|numbers| numbers.sort_unstable());
        wanted
    }

    fn visit<T>(
        &mut self,
        library: usize,
        reader: Reader<'_>,
        work: impl FnOnce(Mover<'_, '_>) -> Result<T>,
    ) -> Result<T> {
        let Library { fingerprint, maps } = &mut self.libraries[library];
        if self.hasher.hash_one(reader.file()) != *fingerprint {
            bail!(Io, "the file changed while it was being linked");
        }
        let selection = |module: &Module, number| {
            let (name, global) = (reader.name(number), reader.global(number));
            let is_defined = module
                .find(name)
                .is_some_and(|id| !module[id].binding.is_local() && !module[id].is_declaration());
            let is_provider = self.providers.get(name) == Some(&Provider { library, number });
            let is_taken = !global.is_declaration()
                && (global.binding.is_local() || is_provider && !is_defined);
            Ok(Symbol::unchanged(
                reader,
                number,
                if is_taken { Take::Definition } else { Take::Declaration },
            ))
        };
        let maps = maps.get_or_insert_with(|| Maps::new(reader, &mut self.module));
        work(Mover::new(&mut self.module, maps, reader, &selection, Mode::Link))
    }

    /// Each round must define what it asked for, or the rounds would not end.
    fn check_defined(&self, reader: Reader<'_>, numbers: &[u32]) -> Result<()> {
        for name in numbers.iter().map(|&number| reader.name(number)) {
            if self.module.find(name).is_some_and(|id| self.module[id].is_declaration()) {
                bail!(Damaged, "`{}` cannot be taken from it", text(name));
            }
        }
        Ok(())
    }
}

/// Takes some definitions, the rest of their comdats, and the entries of appending arrays.
fn take_all(mut mover: Mover<'_, '_>, reader: Reader<'_>, numbers: &[u32]) -> Result<()> {
    numbers.iter().try_for_each(|&number| mover.take(number))?;
    let mut comdats: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
    for number in 0..reader.globals.len() as u32 {
        if let Some(comdat) = reader.global(reader.object(number)?).reference(Property::Comdat) {
            comdats.entry(comdat).or_default().push(number);
        }
    }
    loop {
        let is_begun =
            |_: &u32, members: &mut Vec<u32>| members.iter().any(|&member| mover.has_taken(member));
        let members: Vec<_> =
            comdats.extract_if(.., is_begun).flat_map(|comdat| comdat.1).collect();
        members.iter().try_for_each(|&member| mover.take(member))?;
        if !mover.take_appending_arrays()? && members.is_empty() {
            return Ok(());
        }
    }
}

/// Returns the warnings.
fn finish(mover: Mover<'_, '_>, reader: Reader<'_>, stats: &mut Stats) -> Result<Vec<String>> {
    stats.count_source(reader.file());
    let taken = (0..reader.globals.len() as u32).filter(|&number| mover.has_taken(number));
    taken.for_each(|number| stats.count(reader.global(number).kind));
    mover.finish()
}
