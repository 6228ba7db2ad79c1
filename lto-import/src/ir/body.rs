//! The body of a function.

use super::op::{NodeId, Op};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attachment {
    pub kind: u32,
    pub node: NodeId,
}

/// A name or a use order belongs to a local value or to a basic block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    Local(u32),
    Block(u32),
}

#[derive(Clone, Default)]
pub struct Body {
    pub arguments: u32,
    pub blocks: u32,
    /// Records, each a starting [`Op`] and then its operands.
    pub code: Vec<Op>,
    /// Each with the number of its instruction, in that order.
    pub attachments: Vec<(u32, Attachment)>,
    /// Each with a string.
    pub names: Vec<(Subject, Op)>,
    /// Each with a run of numbers. Orders of other values do not outlive a change to the module.
    pub use_orders: Vec<(Subject, Op)>,
}

/// The length of the record at the start of `code`.
#[inline]
pub fn record_length(code: &[Op]) -> usize {
    let next = code[1..].iter().position(|op| op.starts_record());
    next.map_or(code.len(), |operands| operands + 1)
}

impl Body {
    /// Each record's starting op and its operands.
    pub fn records(&self) -> impl Iterator<Item = (Op, &[Op])> {
        let records = self.code.chunk_by(|_, next| !next.starts_record());
        records.map(|record| (record[0], &record[1..]))
    }
}
