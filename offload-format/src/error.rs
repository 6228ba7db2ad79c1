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
/// It prints as `FILE: byte OFFSET: CAUSE`, less the parts that it does not have, and with
/// control characters escaped.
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

    /// The name of the file, `archive(member)` or decompressed bundle at fault, if it has one.
    pub fn file(&self) -> Option<&str> {
        self.0.source_name.as_deref()
    }

    /// Where the faulty field is, counted from the start of the input, or of the archive member
    /// or decompressed bundle that the message names.
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self(Box::new(Details { kind, source_name: None, offset: None, cause: cause.to_string() }))
    }

    #[cold]
    pub(crate) fn at(offset: u64, kind: ErrorKind, cause: impl fmt::Display) -> Self {
        let mut error = Self::new(kind, cause);
        error.0.offset = Some(offset);
        error
    }

    /// Names the input, unless a place deeper inside it has been named already.
    pub(crate) fn in_source(mut self, name: &str) -> Self {
        self.0.source_name.get_or_insert_with(|| name.into());
        self
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.source_name {
            write_printable(f, name)?;
            f.write_str(": ")?;
        }
        if let Some(offset) = self.offset {
            write!(f, "byte {offset}: ")?;
        }
        write_printable(f, &self.cause)
    }
}

/// Names come from the input, and messages go to terminals.
fn write_printable(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    text.chars().try_for_each(|c| {
        let reorders = matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
 if c.is_control() || reorders {
            write!(f, "{}", c.escape_default())
        } else {
            write!(f, "{c}")
        }
    })
}
