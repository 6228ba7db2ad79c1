//! Entering a construct: finding or making mappings, counting them, copying in and attaching.

use std::sync::atomic::Ordering;

use offload_plugin_api::abi::OFFLOAD_MAX_ALIGNMENT;
use offload_plugin_api::{Direction, Error, Result};

use super::Environment;
use super::plan::{Link, LinkRule, MapType, Plan, Role, Section, Touched, TouchedSet};
use super::table::{Mapping, Origin, Placement, Table};
use crate::invalid;
use crate::openmp::observer::{Data, Event, Purpose};
use crate::openmp::scope::Scope;
use crate::sync::Waiter;

/// Why a section could not be bound to a mapping.
enum Obstacle {
    /// It needs a new one.
    Absent,
    /// Another construct is at work on it.
    Busy,
    Illegal(Error),
}

impl Environment {
    /// After an error, the table is as it was.
    ///
    /// # Safety
    /// The sections are valid host memory, as far as their map types read it.
    #[inline]
    pub unsafe fn enter(&self, scope: &Scope<'_>, plan: &mut Plan) -> Result<()> {
        plan.restart();
        if plan.sections.is_empty() {
            return Ok(());
        }
        if plan.any.contains(MapType::ALWAYS)
            || !plan.enter_resident(&self.table.read(), scope.is_zero_copy)
        {
            // SAFETY: the caller's promise.
            unsafe { self.enter_changing(scope, plan) }?;
        }
        if scope.observer.is_some() {
            plan.report_entry(scope);
        }
        Ok(())
    }

    unsafe fn enter_changing(&self, scope: &Scope<'_>, plan: &mut Plan) -> Result<()> {
        let waiter = Waiter::default();
        while !plan.reserve(&mut self.table.write(), scope.is_zero_copy)? {
            waiter.wait();
        }
        // SAFETY: the caller's promise.
        let result = unsafe { plan.populate(scope) };
        plan.commit(&mut self.table.write(), result.is_ok());
        if result.is_err() {
            // SAFETY: what is freed has just left the table.
            unsafe { self.undo_entry(scope, plan) };
        }
        result
    }

    #[cold]
    unsafe fn undo_entry(&self, scope: &Scope<'_>, plan: &mut Plan) {
        for touched in plan
            .touched
            .list
            .iter()
            .filter(|touched| touched.is_settling && touched.placement.address != 0)
        {
            // SAFETY: the caller's promise. The first error is the one to report.
            let _ =
                unsafe { scope.free(touched.placement.data(), touched.placement.padding.into()) };
        }
        let _ = self.abandon(scope, plan);
    }
}

#[inline]
fn bind(
    table: &Table,
    section: &mut Section,
    touched: &mut TouchedSet,
    is_zero_copy: bool,
) -> Result<(), Obstacle> {
    if touched.bind_to_recent(section) {
        return Ok(());
    }
    match section.find(table) {
        Some((key, entry)) if section.fits(&entry.placement) => {
            if touched.bind(section, key, entry) { Ok(()) } else { Err(Obstacle::Busy) }
        }
        Some((key, entry)) if entry.is_settling() && touched.position(key).is_none() => {
            Err(Obstacle::Busy)
        }
        Some((_, entry)) => Err(Obstacle::Illegal(extension(section, &entry.placement))),
        None if is_zero_copy && !section.map_type.contains(MapType::CLOSE) => Ok(()),
        None if section.map_type.contains(MapType::PRESENT) => {
            Err(Obstacle::Illegal(section.not_present()))
        }
        None if section.bytes == 0 || section.role != Role::Mapped => Ok(()),
        None => Err(Obstacle::Absent),
    }
}

#[cold]
fn extension(section: &Section, existing: &Placement) -> Error {
    invalid(format!(
        "cannot map {}: it extends the mapping of {}, and a mapping cannot grow",
        section.variable(),
        existing.data().variable()
    ))
}

/// How far into its block a section must lie for its base to be aligned as on the host. That keeps
/// the members of a partly mapped structure aligned.
#[inline]
pub fn padding_for(start: usize, base: usize) -> u8 {
    let alignment = 1 << (base | OFFLOAD_MAX_ALIGNMENT).trailing_zeros();
    (start % alignment) as u8
}

impl Plan {
    /// Counts the mappings if nothing else needs doing, and otherwise changes nothing.
    #[inline]
    fn enter_resident(&mut self, table: &Table, is_zero_copy: bool) -> bool {
        for section in &mut self.sections {
            if section.role == Role::LookupIfNew && !is_zero_copy {
                section.touched = None;
            } else if bind(table, section, &mut self.touched, is_zero_copy).is_err() {
                return false;
            }
        }
        if self.links.iter().any(|link| self.must_attach(table, link, is_zero_copy)) {
            return false;
        }
        for touched in self.touched.list.iter_mut().filter(|touched| touched.amount != 0) {
            if let Some(entry) = table.get(touched.key) {
                touched.count =
                    entry.count.fetch_add(touched.amount, Ordering::Relaxed) + touched.amount;
            }
        }
        true
    }

    #[inline]
    fn must_attach(&self, table: &Table, link: &Link, is_zero_copy: bool) -> bool {
        let section = &self.sections[link.pointer];
        let holder = self.touched.of(section);
        let Some(pointer) = holder.filter(|holder| holder.placement.holds(section.range())) else {
            return false;
        };
        let is_new = match self.touched.of(&self.sections[link.pointee]) {
            Some(pointee) => pointer.is_settling || pointee.is_settling,
            None if is_zero_copy || link.rule == LinkRule::Always => {
                return table.attachment(section.start) != Some(self.device_base(link.pointee));
            }
            None => return false,
        };
        is_new
            || section.map_type.contains(MapType::ALWAYS)
            || (link.rule != LinkRule::IfNew
                && table.attachment(section.start) != Some(self.device_base(link.pointee)))
    }

    /// Makes the missing mappings, counts all, and plans the copies. `false` to try again later.
    fn reserve(&mut self, table: &mut Table, is_zero_copy: bool) -> Result<bool> {
        self.restart();
        if let Err(obstacle) = self.bind_or_create(table, is_zero_copy) {
            for touched in self.touched.list.iter().filter(|touched| touched.is_settling) {
                table.remove(touched.key);
            }
            return if let Obstacle::Illegal(error) = obstacle { Err(error) } else { Ok(false) };
        }
        for touched in &mut self.touched.list {
            if let Some(entry) = table.get_mut(touched.key) {
                *entry.count.get_mut() += touched.amount;
                touched.count = *entry.count.get_mut();
            }
        }
        self.plan_transfers(table, MapType::TO, false);
        for index in 0..self.links.len() {
            let link = self.links[index];
            if self.must_attach(table, &link, is_zero_copy) {
                self.pin(table, link.pointer);
                self.attachments.push(link);
            }
        }
        Ok(true)
    }

    fn bind_or_create(&mut self, table: &mut Table, is_zero_copy: bool) -> Result<(), Obstacle> {
        // Pointers and lookups come last, to see what the other sections map.
        let may_create = |section: &Section| section.bytes != 0 && section.role == Role::Mapped;
        for section in self.sections.iter_mut().filter(|section| may_create(section)) {
            match bind(table, section, &mut self.touched, is_zero_copy) {
                Err(Obstacle::Absent) => {
                    let Section { start, base, name, .. } = *section;
                    let mut placement = Placement::new(section.range(), 0, name, Origin::Clause);
                    placement.padding = padding_for(start, base);
                    let position =
                        self.touched.push(table.insert(placement, base, true), placement, true);
                    self.touched.bind_at(section, position);
                }
                other => other?,
            }
        }
        let mut is_pointer_mapped = false;
        for section in self.sections.iter_mut().filter(|section| !may_create(section)) {
            // A pointee follows its pointer, which is usually a local variable with no mapping.
            if section.role == Role::LookupIfNew && section.bytes == 0 && !is_pointer_mapped {
                section.touched = None;
            } else {
                bind(table, section, &mut self.touched, is_zero_copy)?;
                is_pointer_mapped = section.touched.is_some();
            }
        }
        Ok(())
    }

    /// The part of an entry that takes time.
    unsafe fn populate(&mut self, scope: &Scope<'_>) -> Result<()> {
        // Item by item, which is the order that tools expect.
        let mut allocated = 0;
        for index in 0..self.transfers.len() {
            let transfer = self.transfers[index];
            self.allocate_up_to(scope, &mut allocated, transfer.touched as usize + 1)?;
            // SAFETY: the caller's promise.
            unsafe { self.run(scope, &transfer) }?;
        }
        self.allocate_up_to(scope, &mut allocated, self.touched.list.len())?;
        // SAFETY: the caller's promise.
        unsafe {
            for link in &self.attachments {
                let pointer = &self.sections[link.pointer];
                let data = Data {
                    purpose: Purpose::Attachment,
                    name: self.sections[link.pointee].name,
                    host: pointer.start,
                    address: self.device_base(link.pointer),
                    bytes: pointer.bytes,
                };
                write_pointer(scope, data, self.device_base(link.pointee))?;
            }
        }
        Ok(())
    }

    #[inline]
    fn allocate_up_to(&mut self, scope: &Scope<'_>, done: &mut usize, end: usize) -> Result<()> {
        while *done < end {
            let Touched { placement, is_settling, .. } = &mut self.touched.list[*done];
            if *is_settling {
                placement.address = scope.allocate(placement.data(), placement.padding.into())?;
            }
            *done += 1;
        }
        Ok(())
    }

    fn commit(&mut self, table: &mut Table, succeeded: bool) {
        self.unpin_all(table);
        for touched in self.touched.list.iter().filter(|touched| touched.is_settling) {
            if !succeeded {
                table.remove(touched.key);
            } else if let Some(entry) = table.get_mut(touched.key) {
                entry.placement.address = touched.placement.address;
                entry.set_settling(false);
            }
        }
        for link in self.attachments.iter().filter(|_| succeeded) {
            let pointer = &self.sections[link.pointer];
            if let Some(holder) = self.touched.of(pointer) {
                table.attach(holder.key, pointer.range(), self.device_base(link.pointee));
            }
        }
    }

    #[cold]
    fn report_entry(&self, scope: &Scope<'_>) {
        for touched in self
            .touched
            .list
            .iter()
            .filter(|touched| touched.amount != 0 || touched.placement.origin != Origin::Clause)
        {
            let mapping = Mapping::new(&touched.placement, touched.count);
            scope.notify(|| Event::Entered { mapping, is_new: touched.is_settling });
        }
        for section in self
            .sections
            .iter()
            .filter(|section| section.role == Role::Mapped && section.touched.is_none())
        {
            scope.notify(|| Event::Unmapped { section });
        }
    }
}

/// Sets a pointer's device copy to `value`. A Fortran descriptor is a pointer followed by bounds,
/// which are copied as they are.
///
/// # Safety
/// Both ranges of `pointer` are valid, and at least a pointer long.
pub unsafe fn write_pointer(scope: &Scope<'_>, pointer: Data, value: usize) -> Result<()> {
    const WORD: usize = size_of::<usize>();
    let Data { host, address, bytes, .. } = pointer;
    // SAFETY: the caller's promise.
    unsafe {
        scope.transfer(
            Direction::ToDevice,
            Data { host: &raw const value as usize, bytes: WORD, ..pointer },
        )?;
        if bytes > WORD {
            let bounds =
                Data { host: host + WORD, address: address + WORD, bytes: bytes - WORD, ..pointer };
            scope.transfer(Direction::ToDevice, bounds)?;
        }
    }
    Ok(())
}
