//! LLVM's bitstream container: blocks, records and abbreviations. It knows nothing of IR.

mod abbreviation;
mod bits;
mod block;
mod table;
#[cfg(test)]
mod tests;
mod writer;

pub use abbreviation::{Abbreviation, Scalar, Tail};
pub use bits::Bits;
pub use block::{Block, BlockInfo, Entry, Extent, Record};
pub use table::Table;
pub use writer::Writer;

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const UNABBREVIATED: u64 = 3;
const FIRST_ABBREVIATION: u64 = 4;
/// The width of abbreviation IDs outside any block.
const TOP_LEVEL_WIDTH: u32 = 2;
/// The bits that say "more follows" in four chunks of six bits.
const VBR6_MORE: u32 = 0x82_0820;
