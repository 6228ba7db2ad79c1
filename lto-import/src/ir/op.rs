//! Operands that know what they refer to.

/// The meaning of an operand's payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The number itself.
    Number,
    /// A number too large for a payload, in the pool.
    WideNumber,
    /// A string in the pool, one operand a byte.
    Bytes,
    /// A run of numbers in the pool.
    Numbers,
    Type,
    Attributes,
    SyncScope,
    BundleTag,
    Constant,
    /// An argument or an instruction's result, counted from the function's first argument.
    Local,
    Metadata,
    /// In a body, starts a record that is not an instruction. The payload is its code.
    Note,
    /// Starts an instruction without a result.
    Effect,
    /// Starts an instruction with a result.
    Result,
}

/// How a reference is written in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Absolute,
    Relative,
    Signed,
    /// For metadata, counted from 1. For a type, present only after a forward reference.
    Optional,
}

/// A kind, an encoding and a payload in 32 bits.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Op(u32);

impl Op {
    /// The number 0, which is also how a missing node or attribute list is written.
    pub const NONE: Self = Self(0);
    const PAYLOAD_SHIFT: u32 = 6;

    /// A payload over [`crate::limits::ITEMS`] is cut short. `Module::check_limits` finds that out
    /// before anything is written.
    #[inline]
    pub fn encoded(kind: Kind, encoding: Encoding, payload: u32) -> Self {
        Self(payload << Self::PAYLOAD_SHIFT | (encoding as u32) << 4 | kind as u32)
    }

    #[inline]
    pub fn new(kind: Kind, payload: u32) -> Self {
        Self::encoded(kind, Encoding::Absolute, payload)
    }

    #[inline]
    pub fn bits(self) -> u64 {
        self.0.into()
    }

    #[inline]
    pub fn kind(self) -> Kind {
        match self.0 & 15 {
            0 => Kind::Number,
            1 => Kind::WideNumber,
            2 => Kind::Bytes,
            3 => Kind::Numbers,
            4 => Kind::Type,
            5 => Kind::Attributes,
            6 => Kind::SyncScope,
            7 => Kind::BundleTag,
            8 => Kind::Constant,
            9 => Kind::Local,
            10 => Kind::Metadata,
            11 => Kind::Note,
            12 => Kind::Effect,
            _ => Kind::Result,
        }
    }

    #[inline]
    pub fn encoding(self) -> Encoding {
        match self.0 >> 4 & 3 {
            0 => Encoding::Absolute,
            1 => Encoding::Relative,
            2 => Encoding::Signed,
            _ => Encoding::Optional,
        }
    }

    #[inline]
    pub fn payload(self) -> u32 {
        self.0 >> Self::PAYLOAD_SHIFT
    }

    #[inline]
    pub fn with_payload(self, payload: u32) -> Self {
        Self(payload << Self::PAYLOAD_SHIFT | self.0 & ((1 << Self::PAYLOAD_SHIFT) - 1))
    }

    /// The payload, if the operand is of this kind.
    #[inline]
    pub fn get(self, kind: Kind) -> Option<u32> {
        (self.0 & 15 == kind as u32).then_some(self.payload())
    }

    #[inline]
    pub fn starts_record(self) -> bool {
        self.0 & 15 >= Kind::Note as u32
    }

    #[inline]
    pub fn starts_instruction(self) -> bool {
        self.0 & 15 >= Kind::Effect as u32
    }

    #[inline]
    pub fn is_value(self) -> bool {
        matches!(self.kind(), Kind::Constant | Kind::Local)
    }
}

/// Declares the number of an entry in one of a module's tables.
macro_rules! id {
    ($name:ident) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub u32);

        impl $name {
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
    ($name:ident, $kind:ident, $accessor:ident) => {
        id!($name);

        impl From<$name> for Op {
            fn from(id: $name) -> Op {
                Op::new(Kind::$kind, id.0)
            }
        }

        impl Op {
            #[inline]
            pub fn $accessor(self) -> Option<$name> {
                self.get(Kind::$kind).map($name)
            }
        }
    };
}

id!(StringId, Bytes, as_bytes);
id!(TypeId, Type, as_type);
id!(AttributesId, Attributes, as_attributes);
id!(ConstantId, Constant, as_constant);
id!(NodeId, Metadata, as_node);
id!(GlobalId);
id!(GroupId);

impl NodeId {
    /// The node as an operand of another.
    pub fn operand(self) -> Op {
        Op::encoded(Kind::Metadata, Encoding::Optional, self.0)
    }
}
