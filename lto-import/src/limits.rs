//! Limits on what a file may hold. The crate's README states them.

use crate::error::{Result, bail};

/// Types, constants, metadata nodes, globals and the values of one function: of each.
pub const ITEMS: usize = 1 << 26;
/// Types inside types, and constants inside constants. Nothing else is walked by recursion.
pub const NESTING: usize = 1024;
/// Operands of one abbreviation. Each may yield a value without taking a bit of the file.
pub const ABBREVIATION_OPERANDS: u64 = 256;
/// Bytes of one all-zero global that is read as section contents.
pub const ZERO_BYTES: u64 = 1 << 30;

/// Checks a count, or the number of an item.
#[inline]
pub fn item(number: u64) -> Result<u32> {
    if number >= ITEMS as u64 {
        bail!(Limit, "{number} is over the limit of {ITEMS} items of a kind");
    }
    Ok(number as u32)
}
