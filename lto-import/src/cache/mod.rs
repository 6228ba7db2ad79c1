//! A folder of build results that several processes can share. It needs the feature `cache`.
//!
//! ```
//! use lto_import::cache::{Cache, Key};
//!
//! let folder = tempfile::tempdir()?;
//! let cache = Cache::new(folder.path()).size_limit(64 << 20);
//! let key = Key::builder("my object files 1").field("int x;").field("-O2").finish();
//!
//! assert_eq!(cache.get(&key), None);
//! cache.put(&key, b"the object")?;
//! assert_eq!(cache.get(&key).as_deref(), Some(&b"the object"[..]));
//! # Ok::<(), std::io::Error>(())
//! ```

mod key;
mod space;

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process,
    sync::atomic::{AtomicU64, Ordering},
    time::SystemTime,
};

pub use key::{Key, KeyBuilder};
use space::SizeFile;

/// The folder that holds everything, and the version of this layout:
///
/// - `KEY.entry`: the value, then its hash keyed with KEY. Its time is that of its last use.
/// - `KEY.UNIQUE.partial`: an entry that is being written.
/// - `size`: see [`SizeFile`].
const LAYOUT: &str = "entries-v1";
const ENTRY: &str = "entry";
const PARTIAL: &str = "partial";

/// Values by [`Key`], on disk.
///
/// - An entry appears whole or not at all, and is checked whenever it is read.
/// - Threads and processes can use one folder at the same time. Readers never wait.
/// - Past the size limit, the entries that were used longest ago are removed. No other file is.
///
/// The check finds damage, not forgery: whoever can write to the folder decides what it returns.
#[derive(Clone, Debug)]
pub struct Cache {
    folder: PathBuf,
    size_limit: u64,
}

impl Cache {
    /// The size limit unless [`size_limit`](Self::size_limit) sets another: 5 GiB.
    pub const DEFAULT_SIZE_LIMIT: u64 = 5 << 30;

    /// The cache in `folder`. This touches no file: the first [`put`](Self::put) makes the folder.
    pub fn new(folder: impl AsRef<Path>) -> Self {
        Self { folder: folder.as_ref().join(LAYOUT), size_limit: Self::DEFAULT_SIZE_LIMIT }
    }

    /// Sets how many bytes the entries may take in all. Each takes 32 more than its value.
    #[must_use]
    pub fn size_limit(mut self, bytes: u64) -> Self {
        self.size_limit = bytes;
        self
    }

    /// A second, small cache in the same folder, for what only saves time on this machine.
    #[cfg(feature = "distribute")]
    pub(crate) fn notes(&self) -> Self {
        Self { folder: self.folder.with_file_name("notes-v1"), size_limit: self.size_limit / 64 }
    }

    /// The value of `key`. An entry that is damaged or cannot be read counts as absent.
    pub fn get(&self, key: &Key) -> Option<Vec<u8>> {
        let path = self.entry(key);
        // Opening a pipe would wait for a writer.
        fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
        let mut file = File::open(path).ok()?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let value = key.checked(bytes)?;
        // A cache that we may only read still serves.
        let _ = file.set_modified(SystemTime::now());
        Some(value)
    }

    /// Makes `value` the value of `key`, and removes old entries to stay within the size limit. A
    /// value that alone would pass the limit is not stored.
    ///
    /// # Errors
    ///
    /// If the folder cannot be written. The message names it.
    pub fn put(&self, key: &Key, value: &[u8]) -> io::Result<()> {
        self.store(key, value).map_err(|error| {
            let message = format!("{}: cannot write to the cache: {error}", self.folder.display());
            io::Error::new(error.kind(), message)
        })
    }

    fn store(&self, key: &Key, value: &[u8]) -> io::Result<()> {
        let size = (value.len() + blake3::OUT_LEN) as u64;
        if size > self.size_limit {
            return Ok(());
        }
        fs::create_dir_all(&self.folder)?;
        let (partial, mut file) = self.create_partial(key)?;
        // There is no `fsync`: what a crash leaves of an entry fails its check.
        let publish = || {
            file.write_all(value)?;
            file.write_all(&key.checksum(value))?;
            // By the clock that `get` uses, which is finer than the file system's.
            let _ = file.set_modified(SystemTime::now());
            drop(file);
            let mut size_file = SizeFile::lock(&self.folder);
            size_file.reserve(size, self.size_limit)?;
            fs::rename(&partial, self.entry(key))
        };
        publish().inspect_err(|_| drop(fs::remove_file(&partial)))
    }

    fn entry(&self, key: &Key) -> PathBuf {
        self.folder.join(format!("{key}.{ENTRY}"))
    }

    fn create_partial(&self, key: &Key) -> io::Result<(PathBuf, File)> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        loop {
            let count = COUNT.fetch_add(1, Ordering::Relaxed);
            let path = self.folder.join(format!("{key}.{}-{count}.{PARTIAL}", process::id()));
            match File::create_new(&path) {
                // A process on another machine can have our ID.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                file => return Ok((path, file?)),
            }
        }
    }
}
