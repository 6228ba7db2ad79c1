//! Types.

use hashbrown::{HashMap, HashSet};

use super::op::TypeId;
use super::pool::Interner;
use crate::format::types as code;

/// A type, as a file has it or as a module does: the children are numbers in that one's table.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub code: u32,
    /// The record's operands that are not types.
    pub numbers: Vec<u64>,
    pub children: Vec<TypeId>,
    pub name: Vec<u8>,
}

impl Type {
    pub fn new(code: u32, number: u64, children: Vec<TypeId>) -> Self {
        Self { code, numbers: vec![number], children, name: Vec::new() }
    }

    /// Whether the type differs from others with the same contents.
    pub fn has_identity(&self) -> bool {
        matches!(self.code, code::NAMED_STRUCT | code::OPAQUE)
    }
}

#[derive(Default)]
pub struct Types {
    types: Interner<Type>,
    names: HashSet<Vec<u8>>,
    /// The last suffix given to each name that was wanted twice.
    suffixes: HashMap<Vec<u8>, u32>,
    /// For each layout, the struct that those of other modules merge into.
    by_layout: HashMap<(Vec<u64>, Vec<TypeId>), TypeId>,
}

impl std::ops::Index<TypeId> for Types {
    type Output = Type;

    fn index(&self, id: TypeId) -> &Type {
        &self.types.items()[id.index()]
    }
}

impl Types {
    pub fn len(&self) -> usize {
        self.types.items().len()
    }

    /// Adds a type. One with an identity is always new, and gets a suffix if its name is taken.
    pub fn add(&mut self, mut new: Type) -> TypeId {
        if !new.has_identity() {
            return TypeId(self.types.intern(new));
        }
        if !new.name.is_empty() {
            let wanted = new.name.clone();
            while self.names.contains(&new.name) {
                let suffix = self.suffixes.entry(wanted.clone()).or_default();
                *suffix += 1;
                new.name = [&wanted, format!(".{suffix}").as_bytes()].concat();
            }
            self.names.insert(new.name.clone());
        }
        TypeId(self.types.push(new))
    }

    pub fn integer(&mut self, bits: u64) -> TypeId {
        self.add(Type::new(code::INTEGER, bits, Vec::new()))
    }

    pub fn pointer(&mut self, address_space: u32) -> TypeId {
        self.add(Type::new(code::POINTER, address_space.into(), Vec::new()))
    }

    /// The struct that stands for all those with the layout of `like`.
    pub fn representative(&self, like: &Type) -> Option<TypeId> {
        let layout = (like.numbers.clone(), like.children.clone());
        let found = self.by_layout.get(&layout).copied();
        found.filter(|_| like.code == code::NAMED_STRUCT)
    }

    /// Lets a struct stand for its layout, unless one already does.
    pub fn nominate(&mut self, id: TypeId) {
        let candidate = &self.types.items()[id.index()];
        if candidate.code == code::NAMED_STRUCT {
            let layout = (candidate.numbers.clone(), candidate.children.clone());
            self.by_layout.entry(layout).or_insert(id);
        }
    }
}
