//! Reading a module's flags.

use super::{Module, NodeId, Op, StringId};
use crate::error::{Result, bail};

pub const MODULE_FLAGS: &[u8] = b"llvm.module.flags";

/// What happens when two modules have a flag with the same key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Behavior {
    Error,
    Warning,
    Require,
    Override,
    Append,
    AppendUnique,
    Max,
    Min,
}

#[derive(Clone, Copy)]
pub struct Flag {
    pub node: NodeId,
    pub behavior: Behavior,
    pub key: StringId,
    pub value: Op,
}

impl Module {
    pub fn as_flag(&self, node: NodeId) -> Result<Flag> {
        let Some(&[behavior, key, value]) = self.metadata.as_tuple(node.into()) else {
            bail!(Damaged, "a module flag does not have three parts");
        };
        let Some(key) = self.metadata.as_string(key) else {
            bail!(Damaged, "a module flag has no key");
        };
        let behavior = match self.as_integer(behavior) {
            Some(1) => Behavior::Error,
            Some(2) => Behavior::Warning,
            Some(3) => Behavior::Require,
            Some(4) => Behavior::Override,
            Some(5) => Behavior::Append,
            Some(6) => Behavior::AppendUnique,
            Some(7) => Behavior::Max,
            Some(8) => Behavior::Min,
            _ => bail!(Damaged, "a module flag has an unknown behavior"),
        };
        Ok(Flag { node, behavior, key, value })
    }

    /// The integer that a metadata operand wraps.
    pub fn as_integer(&self, op: Op) -> Option<i64> {
        self.constants.as_integer(self.metadata.as_constant(op)?, &self.pool)
    }
}
