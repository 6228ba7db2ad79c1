//! A device's data environment: which host memory has a copy there, and why.
//!
//! A construct is first flattened into a [`Plan`] of plain sections. It then changes the count of
//! each mapping that it touches once on entry and once on exit, however many of its sections lie
//! in that mapping.
//!
//! If all its data is present, that takes only the table's read lock. Otherwise it does its
//! bookkeeping under the write lock, allocates and copies with no lock held, and takes the write
//! lock again to finish. In between, mappings that it makes or removes are *settling*, and others
//! that it copies are *pinned*. A construct that runs into those drops all that it has and tries
//! again, so none ever waits while it holds something.

mod enter;
mod exit;
mod plan;
mod query;
mod table;
mod transfer;

pub use self::enter::{padding_for, write_pointer};
pub use self::plan::{Link, LinkRule, MapType, Plan, Role, Section};
pub use self::table::{Mapping, Origin, Table};
use crate::sync::ReadMostly;

#[derive(Default)]
pub struct Environment {
    pub(super) table: ReadMostly<Table>,
}
