//! The ThinLTO import, step by step.

use hashbrown::HashSet;

use crate::error::{Error, Result};
use crate::format::global::GlobalKind;
use crate::format::instruction::is_call;
use crate::ir::{Header, Module};
use crate::linkage::{self, Rules};
use crate::mover::{self, Maps, Mode, Mover};
use crate::read::{Reader, Wanted};
use crate::report::{Imported, IndexNeed, Stats};
use crate::source::{Source, with_module};
use crate::summary::{Index, PlannedSource};
use crate::write::write;

/// How the code will be addressed. It decides whether a declaration can be `dso_local`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RelocationModel {
    /// At a fixed address, as with `-fno-pic`.
    Static,
    /// At any address, as with `-fPIC` or `-fPIE`.
    Pic,
}

/// The options of an import. One can serve any number of imports, on any threads.
#[derive(Clone, Debug)]
pub struct Importer {
    relocation_model: Option<RelocationModel>,
    verify_hashes: bool,
}

impl Default for Importer {
    fn default() -> Self {
        Self::new()
    }
}

impl Importer {
    /// The default options.
    pub fn new() -> Self {
        Self {
            relocation_model: None,
            verify_hashes: true,
        }
    }

    /// Sets the model of the compile that will follow. By default the module's flags give it.
    #[must_use]
    pub fn relocation_model(mut self, model: RelocationModel) -> Self {
        self.relocation_model = Some(model);
        self
    }

    /// Whether to check each module's contents against the hash that it carries. That finds
    /// damage that still decodes, such as a changed constant. On by default.
    ///
    /// The hash that a module carries is always compared with the one in the index.
    #[must_use]
    pub fn verify_hashes(mut self, verify: bool) -> Self {
        self.verify_hashes = verify;
        self
    }

    /// Does to `module` all that LLVM's ThinLTO back end does before it optimizes.
    ///
    /// `source` is asked for `module` and then for each module of the index's
    /// [`Plan`](crate::Plan), once each. If the index calls `module` by another name, it is
    /// found by its hash.
    ///
    /// # Errors
    /// A module is missing, damaged or unsupported, has no summary, or is not the one that the
    /// index was written for.
    pub fn import(
        &self,
        module: &str,
        index: &Index,
        source: &mut dyn Source,
    ) -> Result<Imported, Error> {
        let (mut stats, mut warnings) = (Stats::default(), Vec::new());
        let (mut destination, rules) =
            self.open(source, module, Wanted::WithSummary, |reader| {
                self.load_destination(module, reader, index, &mut stats)
            })?;
        if let Some(rules) = rules {
            let plan = index.plan_for(rules.module);
            if !plan.sources().is_empty() {
                mover::nominate_structs(&mut destination);
            }
            for planned in plan.sources() {
                let found = self.open(source, planned.name(), Wanted::WithSummary, |reader| {
                    import_from(&mut destination, reader, planned, rules, &mut stats)
                })?;
                warnings.extend(
                    found
                        .iter()
                        .map(|warning| format!("{}: {warning}", planned.name())),
                );
            }
        }
        stats.internalized += linkage::internalize_marked_variables(&mut destination);
        let bitcode = linkage::resolve_public_type_tests(
            &mut destination,
            index.facts.whole_program_visibility,
        )
        .and_then(|()| write(&destination))
        .map_err(|fault| fault.in_file(module))?;
        Ok(Imported {
            bitcode,
            index_need: index_need(&destination, index),
            stats,
            warnings,
        })
    }

    pub(crate) fn open<T>(
        &self,
        source: &mut dyn Source,
        name: &str,
        wanted: Wanted,
        work: impl FnOnce(Reader<'_>) -> Result<T>,
    ) -> Result<T, Error> {
        with_module(source, name, wanted, |reader| {
            if self.verify_hashes {
                reader.verify_hash()?;
            }
            work(reader)
        })
    }

    /// Gives no rules, and an empty module, if the link does not use the module.
    fn load_destination<'a>(
        &self,
        name: &str,
        reader: Reader<'_>,
        index: &'a Index,
        stats: &mut Stats,
    ) -> Result<(Module, Option<Rules<'a>>)> {
        if index.facts.skip_module {
            let mut empty = Module::default();
            empty.header = Header {
                source_filename: b"empty".into(),
                assembly: Vec::new(),
                ..reader.header.clone()
            };
            return Ok((empty, None));
        }
        let position = index.identify(name, reader)?;
        let mut module = mover::load(reader, Mode::Destination)?;
        let declarations_are_preemptible = self.is_for_shared_object(reader);
        let rules = Rules {
            index,
            module: position,
            declarations_are_preemptible,
        };
        linkage::prepare(&mut module, reader.guids(), rules, stats)?;
        Ok((module, Some(rules)))
    }

    fn is_for_shared_object(&self, module: Reader<'_>) -> bool {
        const NOT_ELF: [&str; 15] = [
            "apple", "darwin", "macho", "windows", "win32", "mingw", "cygwin", "uefi", "coff",
            "wasm", "aix", "xcoff", "zos", "spirv", "dxil",
        ];
        let header = &module.header;
        let is_elf = header.triple.ends_with(b"elf") || !header.targets(&NOT_ELF);
        // The code generators for GPUs know no other model.
        let is_pic = header.targets(&["nvptx", "amdgcn", "r600"])
            || match self.relocation_model {
                Some(model) => model == RelocationModel::Pic,
                None => module.integer_flag("PIC Level") != 0,
            };
        is_elf && is_pic && module.integer_flag("PIE Level") == 0
    }
}

/// Returns the warnings.
fn import_from(
    destination: &mut Module,
    source: Reader<'_>,
    planned: &PlannedSource,
    rules: Rules<'_>,
    stats: &mut Stats,
) -> Result<Vec<String>> {
    let rules = Rules {
        module: planned.position,
        ..rules
    };
    let mut numbers = planned.locate(rules.index, source)?;
    // Functions, then variables, then aliases, each in the order of the source.
    numbers.sort_by_key(|&number| {
        let kind = source.global(number).kind;
        (kind != GlobalKind::Function, kind, number)
    });
    let wanted: HashSet<u32> = numbers.iter().copied().collect();
    let selection = |_: &Module, number| rules.imported(source, number, wanted.contains(&number));
    let mut maps = Maps::new(source, destination);
    let mut mover = Mover::new(destination, &mut maps, source, &selection, Mode::Import);
    for number in numbers {
        mover.take(number)?;
        stats.count(source.global(number).kind);
    }
    stats.sources += 1;
    stats.source_bytes += source.file().len() as u64;
    let mut warnings = Vec::new();
    mover.finish(&mut warnings)?;
    Ok(warnings)
}

fn index_need(module: &Module, index: &Index) -> Option<IndexNeed> {
    let facts = index.facts;
    if facts.has_cfi_functions || linkage::has_type_tests(module) {
        Some(IndexNeed::TypeTests)
    } else if facts.has_memory_profile || has_memory_profile(module) {
        Some(IndexNeed::MemoryProfile)
    } else if facts.has_parameter_accesses {
        Some(IndexNeed::StackSafety)
    } else {
        facts.has_block_count.then_some(IndexNeed::SampleProfile)
    }
}

/// The index also decides whether hints on single allocations are kept.
fn has_memory_profile(module: &Module) -> bool {
    let kinds =
        [&b"memprof"[..], b"callsite"].map(|name| module.metadata_kinds.find(&name.to_vec()));
    let is_hint = |list| {
        module
            .attributes
            .own(list)
            .iter()
            .any(|attribute| attribute.has_key("memprof"))
    };
    module
        .globals()
        .into_iter()
        .filter_map(|id| module[id].body.as_ref())
        .any(|body| {
            body.attachments
                .iter()
                .any(|(_, attachment)| kinds.contains(&Some(attachment.kind)))
                || body.records().any(|(start, operands)| {
                    is_call(start.payload()) && is_hint(operands[0].as_attributes())
                })
        })
}
