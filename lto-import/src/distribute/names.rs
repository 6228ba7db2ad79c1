//! Promoted names that an edit elsewhere in their module leaves alone.
//!
//! LLVM calls a promoted local `NAME.llvm.MODULE_HASH`. Here the number comes from the name of the
//! source file, and a private constant is named after its contents. Equal source names and equal
//! contents are told apart by their order, so names are unique whatever the digests cover.

use hashbrown::HashMap;

use super::jobs::Job;
use super::parallel;
use crate::bitstream::Record;
use crate::error::{Error, Result};
use crate::format::global::{GlobalKind, Linkage, Property};
use crate::ir::{Kind, Pool};
use crate::read::{Reader, Wanted};
use crate::source::{FileSource, with_module};

/// How many levels of a constant its digest covers. Constants can refer to each other in a cycle.
const DEPTH: u32 = 6;

/// The names of every module of a link.
pub struct StableNames<'a>(HashMap<&'a str, ModuleNames>);

pub struct ModuleNames {
    suffix: u64,
    /// The digest of each private constant, and how many earlier ones share it.
    constants: HashMap<u32, (u64, u32)>,
}

impl<'a> StableNames<'a> {
    pub fn read(jobs: &'a [Job], threads: usize) -> Result<Self, Error> {
        let modules = parallel::try_map(threads, jobs, |_, job| {
            with_module(&mut FileSource::new(), job.module(), Wanted::WithSummary, |module| {
                Ok((module.header.source_filename.clone(), private_constants(module)?))
            })
        })?;
        let (mut names, mut counts) = (HashMap::new(), HashMap::new());
        for (job, (source_name, constants)) in jobs.iter().zip(modules) {
            let mut hasher = blake3::Hasher::new();
            hasher.update(&source_name);
            hasher.update(&take_ordinal(counts.entry(source_name).or_default()).to_le_bytes());
            names.insert(job.module(), ModuleNames { suffix: short(&hasher), constants });
        }
        Ok(Self(names))
    }

    pub fn of(&self, module: &str) -> Option<&ModuleNames> {
        self.0.get(module)
    }
}

impl ModuleNames {
    /// Keeps LLVM's form, whose suffix demanglers and profile readers know to drop.
    pub fn promoted(&self, number: u32, local: &[u8]) -> Vec<u8> {
        let mut name = match self.constants.get(&number) {
            Some((digest, ordinal)) => format!("const.{digest:016x}.{ordinal}").into_bytes(),
            None => local.to_vec(),
        };
        name.extend_from_slice(format!(".llvm.{}", self.suffix).as_bytes());
        name
    }
}

fn take_ordinal(count: &mut u32) -> u32 {
    std::mem::replace(count, *count + 1)
}

fn short(hasher: &blake3::Hasher) -> u64 {
    u64::from_le_bytes(hasher.finalize().as_bytes().as_chunks().0[0])
}

fn is_private_constant(module: Reader<'_>, number: u32) -> bool {
    let global = module.global(number);
    global.kind == GlobalKind::Variable
        && global.binding.linkage() == Linkage::Private
        && global.row[Property::VariableBits] & 1 != 0
}

fn private_constants(module: Reader<'_>) -> Result<HashMap<u32, (u64, u32)>> {
    let (pool, record, known) = Default::default();
    let mut digests = Digests { module, pool, record, known };
    let (mut constants, mut counts) = (HashMap::new(), HashMap::new());
    for number in module.globals_of(GlobalKind::Variable) {
        if is_private_constant(module, number) {
            let digest = digests.of(number, DEPTH)?;
            constants.insert(number, (digest, take_ordinal(counts.entry(digest).or_default())));
        }
    }
    Ok(constants)
}

struct Digests<'a> {
    module: Reader<'a>,
    pool: Pool,
    record: Record,
    known: HashMap<(u32, u32), u64>,
}

impl Digests<'_> {
    /// It covers no number of a value or of a type, since an edit shifts those.
    fn of(&mut self, value: u32, depth: u32) -> Result<u64> {
        let Some(below) = depth.checked_sub(1) else { return Ok(0) };
        if let Some(&digest) = self.known.get(&(value, depth)) {
            return Ok(digest);
        }
        let (module, mut hasher) = (self.module, blake3::Hasher::new());
        match module.globals.get(value as usize) {
            Some(global) if is_private_constant(module, value) => {
                let contents = global.value().map_or(Ok(0), |value| self.of(value, below))?;
                hasher.update(&contents.to_le_bytes());
            }
            Some(_) => drop(hasher.update(module.name(value))),
            None => {
                let mut ops = Vec::new();
                let code =
                    module.constant(value, None, &mut self.record, &mut self.pool, &mut ops)?;
                hasher.update(&code.to_le_bytes());
                for op in ops {
                    if let Some(part) = op.as_constant() {
                        hasher.update(&self.of(part.0, below)?.to_le_bytes());
                    } else if let Some(string) = op.as_bytes() {
                        hasher.update(self.pool.string(string));
                    } else if op.kind() == Kind::Numbers {
                        for number in self.pool.values(op) {
                            hasher.update(&number.to_le_bytes());
                        }
                    } else if op.kind() != Kind::Type {
                        hasher.update(&self.pool.value(op).to_le_bytes());
                    }
                }
            }
        }
        let digest = short(&hasher);
        self.known.insert((value, depth), digest);
        Ok(digest)
    }
}
