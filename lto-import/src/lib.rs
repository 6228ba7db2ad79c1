#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod error;
mod limits;

mod bitstream;

mod format;

mod ir;

mod read;
mod write;

mod source;

mod summary;

mod linkage;
mod mover;

mod import;
mod link;
mod report;

#[cfg(feature = "cache")]
pub mod cache;
#[cfg(feature = "distribute")]
pub mod distribute;

pub use error::{Error, ErrorKind};
pub use import::{Importer, RelocationModel};
pub use read::origin::Origin;
pub use read::section::{SectionGlobal, section_globals};
pub use report::{Imported, IndexNeed, Linked, Stats};
pub use source::{FileSource, OpenModule, SharedSource, Source};
pub use summary::{Index, Plan, PlannedSource, PlannedSymbol, SymbolKind};
