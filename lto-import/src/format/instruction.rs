//! The records of a function's body.

use super::Field::{self, *};

pub const BLOCK_COUNT: u32 = 1;
pub const INVOKE: u32 = 13;
pub const SELECT: u32 = 29;
pub const SAME_LOCATION: u32 = 33;
pub const CALL: u32 = 34;
pub const LOCATION: u32 = 35;
pub const STORE: u32 = 44;
pub const ATOMIC_STORE: u32 = 45;
/// Belongs to the call that follows it.
pub const BUNDLE: u32 = 55;
pub const CALL_BRANCH: u32 = 57;
/// A debug record that holds its value itself, and not through metadata.
pub const DEBUG_SIMPLE_VALUE: u32 = 64;

pub const CALL_HAS_TYPE: u64 = 1 << 15;
pub const CALL_HAS_FAST_MATH: u64 = 1 << 17;
pub const BUNDLE_INPUT_IS_METADATA: u64 = 0x8000_0000;

/// Records of the blocks inside a function.
pub const VALUE_NAME: u32 = 1;
pub const BLOCK_NAME: u32 = 2;
pub const VALUE_USE_ORDER: u32 = 1;
pub const BLOCK_USE_ORDER: u32 = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Not an instruction.
    Note,
    /// An instruction without a result.
    Effect,
    /// An instruction with a result.
    Result,
    /// An instruction with a result unless its function type returns void.
    Call,
}

pub struct Schema {
    pub name: &'static str,
    pub role: Role,
    pub ends_block: bool,
    pub fields: &'static [Field],
}

const FLAGS: Field = Optional(&[Number]);

#[rustfmt::skip]
#[inline]
pub fn schema(code: u32) -> Option<Schema> {
    use Role::{Effect, Note, Result};
    let within = |name, role, fields| Schema { name, role, ends_block: false, fields };
    let ending = |name, role, fields| Schema { name, role, ends_block: true, fields };
    Some(match code {
        2 => within("binary operator", Result, &[Typed, Relative, Number, FLAGS]),
        3 => within("cast", Result, &[Typed, Type, Number, FLAGS]),
        6 => within("extractelement", Result, &[Typed, Typed]),
        7 => within("insertelement", Result, &[Typed, Relative, Typed]),
        8 => within("shufflevector", Result, &[Typed, Relative, Typed]),
        10 => ending("ret", Effect, &[Optional(&[Typed])]),
        11 => ending("br", Effect, &[BasicBlock, Optional(&[BasicBlock, Relative])]),
        12 => ending("switch", Effect, &[Type, Relative, BasicBlock, Repeat(&[Value, BasicBlock])]),
        INVOKE => ending("invoke", Role::Call, &[Attributes, Number, BasicBlock, BasicBlock, Call]),
        15 => ending("unreachable", Effect, &[]),
        16 => within("phi", Result, &[Type, Repeat(&[Signed, BasicBlock]), FLAGS]),
        19 => within("alloca", Result, &[Type, Type, Value, Number, Optional(&[Number])]),
        20 => within("load", Result, &[Typed, Type, Number, Number]),
        23 => within("va_arg", Result, &[Type, Relative, Type]),
        26 => within("extractvalue", Result, &[Typed, Number, Repeat(&[Number])]),
        27 => within("insertvalue", Result, &[Typed, Typed, Number, Repeat(&[Number])]),
        28 => within("comparison", Result, &[Typed, Relative, Number, FLAGS]),
        SELECT => within("select", Result, &[Typed, Relative, Typed, FLAGS]),
        31 => ending("indirectbr", Effect, &[Type, Relative, Repeat(&[BasicBlock])]),
        SAME_LOCATION => within("repeated location", Note, &[]),
        CALL => within("call", Role::Call, &[Attributes, CallFlags, Call]),
        LOCATION => within("location", Note, &[Number, Number, Node, Node, Number, Number, Number]),
        36 => within("fence", Effect, &[Number, SyncScope]),
        39 => ending("resume", Effect, &[Typed]),
        41 => within("atomic load", Result, &[Typed, Type, Number, Number, Number, SyncScope]),
        43 => within("getelementptr", Result, &[Number, Type, Typed, Repeat(&[Typed])]),
        STORE => within("store", Effect, &[Typed, Typed, Number, Number]),
        ATOMIC_STORE => within("atomic store", Effect,
            &[Typed, Typed, Number, Number, Number, SyncScope]),
        46 => within("cmpxchg", Result,
            &[Typed, Typed, Relative, Number, Number, SyncScope, Number, Number, Number]),
        47 => within("landingpad", Result, &[Type, Number, Counted(&[Number, Typed])]),
        48 => ending("cleanupret", Effect, &[Relative, Optional(&[BasicBlock])]),
        49 => ending("catchret", Effect, &[Relative, BasicBlock]),
        50 => within("catchpad", Result, &[Relative, Counted(&[Typed])]),
        51 => within("cleanuppad", Result, &[Relative, Counted(&[Typed])]),
        52 => ending("catchswitch", Result,
            &[Relative, Counted(&[BasicBlock]), Optional(&[BasicBlock])]),
        BUNDLE => within("operand bundle", Note, &[BundleTag, Repeat(&[BundleInput])]),
        56 => within("unary operator", Result, &[Typed, Number, FLAGS]),
        CALL_BRANCH => ending("callbr", Role::Call,
            &[Attributes, Number, BasicBlock, Counted(&[BasicBlock]), Call]),
        58 => within("freeze", Result, &[Typed]),
        59 => within("atomicrmw", Result,
            &[Typed, Typed, Number, Number, Number, SyncScope, Number]),
        60 => within("blockaddress users", Note, &[Repeat(&[Value])]),
        61 => within("dbg_value", Note, &[Metadata; 4]),
        62 => within("dbg_declare", Note, &[Metadata; 4]),
        63 => within("dbg_assign", Note, &[Metadata; 7]),
        DEBUG_SIMPLE_VALUE => within("dbg_value", Note, &[Metadata, Metadata, Metadata, Relative]),
        65 => within("dbg_label", Note, &[Metadata; 2]),
        66 => within("dbg_declare_value", Note, &[Metadata; 4]),
        _ => return None,
    })
}

pub fn is_call(code: u32) -> bool {
    matches!(code, CALL | INVOKE | CALL_BRANCH)
}

pub fn is_location(code: u32) -> bool {
    matches!(code, LOCATION | SAME_LOCATION)
}

/// A debug record follows, in the file, the instruction that it precedes in the function.
pub fn is_debug_record(code: u32) -> bool {
    (61..=66).contains(&code)
}
