//! Runs the back ends of a ThinLTO link for lld. It needs the feature `distribute`.
//!
//! Each module is imported for here. The result is all that its compile needs, so it is both the
//! cache key and the one file that a worker reads.
//!
//! ```no_run
//! use lto_import::cache::Cache;
//! use lto_import::distribute::{Distributor, Event, Jobs};
//!
//! // lld names the file in its last argument.
//! let jobs = Jobs::read(std::env::args().next_back().unwrap())?;
//! let distributor = Distributor::new().cache(Cache::new("lto-cache")).stable_names(true);
//! let report = distributor.run(&jobs, |event| match event {
//!     Event::Warning(text) | Event::Messages(text) => eprintln!("{text}"),
//!     _ => {}
//! })?;
//! println!("compiled {} of {}", report.compiled, report.jobs);
//! # Ok::<(), lto_import::distribute::Error>(())
//! ```

mod compile;
mod compiler;
mod error;
mod jobs;
mod names;
mod object;
mod parallel;
mod prepare;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use compile::Compile;
use compiler::{Compiler, Identity};
pub use error::{Error, ErrorKind};
pub use jobs::Jobs;
use prepare::{Prepared, State};

use crate::Importer;
use crate::cache::Cache;

/// Something that happened during [`Distributor::run`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The link goes on, but with less than was asked for.
    Warning(&'a str),
    /// What a compile that succeeded printed, now or when it was cached.
    Messages(&'a str),
    /// One more job has its object.
    Finished,
}

/// What a link took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The sum of `compiled` and `cache_hits`.
    pub jobs: usize,
    /// Jobs for which the compiler ran.
    pub compiled: usize,
    /// Jobs whose object came from the cache.
    pub cache_hits: usize,
    /// The size of the modules and indexes that the compiles were given.
    pub bytes_shipped: u64,
    /// Whether stable names were asked for, and every module took them.
    pub stable_names: bool,
}

/// The options of a distribution.
#[derive(Clone, Debug)]
pub struct Distributor {
    cache: Option<Cache>,
    stable_names: bool,
    parallel: NonZeroUsize,
    launcher: Vec<OsString>,
    work_dir: Option<PathBuf>,
    cancelled: Arc<AtomicBool>,
}

impl Default for Distributor {
    fn default() -> Self {
        Self::new()
    }
}

fn cores() -> NonZeroUsize {
    thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
}

impl Distributor {
    /// No cache, LLVM's names, and one compile for each core of this machine.
    pub fn new() -> Self {
        Self {
            cache: None,
            stable_names: false,
            parallel: cores(),
            launcher: Vec::new(),
            work_dir: None,
            cancelled: Arc::default(),
        }
    }

    /// Looks objects up in `cache`, and stores new ones there.
    #[must_use]
    pub fn cache(mut self, cache: Cache) -> Self {
        self.cache = Some(cache);
        self
    }

    /// Makes promoted names independent of module hashes and of the numbering of private
    /// constants. If one module cannot take such names, none does, and there is a warning.
    ///
    /// The jobs must be all the ThinLTO modules of the program. They are not if lld has a cache of
    /// its own, or makes a partial link.
    #[must_use]
    pub fn stable_names(mut self, stable: bool) -> Self {
        self.stable_names = stable;
        self
    }

    /// How many compiles run at once. As many imports do, up to the number of cores.
    #[must_use]
    pub fn parallel(mut self, count: NonZeroUsize) -> Self {
        self.parallel = count;
        self
    }

    /// Words to put before each compile, such as `["srun", "-n1"]`. A job that we do not import
    /// for runs on this machine, without them.
    #[must_use]
    pub fn launcher(mut self, words: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.launcher = words.into_iter().map(Into::into).collect();
        self
    }

    /// The folder through which compiles get and return files. Each link makes a folder of its
    /// own in it, and removes that. By default it is where lld wants the objects.
    #[must_use]
    pub fn work_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.work_dir = Some(folder.into());
        self
    }

    /// Once `flag` is set, no job starts, and the run fails when those under way have ended.
    #[must_use]
    pub fn cancel_on(mut self, flag: Arc<AtomicBool>) -> Self {
        self.cancelled = flag;
        self
    }

    /// Writes the object of every job. Paths in `jobs` are relative to the working directory.
    /// `observer` is called from several threads.
    ///
    /// # Errors
    /// A file cannot be read or written, a compile fails, or the run is cancelled. A module that
    /// the importer refuses and a cache that cannot be written are only warnings.
    pub fn run(&self, jobs: &Jobs, observer: impl Fn(Event<'_>) + Sync) -> Result<Report, Error> {
        let Some(first) = jobs.list.first() else {
            return Ok(Report { stable_names: self.stable_names, ..Report::default() });
        };
        let parent = self.work_dir.as_deref().or(first.object().parent()).unwrap_or(Path::new(""));
        let make_folder = || {
            let parent = path::absolute(Path::new(".").join(parent))?;
            fs::create_dir_all(&parent)?;
            tempfile::Builder::new().prefix("thinlto-").tempdir_in(parent)
        };
        let folder = make_folder().map_err(Error::io("make a work folder", parent))?;
        let link = Link {
            options: self,
            jobs,
            observer: &observer,
            folder: folder.path(),
            importer: Importer::new(),
            identity: None,
            cache_has_failed: AtomicBool::new(false),
        };
        link.run()
    }

    fn import_threads(&self) -> usize {
        self.parallel.min(cores()).get()
    }
}

/// One run.
struct Link<'a> {
    options: &'a Distributor,
    jobs: &'a Jobs,
    observer: &'a (dyn Fn(Event<'_>) + Sync),
    folder: &'a Path,
    importer: Importer,
    /// `None` if nothing is cached.
    identity: Option<Identity>,
    cache_has_failed: AtomicBool,
}

impl Link<'_> {
    fn run(mut self) -> Result<Report, Error> {
        let mut report = Report { jobs: self.jobs.len(), ..Report::default() };
        let prepared = if let Err(cause) = self.learn_compiler() {
            self.warn(&format!("{}: {cause}; it runs each job as lld asked", self.jobs.command[0]));
            let as_asked = |_| Prepared { state: State::AsAsked, warnings: Vec::new() };
            self.jobs.list.iter().map(as_asked).collect()
        } else if self.options.stable_names
            && let Some(prepared) = self.prepare_with_stable_names()?
        {
            report.stable_names = true;
            prepared
        } else {
            self.prepare_with_llvm_names()?
        };
        let mut compiles = Vec::new();
        for (job, Prepared { state, warnings }) in self.jobs.list.iter().zip(prepared) {
            warnings.iter().for_each(|warning| self.warn(warning));
            match state {
                State::Cached { messages } => self.finish(&messages),
                State::Imported(files) => compiles.push(Compile { job, inputs: Some(files) }),
                State::AsAsked => compiles.push(Compile { job, inputs: None }),
            }
        }
        report.compiled = compiles.len();
        report.cache_hits = report.jobs - report.compiled;
        report.bytes_shipped = self.compile_all(compiles)?;
        Ok(report)
    }

    /// Fails with the cause, if the compiler must do its own importing.
    fn learn_compiler(&mut self) -> Result<(), String> {
        let compiler = Compiler::ask(&self.jobs.command)?;
        if let Some(option) = compiler.option_left_to_llvm() {
            return Err(format!("`{option}` changes the import, or writes a second file"));
        }
        if let Some(model) = compiler.relocation_model() {
            self.importer = Importer::new().relocation_model(model);
        }
        if self.options.cache.is_some() {
            match compiler.identity(self.jobs) {
                Ok(identity) => self.identity = Some(identity),
                Err(cause) => self.warn(&format!("{cause}; this link does not use the cache")),
            }
        }
        Ok(())
    }

    fn warn(&self, warning: &str) {
        (self.observer)(Event::Warning(warning));
    }

    fn check_cancelled(&self) -> Result<(), Error> {
        if self.options.cancelled.load(Ordering::Relaxed) {
            return Err(Error::new(ErrorKind::Cancelled, &self.jobs.name, "cancelled"));
        }
        Ok(())
    }
}
