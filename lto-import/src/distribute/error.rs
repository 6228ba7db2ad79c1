//! Why a distribution failed.

use std::fmt::Display;
use std::io;
use std::path::Path;

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The list of jobs is not one that lld writes.
    BadJobs,
    /// A file could not be read or written.
    Io,
    /// A compile could not start, failed or was killed.
    Compile,
    /// The flag given to [`Distributor::cancel_on`](super::Distributor::cancel_on) was set.
    Cancelled,
    /// An option has a value that cannot be used.
    BadOption,
}

/// A failure. The message names the file and the cause, and quotes a failed compiler.
#[derive(Debug, thiserror::Error)]
#[error("{file}: {cause}")]
pub struct Error {
    kind: ErrorKind,
    file: String,
    cause: String,
}

impl Error {
    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(super) fn new(kind: ErrorKind, file: impl Display, cause: impl Display) -> Self {
        Self { kind, file: file.to_string(), cause: cause.to_string() }
    }

    /// For `map_err`. `action` is a verb, such as "write".
    pub(super) fn io(action: &str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::new(ErrorKind::Io, path.display(), format!("cannot {action}: {error}"))
    }
}
