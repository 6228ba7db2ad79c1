//! The second half of a link: run the compiler for each job that the cache lacks.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering;

use super::jobs::Job;
use super::object::Compiled;
use super::prepare::CompileInputs;
use super::{Error, ErrorKind, Event, Link, parallel};
use crate::summary::shipped;

/// clang prints these when a back end fails, and yet exits with 0.
const QUIET_FAILURES: [&str; 2] = ["Error running ThinLTO backend", "Error loading"];

pub struct Compile<'a> {
    pub job: &'a Job,
    /// `None` if the job runs as lld asked.
    pub inputs: Option<CompileInputs>,
}

impl Compile<'_> {
    fn bytes(&self) -> u64 {
        let size = |path| fs::metadata(path).map_or(0, |metadata| metadata.len());
        let asked = || self.job.inputs.iter().map(size).sum();
        self.inputs.as_ref().map_or_else(asked, |inputs| inputs.bytes)
    }
}

impl Link<'_> {
    /// Returns the size of the files that the compiles were given.
    pub(super) fn compile_all(&self, mut compiles: Vec<Compile<'_>>) -> Result<u64, Error> {
        // A long compile that started last would leave the other workers idle.
        compiles.sort_by_cached_key(|compile| Reverse(compile.bytes()));
        let mut bytes = compiles.iter().map(Compile::bytes).sum();
        let empty_index = shipped::empty();
        if compiles.iter().flat_map(|compile| &compile.inputs).any(|s| s.index.is_none()) {
            bytes += empty_index.len() as u64;
        }
        let empty_index = self.ship("empty.index", &empty_index)?;
        parallel::try_map(self.options.parallel.get(), &compiles, |_, Compile { job, inputs }| {
            self.check_cancelled()?;
            let messages = match inputs {
                Some(inputs) => self.compile_shipment(job, inputs, &empty_index)?,
                None => self.compile_as_asked(job)?,
            };
            self.finish(&messages);
            Ok(())
        })?;
        Ok(bytes)
    }

    /// It runs here, since workers may see nothing but the work folder.
    fn compile_as_asked(&self, job: &Job) -> Result<String, Error> {
        let words = self.jobs.command.iter().chain(&job.args).map(OsString::from).collect();
        let _ = fs::remove_file(job.object());
        self.run_compiler(job, words, job.object()).inspect_err(|_| {
            let _ = fs::remove_file(job.object());
        })
    }

    fn compile_shipment(
        &self,
        job: &Job,
        inputs: &CompileInputs,
        empty_index: &Path,
    ) -> Result<String, Error> {
        let object = inputs.module.with_extension("o");
        let mut index = OsString::from("-fthinlto-index=");
        index.push(inputs.index.as_deref().unwrap_or(empty_index));
        let mut words = self.options.launcher.clone();
        words.extend(self.jobs.command.iter().map(OsString::from));
        words.extend(["-mllvm", "-thinlto-assume-merged", "-x", "ir"].map(OsString::from));
        words.extend([(&inputs.module).into(), index, "-o".into(), (&object).into()]);
        let messages = self.run_compiler(job, words, &object)?;

        // A launcher's own words, such as a job's number, would be untrue on a later hit.
        let kept = if self.options.launcher.is_empty() { messages.as_bytes() } else { &[] };
        let compiled = Compiled::new(kept, &fs::read(&object).map_err(Error::io("read", &object))?);
        compiled.write_object(job.object())?;
        if let (Some(cache), Some(identity), Some(key)) =
            (&self.options.cache, &self.identity, &inputs.key)
            && identity.still_holds()
            && let Err(error) = cache.put(key, compiled.entry())
            && !self.cache_has_failed.swap(true, Ordering::Relaxed)
        {
            self.warn(&error.to_string());
        }
        for file in [&object, &inputs.module] {
            let _ = fs::remove_file(file);
        }
        Ok(messages)
    }

    /// Returns what the command printed.
    fn run_compiler(
        &self,
        job: &Job,
        words: Vec<OsString>,
        object: &Path,
    ) -> Result<String, Error> {
        let program = words[0].display();
        let failure =
            |cause: String| Error::new(ErrorKind::Compile, job.module(), cause.trim_end());
        let output = Command::new(&words[0]).args(&words[1..]).stdin(Stdio::null()).output();
        let output = output.map_err(|error| failure(format!("cannot run {program}: {error}")))?;
        self.check_cancelled()?;
        let messages =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let cause = if !output.status.success() {
            format!("failed ({})", output.status)
        } else if messages.lines().any(|line| QUIET_FAILURES.iter().any(|f| line.starts_with(f))) {
            "failed".to_owned()
        } else if !fs::metadata(object).is_ok_and(|metadata| metadata.len() > 0) {
            format!("wrote no object to {}", object.display())
        } else {
            return Ok(messages);
        };
        Err(failure(format!("{program} {cause}\n{messages}")))
    }

    pub(super) fn finish(&self, messages: &str) {
        if !messages.is_empty() {
            (self.observer)(Event::Messages(messages));
        }
        (self.observer)(Event::Finished);
    }
}
