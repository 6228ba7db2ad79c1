//! A link's work folder. One that a killed link has left is removed by the next.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{self, Path};
use std::time::Duration;

use tempfile::TempDir;

const PREFIX: &str = "thinlto-";
/// It holds the name of the link's machine, and is locked while the link runs.
const OWNER: &str = "owner-v1";
/// A shared file system may keep each machine's locks to itself.
const OTHER_MACHINES_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

pub struct WorkFolder {
    /// It is closed first: NFS cannot remove a folder with an open file.
    _owner: File,
    folder: TempDir,
}

impl WorkFolder {
    pub fn new(parent: &Path) -> io::Result<Self> {
        let parent = path::absolute(Path::new(".").join(parent))?;
        fs::create_dir_all(&parent)?;
        let machine = fs::read("/proc/sys/kernel/hostname").unwrap_or_default();
        for entry in fs::read_dir(&parent).into_iter().flatten().flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
                && entry.file_type().is_ok_and(|it| it.is_dir())
                && is_abandoned(&entry.path().join(OWNER), &machine).unwrap_or(false)
            {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent)?;
        let mut owner = File::create(folder.path().join(OWNER))?;
        // Without a lock it stays empty, and so like another machine's.
        if owner.lock().is_ok() {
            owner.write_all(&machine)?;
        }
        Ok(Self { _owner: owner, folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn is_abandoned(owner: &Path, machine: &[u8]) -> io::Result<bool> {
    let is_ours = crate::source::read_file(owner)? == machine && !machine.is_empty();
    let file = File::options().write(true).open(owner)?;
    let is_old = file.metadata()?.modified()?.elapsed().is_ok_and(|age| age > OTHER_MACHINES_AFTER);
    Ok((is_ours || is_old) && file.try_lock().is_ok())
}
