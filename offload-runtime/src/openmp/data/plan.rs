//! One construct's map clauses, flattened, and its working state. Plans are reused, so that a warm
//! construct allocates nothing.

#![forbid(unsafe_code)]

use std::ops::Range;

use offload_plugin_api::{Direction, Error};

use super::table::{Entry, Key, ONE_DYNAMIC, ONE_HOLD, Origin, Placement, Table};
use crate::invalid;
use crate::openmp::source::{Name, Variable};

bitflags::bitflags! {
    /// The map type of a list item, as the compiler encodes it. The top 16 bits name the structure
    /// that an item is a member of; counting each mapping once makes them unnecessary.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct MapType: u64 {
        const TO = 0x1;
        const FROM = 0x2;
        const ALWAYS = 0x4;
        const DELETE = 0x8;
        const POINTER_AND_OBJECT = 0x10;
        const TARGET_PARAM = 0x20;
        const RETURN_PARAM = 0x40;
        const PRIVATE = 0x80;
        const LITERAL = 0x100;
        const IMPLICIT = 0x200;
        const CLOSE = 0x400;
        const PRESENT = 0x1000;
        const HOLD = 0x2000;
        const ATTACH = 0x4000;
        const NON_CONTIGUOUS = 0x1000_0000_0000;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is mapped if it is absent, and counted.
    Mapped,
    /// Only its device address is wanted, if it has one.
    Lookup,
    /// A lookup that matters only if the construct maps something anew.
    LookupIfNew,
}

/// A contiguous piece of host memory that a construct names.
#[derive(Clone, Copy, Debug)]
pub struct Section {
    pub start: usize,
    pub bytes: usize,
    pub base: usize,
    pub map_type: MapType,
    pub name: Name,
    pub role: Role,
    /// Its mapping's index in `Plan::touched`.
    pub(super) touched: Option<u32>,
}

impl Section {
    #[inline]
    pub fn new(
        role: Role,
        start: usize,
        bytes: usize,
        base: usize,
        map_type: MapType,
        name: Name,
    ) -> Self {
        Self { start, bytes, base, map_type, name, role, touched: None }
    }

    #[inline]
    pub(super) fn range(&self) -> Range<usize> {
        self.start..self.start + self.bytes
    }

    pub fn variable(&self) -> Variable {
        Variable { name: self.name, host: self.start, bytes: self.bytes }
    }

    #[inline]
    pub(super) fn find<'t>(&self, table: &'t Table) -> Option<(Key, &'t Entry)> {
        if self.bytes == 0 { table.pointed_to(self.start) } else { table.first_in(self.range()) }
    }

    /// Only an explicit clause must lie wholly within its mapping.
    #[inline]
    pub(super) fn fits(&self, placement: &Placement) -> bool {
        placement.holds(self.range())
            || self.bytes == 0
            || self.role != Role::Mapped
            || self.map_type.contains(MapType::IMPLICIT)
    }

    #[cold]
    pub(super) fn not_present(&self) -> Error {
        invalid(format!(
            "{} has the `present` modifier, but is not mapped on the device",
            self.variable()
        ))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkRule {
    /// Attach even if the pointee has no copy; then the pointer gets its host value.
    Always,
    IfMapped,
    /// Attach if this construct mapped the pointer or the pointee anew.
    IfNew,
}

/// A wish that a pointer's copy point to a pointee's copy. Both are indexes of sections.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub pointer: usize,
    pub pointee: usize,
    pub rule: LinkRule,
}

/// A mapping that the construct touches, copied out of the table for use without its lock.
#[derive(Clone, Copy, Debug)]
pub(super) struct Touched {
    pub key: Key,
    pub placement: Placement,
    /// What the construct adds to the count on entry, and takes away on exit.
    pub amount: u64,
    /// The count after that.
    pub count: u64,
    /// The construct is making it, or removing it.
    pub is_settling: bool,
    pub is_pinned: bool,
    pub is_deleted: bool,
    pub is_released: bool,
}

/// The distinct mappings that a construct touches.
#[derive(Default)]
pub(super) struct TouchedSet {
    pub list: Vec<Touched>,
    /// By slot, for all but the first few. An element may be stale, so it is checked against `list`.
    index: Vec<u32>,
    /// The last that was found again, such as the array whose elements a mapper is visiting.
    recent: Option<usize>,
}

impl TouchedSet {
    const SCANNED: usize = 8;

    #[inline]
    pub fn position(&self, key: Key) -> Option<usize> {
        let scanned = self.list.iter().take(Self::SCANNED).position(|touched| touched.key == key);
        if scanned.is_some() || self.list.len() <= Self::SCANNED {
            return scanned;
        }
        let position = *self.index.get(key.slot as usize)? as usize;
        (self.list.get(position)?.key == key).then_some(position)
    }

    #[inline]
    pub fn push(&mut self, key: Key, placement: Placement, is_settling: bool) -> usize {
        let (position, slot) = (self.list.len(), key.slot as usize);
        if position >= Self::SCANNED {
            if self.index.len() <= slot {
                self.index.resize(slot + 1, 0);
            }
            self.index[slot] = position as u32;
        }
        let (is_pinned, is_deleted, is_released) = (false, false, false);
        self.list.push(Touched {
            key,
            placement,
            amount: 0,
            count: 0,
            is_settling,
            is_pinned,
            is_deleted,
            is_released,
        });
        position
    }

    /// Records that `section` lies in a mapping. `false` if another construct is still making or
    /// removing that.
    #[inline]
    pub fn bind(&mut self, section: &mut Section, key: Key, entry: &Entry) -> bool {
        let position = match self.position(key) {
            Some(position) => *self.recent.insert(position),
            None if entry.is_settling() => return false,
            None => self.push(key, entry.placement, false),
        };
        self.bind_at(section, position);
        true
    }

    /// Binds `section` without a search if it can, and otherwise unbinds it.
    #[inline]
    pub fn bind_to_recent(&mut self, section: &mut Section) -> bool {
        section.touched = None;
        let holds =
            |&at: &usize| section.bytes != 0 && self.list[at].placement.holds(section.range());
        self.recent.filter(holds).map(|position| self.bind_at(section, position)).is_some()
    }

    #[inline]
    pub fn bind_at(&mut self, section: &mut Section, position: usize) {
        section.touched = Some(position as u32);
        let touched = &mut self.list[position];
        touched.amount |= match (
            section.role,
            touched.placement.origin,
            section.map_type.contains(MapType::HOLD),
        ) {
            (Role::Mapped, Origin::Clause, false) => ONE_DYNAMIC,
            (Role::Mapped, Origin::Clause | Origin::Association, true) => ONE_HOLD,
            _ => 0,
        };
        touched.is_deleted |= section.map_type.contains(MapType::DELETE);
    }

    #[inline]
    pub fn of(&self, section: &Section) -> Option<&Touched> {
        Some(&self.list[section.touched? as usize])
    }
}

/// A copy, planned before its device address may be known.
#[derive(Clone, Copy, Debug)]
pub(super) struct Transfer {
    pub direction: Direction,
    pub touched: u32,
    pub start: usize,
    pub bytes: usize,
    pub name: Name,
}

#[derive(Default)]
pub struct Plan {
    pub sections: Vec<Section>,
    pub links: Vec<Link>,
    /// The union of the sections' map types.
    pub(super) any: MapType,
    pub(super) touched: TouchedSet,
    pub(super) transfers: Vec<Transfer>,
    /// The links whose pointers must be written.
    pub(super) attachments: Vec<Link>,
}

impl Plan {
    #[inline]
    pub fn clear(&mut self) {
        self.sections.clear();
        self.links.clear();
        self.any = MapType::empty();
    }

    #[inline]
    pub fn push(&mut self, section: Section) -> usize {
        self.any |= section.map_type;
        self.sections.push(section);
        self.sections.len() - 1
    }

    /// Forgets an attempt at the table.
    #[inline]
    pub(super) fn restart(&mut self) {
        self.touched.list.clear();
        self.touched.recent = None;
        self.transfers.clear();
        self.attachments.clear();
    }

    /// The device address of a section's base; its host address if the section has no copy.
    #[inline]
    pub fn device_base(&self, section: usize) -> usize {
        let section = &self.sections[section];
        self.touched
            .of(section)
            .map_or(section.base, |touched| touched.placement.translate(section.base))
    }
}
