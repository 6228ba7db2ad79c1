//! What device routines and the library loader ask of the table.

use std::ops::Range;

use offload_plugin_api::Result;

use super::Environment;
use super::plan::{Plan, Role};
use super::table::{Mapping, Origin, Placement, Table};
use crate::invalid;
use crate::openmp::observer::Data;
use crate::openmp::scope::Scope;
use crate::openmp::source::{Name, Variable};
use crate::sync::{Waiter, WriteGuard};

impl Environment {
    /// The device address of a host address that lies in a mapping.
    pub fn address_of(&self, host: usize) -> Option<usize> {
        let waiter = Waiter::default();
        loop {
            let table = self.table.read();
            let (_, entry) = table.first_in(host..host.checked_add(1)?)?;
            if !entry.is_settling() {
                return Some(entry.placement.translate(host));
            }
            drop(table);
            waiter.wait();
        }
    }

    /// A mapping in which one of the plan's sections lies.
    pub fn any_present(&self, plan: &Plan) -> Option<Data> {
        let table = self.table.read();
        let mut sections = plan.sections.iter().filter(|section| section.role == Role::Mapped);
        sections.find_map(|section| section.find(&table)).map(|(_, entry)| entry.placement.data())
    }

    pub fn mappings(&self) -> Vec<Mapping> {
        let table = self.table.read();
        let settled = table.all_in(0..usize::MAX).filter(|(_, entry)| !entry.is_settling());
        settled.map(|(_, entry)| entry.mapping()).collect()
    }

    /// The table, once no construct is at work on a range.
    fn write_when_idle(&self, range: Range<usize>) -> WriteGuard<'_, Table> {
        let waiter = Waiter::default();
        loop {
            let table = self.table.write();
            if table.all_in(range.clone()).all(|(_, entry)| entry.is_idle()) {
                return table;
            }
            drop(table);
            waiter.wait();
        }
    }

    /// Doing it twice with the same arguments has no effect.
    pub fn associate(&self, host: Range<usize>, address: usize) -> Result<()> {
        let mut table = self.write_when_idle(host.clone());
        match table.insert_fixed(host.clone(), address, Name::default(), Origin::Association) {
            Err(existing)
                if (existing.host, existing.bytes, existing.address)
                    != (host.start, host.len(), address) =>
            {
                let variable =
                    Variable { name: Name::default(), host: host.start, bytes: host.len() };
                Err(invalid(format!("{variable} overlaps the mapping of {}", existing.variable())))
            }
            _ => Ok(()),
        }
    }

    pub fn disassociate(&self, host: usize) -> Result<()> {
        let range = host..host.saturating_add(1);
        let mut table = self.write_when_idle(range.clone());
        match table.first_in(range).map(|(key, entry)| (key, entry.mapping())) {
            Some((key, Mapping { origin: Origin::Association, data, hold_count, .. }))
                if data.host == host =>
            {
                if hold_count != 0 {
                    return Err(invalid(format!(
                        "{} is held by an `ompx_hold` clause",
                        data.variable()
                    )));
                }
                table.remove(key);
                Ok(())
            }
            _ => Err(invalid(format!("{host:#x} was not associated by omp_target_associate_ptr"))),
        }
    }

    /// Drops the mappings of host memory that is about to be unmapped, so that whatever comes to
    /// lie there next does not seem present.
    pub fn forget_host_memory(&self, scope: &Scope<'_>, range: &Range<usize>) {
        let mut table = self.table.write();
        let idle = table
            .all_in(range.clone())
            .filter(|(_, entry)| entry.is_idle() && entry.placement.origin != Origin::Program);
        let keys: Vec<_> = idle.map(|(key, _)| key).collect();
        let removed: Vec<_> = keys.into_iter().filter_map(|key| table.remove(key)).collect();
        table.forget_names_in(range);
        drop(table);
        for placement in removed.iter().filter(|placement| placement.origin == Origin::Clause) {
            // SAFETY: it has left the table. There is nobody to tell of a failure.
            let _ = unsafe { scope.free(placement.data(), placement.padding.into()) };
        }
    }
}

impl Table {
    /// Adds a mapping whose memory belongs to someone else, or returns the one in its way.
    pub fn insert_fixed(
        &mut self,
        host: Range<usize>,
        address: usize,
        name: Name,
        origin: Origin,
    ) -> Result<(), Data> {
        if let Some((_, entry)) = self.first_in(host.clone()) {
            return Err(entry.placement.data());
        }
        self.insert(Placement::new(host.clone(), address, name, origin), host.start, false);
        Ok(())
    }

    /// Removes a program's global, unless another program's was mapped in its place.
    pub fn remove_global(&mut self, host: usize, address: usize) {
        if let Some((key, entry)) = self.first_in(host..host + 1)
            && (entry.placement.origin, entry.placement.address) == (Origin::Program, address)
        {
            self.remove(key);
        }
    }
}
