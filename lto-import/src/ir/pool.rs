//! Tables that give equal entries the same number. Numbers follow the order of insertion, so
//! nothing that is written depends on a hash.

use std::hash::{BuildHasher, Hash};

use hashbrown::{DefaultHashBuilder, HashTable};

use super::op::{Kind, Op, StringId};
use crate::limits;

pub struct Interner<T> {
    items: Vec<T>,
    table: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { items: Vec::new(), table: HashTable::new(), hasher: DefaultHashBuilder::default() }
    }
}

impl<T: Hash + Eq> Interner<T> {
    pub fn find(&self, item: &T) -> Option<u32> {
        let equal = |&number: &u32| self.items[number as usize] == *item;
        self.table.find(self.hasher.hash_one(item), equal).copied()
    }

    pub fn intern(&mut self, item: T) -> u32 {
        self.find(&item).unwrap_or_else(|| {
            let hash = self.hasher.hash_one(&item);
            let number = self.push(item);
            let rehash = |&number: &u32| self.hasher.hash_one(&self.items[number as usize]);
            self.table.insert_unique(hash, number, rehash);
            number
        })
    }

    /// Adds an entry that is equal to no other.
    pub fn push(&mut self, item: T) -> u32 {
        self.items.push(item);
        self.items.len() as u32 - 1
    }

    pub fn items(&self) -> &[T] {
        &self.items
    }
}

/// Strings and large numbers.
#[derive(Default)]
pub struct Pool {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// Each string with its hash: names are long, and growing the table should not read them.
    table: HashTable<(u32, StringId)>,
    hasher: DefaultHashBuilder,
    numbers: Interner<u64>,
}

/// The table takes its bucket from the low bits of a hash and its tag from the high ones.
pub(super) fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Pool {
    pub fn len(&self) -> usize {
        self.ends.len().max(self.numbers.items.len())
    }

    pub fn string(&self, id: StringId) -> &[u8] {
        let start = id.index().checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.bytes[start..self.ends[id.index()]]
    }

    fn find_hashed(&self, hash: u32, string: &[u8]) -> Option<StringId> {
        let equal = |&(other, id): &(u32, StringId)| other == hash && self.string(id) == string;
        self.table.find(spread(hash), equal).map(|entry| entry.1)
    }

    pub fn find(&self, string: &[u8]) -> Option<StringId> {
        self.find_hashed(self.hasher.hash_one(string) as u32, string)
    }

    pub fn intern(&mut self, string: &[u8]) -> StringId {
        let hash = self.hasher.hash_one(string) as u32;
        self.find_hashed(hash, string).unwrap_or_else(|| {
            let id = StringId(self.ends.len() as u32);
            self.bytes.extend_from_slice(string);
            self.ends.push(self.bytes.len());
            self.table.insert_unique(spread(hash), (hash, id), |entry| spread(entry.0));
            id
        })
    }

    #[inline]
    pub fn number(&mut self, value: u64) -> Op {
        if value < limits::ITEMS as u64 {
            Op::new(Kind::Number, value as u32)
        } else {
            Op::new(Kind::WideNumber, self.numbers.intern(value))
        }
    }

    /// The value of an operand made by [`Self::number`].
    #[inline]
    pub fn value(&self, op: Op) -> u64 {
        match op.get(Kind::WideNumber) {
            Some(number) => self.numbers.items[number as usize],
            None => op.payload().into(),
        }
    }

    /// Packs a run of numbers into one operand, seven bits to a byte.
    pub fn numbers(&mut self, values: &[u64]) -> Op {
        let mut packed = Vec::with_capacity(values.len());
        for &(mut value) in values {
            while value >= 0x80 {
                packed.push(value as u8 | 0x80);
                value >>= 7;
            }
            packed.push(value as u8);
        }
        Op::new(Kind::Numbers, self.intern(&packed).0)
    }

    /// The values of an operand made by [`Self::numbers`].
    pub fn values(&self, op: Op) -> impl Iterator<Item = u64> {
        let packed = self.string(StringId(op.payload()));
        let join = |value, byte: &u8| value << 7 | u64::from(byte & 0x7f);
        let numbers = packed.split_inclusive(|&byte| byte < 0x80);
        numbers.map(move |bytes| bytes.iter().rev().fold(0, join))
    }
}
