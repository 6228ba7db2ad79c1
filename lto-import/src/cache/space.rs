//! Keeping the cache within its size limit.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Read, Seek, Write},
    path::Path,
    thread,
    time::{Duration, Instant, SystemTime},
};

use super::{ENTRY, PARTIAL};

/// A process that was suspended while it held the lock must not stop all others.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);
/// A partial entry of this age has lost its writer.
const ABANDONED_AFTER: Duration = Duration::from_secs(60 * 60);

/// The file `size`, locked: an upper bound on the bytes of all entries, then its complement as a
/// check. It spares most writers a look at every entry.
pub(super) struct SizeFile<'a> {
    folder: &'a Path,
    file: Option<File>,
    locked: bool,
}

impl<'a> SizeFile<'a> {
    pub fn lock(folder: &'a Path) -> Self {
        let mut options = File::options();
        let file = options.read(true).write(true).create(true).open(folder.join("size")).ok();
        let file = file.filter(|file| file.metadata().is_ok_and(|data| data.is_file()));
        let locked = file.as_ref().is_some_and(wait_for_lock);
        Self { folder, file, locked }
    }

    /// Makes room for a new entry, and counts it. Without the lock the count could be stale, so
    /// the entries are counted anew.
    pub fn reserve(&mut self, size: u64, limit: u64) -> io::Result<()> {
        let total = match self.read().and_then(|total| total.checked_add(size)) {
            Some(total) if total <= limit => total,
            _ => evict(self.folder, limit - size)? + size,
        };
        if let Some(file) = &mut self.file {
            file.rewind()?;
            file.write_all([total.to_le_bytes(), (!total).to_le_bytes()].as_flattened())?;
        }
        Ok(())
    }

    fn read(&mut self) -> Option<u64> {
        let mut words = [[0; 8]; 2];
        self.file.as_mut().filter(|_| self.locked)?.read_exact(words.as_flattened_mut()).ok()?;
        let [total, check] = words.map(u64::from_le_bytes);
        (total == !check).then_some(total)
    }
}

impl Drop for SizeFile<'_> {
    fn drop(&mut self) {
        // Closing would not do, if another thread has forked meanwhile.
        if let Some(file) = &self.file {
            let _ = file.unlock();
        }
    }
}

fn wait_for_lock(file: &File) -> bool {
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return true,
            Err(TryLockError::WouldBlock) if start.elapsed() < LOCK_PATIENCE => {
                thread::sleep(Duration::from_micros(500));
            }
            Err(_) => return false,
        }
    }
}

/// Removes the least recently used entries if all take more than `room`. Returns what they take
/// afterwards.
fn evict(folder: &Path, room: u64) -> io::Result<u64> {
    let mut entries = Vec::new();
    for file in fs::read_dir(folder)? {
        let file = file?;
        let name = file.file_name();
        let Some(kind) = name.to_str().and_then(kind_of) else { continue };
        // Another process may have removed it.
        let Some(data) = file.metadata().ok().filter(fs::Metadata::is_file) else { continue };
        let used = data.modified().unwrap_or(SystemTime::UNIX_EPOCH);
        if kind == ENTRY {
            entries.push((used, data.len(), file.path()));
        } else if used.elapsed().is_ok_and(|age| age > ABANDONED_AFTER) {
            let _ = fs::remove_file(file.path());
        }
    }
    let mut total: u64 = entries.iter().map(|(_, size, _)| size).sum();
    if total > room {
        // With a tenth to spare, a full cache is not listed again for each new entry.
        let goal = room - room / 10;
        entries.sort_unstable();
        for (_, size, path) in entries {
            if total <= goal {
                break;
            }
            match fs::remove_file(path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {}
                _ => total -= size,
            }
        }
    }
    Ok(total)
}

/// [`ENTRY`] or [`PARTIAL`], if the cache made a file of this name.
fn kind_of(name: &str) -> Option<&'static str> {
    let (key, rest) = name.split_once('.')?;
    let is_hex = |digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f');
    if key.len() != 2 * blake3::OUT_LEN || !key.bytes().all(is_hex) {
        return None;
    }
    match rest.split_once('.') {
        None if rest == ENTRY => Some(ENTRY),
        Some((_, PARTIAL)) => Some(PARTIAL),
        _ => None,
    }
}
