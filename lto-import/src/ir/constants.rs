//! Constants. Each record starts with the constant's type.

use super::op::{ConstantId, GlobalId, Kind, Op, TypeId};
use super::pool::Pool;
use super::records::Records;
use crate::format::{constant as code, from_signed, to_signed};

/// The address of a global. Files have no such record: there, globals are the first values.
const GLOBAL: u32 = 0;

#[derive(Default)]
pub struct Constants(Records);

impl Constants {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// `record` is the type and then the operands.
    pub fn intern(&mut self, code: u32, record: &[Op]) -> ConstantId {
        ConstantId(self.0.intern(code, record))
    }

    pub fn replace(&mut self, id: ConstantId, code: u32, record: &[Op]) {
        self.0.replace(id.0, code, record);
    }

    pub fn address_of(&mut self, global: GlobalId, pointer: TypeId) -> ConstantId {
        self.intern(GLOBAL, &[pointer.into(), Op::new(Kind::Number, global.0)])
    }

    pub fn null(&mut self, of: TypeId) -> ConstantId {
        self.intern(code::NULL, &[of.into()])
    }

    pub fn poison(&mut self, of: TypeId) -> ConstantId {
        self.intern(code::POISON, &[of.into()])
    }

    /// A small integer that is not zero.
    pub fn integer(&mut self, of: TypeId, value: i8) -> ConstantId {
        let value = Op::new(Kind::Number, to_signed(value.into()) as u32);
        self.intern(code::INTEGER, &[of.into(), value])
    }

    pub fn code(&self, id: ConstantId) -> u32 {
        self.0.code(id.0)
    }

    pub fn type_of(&self, id: ConstantId) -> TypeId {
        TypeId(self.0.ops(id.0)[0].payload())
    }

    pub fn operands(&self, id: ConstantId) -> &[Op] {
        &self.0.ops(id.0)[1..]
    }

    /// The constants that `id` is made of.
    pub fn parts(&self, id: ConstantId) -> impl DoubleEndedIterator<Item = ConstantId> {
        self.operands(id).iter().filter_map(|op| op.as_constant())
    }

    pub fn as_global(&self, id: ConstantId) -> Option<GlobalId> {
        (self.code(id) == GLOBAL).then(|| GlobalId(self.operands(id)[0].payload()))
    }

    pub fn as_integer(&self, id: ConstantId, pool: &Pool) -> Option<i64> {
        match self.code(id) {
            code::NULL => Some(0),
            code::INTEGER => Some(from_signed(pool.value(self.operands(id)[0]))),
            _ => None,
        }
    }

    /// The global that a pointer is derived from by casts, offsets and arithmetic.
    pub fn base(&self, mut id: ConstantId) -> Option<GlobalId> {
        // A constant's parts are older than it is, so this ends.
        while let code::CAST | code::GEP | code::GEP_IN_RANGE | code::BINARY = self.code(id) {
            id = self.parts(id).next()?;
        }
        self.as_global(id)
    }
}
