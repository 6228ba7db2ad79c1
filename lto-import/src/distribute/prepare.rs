//! The first half of a link: import for each job, and take what the cache has.

use std::fs;
use std::path::{Path, PathBuf};

use super::jobs::Job;
use super::names::StableNames;
use super::object::Compiled;
use super::{Error, ErrorKind, Link, parallel};
use crate::cache::Key;
use crate::format::constant::INLINE_ASSEMBLY;
use crate::ir::{ConstantId, Kind, Module};
use crate::source::read_file;
use crate::summary::shipped;
use crate::{FileSource, Index};

pub struct Prepared {
    pub state: State,
    pub warnings: Vec<String>,
}

pub enum State {
    /// The object is in place.
    Cached {
        messages: String,
    },
    Imported(CompileInputs),
    /// The compiler is to do the import too.
    AsAsked,
}

/// The files of one compile, in the work folder.
pub struct CompileInputs {
    pub module: PathBuf,
    /// `None` if the empty index will do.
    pub index: Option<PathBuf>,
    pub bytes: u64,
    /// `None` if the result is not to be cached.
    pub key: Option<Key>,
}

enum Stop {
    Failed(Error),
    /// Why a module is left to the compiler, or why it cannot take stable names.
    Refused(String),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<crate::Error> for Stop {
    fn from(error: crate::Error) -> Self {
        match error.kind() {
            crate::ErrorKind::Io => {
                Self::Failed(Error::new(ErrorKind::Io, error.file(), error.cause()))
            }
            _ => Self::Refused(error.to_string()),
        }
    }
}

impl Link<'_> {
    /// Gives nothing, after a warning, unless every module takes stable names.
    pub(super) fn prepare_with_stable_names(&self) -> Result<Option<Vec<Prepared>>, Error> {
        let (jobs, threads) = (&self.jobs.list, self.options.import_threads());
        let names = StableNames::read(jobs, threads).map_err(Stop::from);
        let prepared = names.and_then(|names| {
            parallel::try_map(threads, jobs, |number, job| self.prepare(number, job, Some(&names)))
        });
        match prepared {
            Ok(prepared) => Ok(Some(prepared)),
            Err(Stop::Failed(error)) => Err(error),
            Err(Stop::Refused(cause)) => {
                self.warn(&format!("no module of this link takes stable names: {cause}"));
                Ok(None)
            }
        }
    }

    pub(super) fn prepare_with_llvm_names(&self) -> Result<Vec<Prepared>, Error> {
        parallel::try_map(self.options.import_threads(), &self.jobs.list, |number, job| {
            self.prepare(number, job, None).or_else(|stop| match stop {
                Stop::Failed(error) => Err(error),
                Stop::Refused(cause) => {
                    let warning = format!("{cause}; the compiler imports for {}", job.module());
                    Ok(Prepared { state: State::AsAsked, warnings: vec![warning] })
                }
            })
        })
    }

    fn prepare(
        &self,
        number: usize,
        job: &Job,
        names: Option<&StableNames<'_>>,
    ) -> Result<Prepared, Stop> {
        self.check_cancelled()?;
        let refuse = |cause: &str| Stop::Refused(format!("{}: {cause}", job.module()));
        let index_name = job.index().ok_or_else(|| refuse("its job has unknown arguments"))?;
        let index_path = Path::new(index_name);
        let index_file = read_file(index_path).map_err(Error::io("read", index_path))?;
        let index = Index::parse(index_name, &index_file)?;

        let names_by_position = names.map(|names| {
            let of = |name| names.of(name).ok_or_else(|| refuse(&format!("{name} has no job")));
            index.modules.iter().map(|module| of(&module.0)).collect::<Result<Vec<_>, _>>()
        });
        let naming = names_by_position.transpose()?.map(|names| {
            move |position: usize, number, local: &[u8]| names[position].promoted(number, local)
        });
        let mut reads_files = false;
        let imported = self.importer.import_with(
            job.module(),
            &index,
            &mut FileSource::new(),
            naming.as_ref().map(|naming| naming as _),
            |module| reads_files = assembly_reads_files(module),
        )?;
        // Such an index knows symbols by LLVM's names for them.
        if let (Some(need), Some(_)) = (imported.index_need(), names) {
            return Err(refuse(&format!("it needs its index, for {need}")));
        }

        let real_index = imported.index_need().map(|_| &index_file[..]);
        let decisions = real_index.map(shipped::decisions).transpose();
        let decisions = decisions.map_err(|fault| fault.in_file(index_name))?.unwrap_or_default();
        let identity = self.identity.as_ref().filter(|_| !reads_files);
        let key = identity.map(|identity| identity.key(imported.bitcode(), &decisions));
        let entry = self.options.cache.as_ref().zip(key).and_then(|(cache, key)| cache.get(&key));
        let state = match entry.and_then(Compiled::from_entry) {
            Some(compiled) => {
                compiled.write_object(job.object())?;
                State::Cached { messages: compiled.messages() }
            }
            None => State::Imported(CompileInputs {
                module: self.ship(&format!("{number}.bc"), imported.bitcode())?,
                index: real_index.map(|i| self.ship(&format!("{number}.index"), i)).transpose()?,
                bytes: (imported.bitcode().len() + real_index.map_or(0, <[u8]>::len)) as u64,
                key,
            }),
        };
        Ok(Prepared { state, warnings: imported.warnings().to_vec() })
    }

    pub(super) fn ship(&self, name: &str, bytes: &[u8]) -> Result<PathBuf, Error> {
        let path = self.folder.join(name);
        fs::write(&path, bytes).map_err(Error::io("write", &path))?;
        Ok(path)
    }
}

/// Whether the assembler will read a file, which no key would cover.
fn assembly_reads_files(module: &Module) -> bool {
    let reads = |text: &[u8]| {
        let text = String::from_utf8_lossy(text).to_ascii_lowercase();
        text.contains(".incbin") || text.contains(".include")
    };
    let constants = (0..module.constants.len() as u32).map(ConstantId);
    let mut inline = constants.filter(|&id| module.constants.code(id) == INLINE_ASSEMBLY);
    reads(&module.header.assembly)
        || inline.any(|id| {
            let numbers =
                module.constants.operands(id).iter().filter(|op| op.kind() == Kind::Numbers);
            let numbers = numbers.flat_map(|&op| module.pool.values(op));
            reads(&numbers.map(|number| number as u8).collect::<Vec<_>>())
        })
}
