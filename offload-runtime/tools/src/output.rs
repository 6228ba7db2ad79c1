//! Writing without allocating, as a signal handler must.

use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::path::PathBuf;

/// A file for a tool's results.
pub struct Target {
    pub(crate) path: PathBuf,
    pub(crate) rank: Option<u32>,
    /// No other rank writes it, and `offload run` has not emptied it.
    pub(crate) is_own: bool,
}

impl Target {
    /// `%r` in the path stands for the rank.
    pub fn new(path: PathBuf, rank: Option<u32>) -> Self {
        let ranked = path.to_str().filter(|it| it.contains("%r"));
        let ranked = ranked.map(|it| it.replace("%r", &rank.unwrap_or(0).to_string()));
        Self { is_own: ranked.is_some(), path: ranked.map_or(path, PathBuf::from), rank }
    }
}

pub fn stderr() -> ManuallyDrop<File> {
    // SAFETY: the descriptor is only borrowed.
    ManuallyDrop::new(unsafe { File::from_raw_fd(2) })
}

/// Like `BufWriter`, in memory that is already there. It must be flushed.
pub struct Buffered<'a> {
    file: &'a File,
    room: &'a mut [u8],
    used: usize,
}

impl<'a> Buffered<'a> {
    pub fn new(file: &'a File, room: &'a mut [u8]) -> Self {
        Self { file, room, used: 0 }
    }
}

impl Write for Buffered<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self.room.get_mut(self.used..self.used + bytes.len()) {
            Some(room) => {
                room.copy_from_slice(bytes);
                self.used += bytes.len();
                Ok(())
            }
            None => self.flush().and_then(|()| self.file.write_all(bytes)),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.write_all(&self.room[..std::mem::take(&mut self.used)])
    }
}

/// Standard error gets a short text in one piece.
pub fn print(text: std::fmt::Arguments<'_>) {
    let (file, mut room) = (stderr(), [0; 1024]);
    let mut out = Buffered::new(&file, &mut room);
    let _ = out.write_fmt(text).and_then(|()| out.flush());
}
