//! What the compiler of a link would do, as its driver tells with `-###`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;
use std::{env, io};

use super::Jobs;
use crate::RelocationModel;
use crate::cache::{Key, KeyBuilder};

/// With one of these, a compile writes more than its object, or imports in another way.
const OPTIONS_LEFT_TO_LLVM: [&str; 14] = [
    "dependency-file",
    "disable-whole-program-visibility",
    "enable-import-metadata",
    "ftime-trace",
    "lto-embed-bitcode",
    "opt-record-file",
    "save-temps",
    "split-dwarf-file",
    "stack-usage-file",
    "stats-file",
    "thinlto-assume-merged",
    "thinlto-move-symbols",
    "use-source-filename-for-promoted-locals",
    "whole-program-visibility",
];

/// The working directory, which reaches an object only through the module.
const OPTIONS_WITHOUT_EFFECT: [&str; 2] = ["-fdebug-compilation-dir", "-fcoverage-compilation-dir"];

/// A larger program or library is known by its size and time: hashing libLLVM takes too long.
const LARGEST_HASHED_PROGRAM: u64 = 1 << 20;

pub struct Compiler {
    /// The version, the configuration files and the like.
    notes: Vec<String>,
    /// The commands that the driver would run.
    steps: Vec<Vec<String>>,
}

impl Compiler {
    /// Fails with a cause, if the compiler does not answer as clang does.
    pub fn ask(command: &[String]) -> Result<Self, String> {
        let output = Command::new(&command[0])
            .args(&command[1..])
            .args(["-###", "-x", "ir", "-", "-fthinlto-index=-", "-o", "-"])
            .stdin(Stdio::null())
            .output()
            .map_err(|error| format!("cannot run it: {error}"))?;
        let (mut notes, mut steps) = (Vec::new(), Vec::new());
        for line in String::from_utf8_lossy(&output.stderr).lines() {
            match line.starts_with(" \"").then(|| shlex::split(line)).flatten() {
                Some(mut words) => {
                    words
                        .retain(|word| !OPTIONS_WITHOUT_EFFECT.iter().any(|o| word.starts_with(o)));
                    steps.push(words);
                }
                None => notes.push(line.to_owned()),
            }
        }
        if !output.status.success() || steps.is_empty() {
            return Err("it does not list its commands for `-###`".to_owned());
        }
        Ok(Self { notes, steps })
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().flat_map(|step| step.iter().skip(1)).map(String::as_str)
    }

    pub fn relocation_model(&self) -> Option<RelocationModel> {
        let model = self.words().skip_while(|&word| word != "-mrelocation-model").nth(1)?;
        Some(if model == "static" { RelocationModel::Static } else { RelocationModel::Pic })
    }

    /// An option under which our import and our cache cannot stand in for the compile.
    pub fn option_left_to_llvm(&self) -> Option<&str> {
        self.words().find(|word| {
            let name = word.trim_start_matches('-').split('=').next().unwrap_or_default();
            word.starts_with('-') && OPTIONS_LEFT_TO_LLVM.contains(&name)
        })
    }

    /// All that decides an object, but for the module and the index.
    pub fn identity(&self, jobs: &Jobs) -> Result<Identity, String> {
        let mut key = Key::builder("lto-import: object of a ThinLTO back end, layout 1");
        for list in [&jobs.command, &self.notes].into_iter().chain(&self.steps) {
            key = list.iter().fold(key.field(list.len().to_le_bytes()), KeyBuilder::field);
        }
        let mut programs = BTreeSet::from_iter(find_program(&jobs.command[0]));
        for program in self.steps.iter().filter_map(|step| find_program(step.first()?)) {
            programs.extend(libraries_of(&program));
            programs.insert(program);
        }
        let configurations =
            self.notes.iter().filter_map(|n| n.strip_prefix("Configuration file: "));
        let words = jobs.command[1..].iter().chain(&jobs.inputs).map(String::as_str);
        let words = words.chain(self.words()).chain(configurations);
        let named: BTreeSet<_> = words.flat_map(files_named_in).collect();

        let mut identity = Identity { key, stamps: Vec::new() };
        let programs = programs.into_iter().map(|path| (path, LARGEST_HASHED_PROGRAM));
        for (path, largest_hashed) in programs.chain(named.into_iter().map(|path| (path, u64::MAX)))
        {
            let digest = identity.watch(&path, largest_hashed);
            let digest = digest.map_err(|e| format!("cannot read {}: {e}", path.display()))?;
            identity.key = identity.key.field(digest);
        }
        Ok(identity)
    }
}

type Stamp = (u64, SystemTime);

pub struct Identity {
    key: KeyBuilder,
    stamps: Vec<(PathBuf, Stamp)>,
}

impl Identity {
    pub fn key(&self, module: &[u8], index_decisions: &[u8]) -> Key {
        self.key.clone().field(module).field(index_decisions).finish()
    }

    /// If a file has changed during the link, an object may not be the one that its key describes.
    pub fn still_holds(&self) -> bool {
        self.stamps.iter().all(|(path, then)| stamp(path).is_ok_and(|now| now == *then))
    }

    fn watch(&mut self, path: &Path, largest_hashed: u64) -> io::Result<Vec<u8>> {
        let (size, time) = stamp(path)?;
        self.stamps.push((path.to_owned(), (size, time)));
        if size > largest_hashed {
            let age = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            return Ok(format!("{} {size} {}", path.display(), age.as_nanos()).into_bytes());
        }
        Ok(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize().as_bytes().to_vec())
    }
}

fn stamp(path: &Path) -> io::Result<Stamp> {
    let metadata = fs::metadata(path)?;
    Ok((metadata.len(), metadata.modified()?))
}

fn find_program(name: &str) -> Option<PathBuf> {
    if name.contains('/') {
        return Some(name.into());
    }
    let path = env::var_os("PATH")?;
    env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file())
}

/// Most of a packaged clang is in its libraries, and they can be replaced on their own.
fn libraries_of(program: &Path) -> Vec<PathBuf> {
    let mut command = Command::new(program);
    command.arg("--version").env("LD_TRACE_LOADED_OBJECTS", "1").stdin(Stdio::null());
    let listing = command.output().map(|output| output.stdout).unwrap_or_default();
    let listing = String::from_utf8_lossy(&listing);
    let paths = listing.lines().filter_map(|line| line.split_once(" => ")?.1.rsplit_once(" (0x"));
    paths.map(|(path, _)| path.into()).collect()
}

/// No list of the options that take files can be complete, so any part that is a file counts.
fn files_named_in(word: &str) -> impl Iterator<Item = PathBuf> {
    const SEPARATORS: [char; 3] = ['=', ',', '@'];
    let tails = word.match_indices(SEPARATORS).map(|(at, _)| &word[at + 1..]);
    let parts = [word].into_iter().chain(tails).chain(word.split(SEPARATORS));
    let parts = parts.filter(|part| !part.is_empty()).map(Path::new);
    let paths = parts.flat_map(|path| [path.to_owned(), path.join("default.profdata")]);
    paths.filter(|path| path.is_file())
}
