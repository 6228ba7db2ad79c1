//! What reading or writing can fail with.

use alloc::boxed::Box;
use alloc::string::{String, ToString};
use core::fmt;

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The bytes are not in the expected format at all.
    UnknownFormat,
    /// The format is known, but this version, method or variant of it is not.
    Unsupported,
    /// An offset or a size points past the end of the data.
    OutOfBounds,
    /// The data contradicts itself or the format.
    Malformed,
    /// The data is past one of the [`limits`](crate::limits).
    Limit,
    /// The chosen format cannot hold what was to be written.
    Unrepresentable,
    /// A file could not be read.
    Io,
}

/// A failure with its cause and, for bad input, its place.
///
/// It prints as `SOURCE: byte OFFSET: CAUSE`, less the parts that it does not have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    source_name: Option<String>,
    offset: Option<u64>,
    cause: String,
}

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Where the faulty field is, counted from the start of the input, or of the archive member
    /// or decompressed bundle that the message names.
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            kind,
            source_name: None,
            offset: None,
            cause: cause.to_string(),
        }))
    }

    #[cold]
    pub(crate) fn at(offset: u64, kind: ErrorKind, cause: impl fmt::Display) -> Self {
        let mut error = Self::new(kind, cause);
        error.0.offset = Some(offset);
        error
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.source_name {
            write!(f, "{name}: ")?;
        }
        if let Some(offset) = self.offset {
            write!(f, "byte {offset}: ")?;
        }
        f.write_str(&self.cause)
    }
}
