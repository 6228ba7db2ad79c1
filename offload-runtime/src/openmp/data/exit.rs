//! Leaving a construct: releasing mappings, copying back, and freeing those that nobody holds.

use std::sync::atomic::Ordering;

use offload_plugin_api::Result;

use super::Environment;
use super::plan::{MapType, Plan, Role, Touched};
use super::table::{DYNAMIC_MASK, Mapping, ONE_DYNAMIC, ONE_HOLD, Origin, Table};
use crate::openmp::observer::Event;
use crate::openmp::scope::Scope;
use crate::sync::Waiter;

impl Environment {
    /// Leaves a data construct, whose entry was another call.
    ///
    /// # Safety
    /// The sections are valid host memory, as far as their map types write it.
    pub unsafe fn exit(&self, scope: &Scope<'_>, plan: &mut Plan) -> Result<()> {
        let is_done = self.with_present(scope, plan, Plan::release_shared)?;
        // SAFETY: the caller's promise.
        unsafe { self.finish_exit(scope, plan, is_done) }
    }

    /// Leaves the construct that `plan` has entered.
    ///
    /// # Safety
    /// As for `exit`.
    #[inline]
    pub unsafe fn leave(&self, scope: &Scope<'_>, plan: &mut Plan) -> Result<()> {
        if plan.touched.list.is_empty() {
            return Ok(());
        }
        let mut made_any = false;
        for touched in &mut plan.touched.list {
            made_any |= std::mem::take(&mut touched.is_settling);
        }
        // What it made, it will most likely remove.
        let is_done = !made_any && plan.release_shared(&self.table.read());
        // SAFETY: the caller's promise.
        unsafe { self.finish_exit(scope, plan, is_done) }
    }

    /// Leaves the construct that `plan` has entered, and copies nothing back.
    #[cold]
    pub fn abandon(&self, scope: &Scope<'_>, plan: &mut Plan) -> Result<()> {
        plan.sections.iter_mut().for_each(|section| section.map_type.remove(MapType::FROM));
        // SAFETY: nothing is written to the host.
        unsafe { self.leave(scope, plan) }
    }

    #[inline]
    unsafe fn finish_exit(&self, scope: &Scope<'_>, plan: &mut Plan, is_done: bool) -> Result<()> {
        if is_done {
            if scope.observer.is_some() {
                plan.report_exit(scope);
            }
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.exit_changing(scope, plan) }
    }

    unsafe fn exit_changing(&self, scope: &Scope<'_>, plan: &mut Plan) -> Result<()> {
        let waiter = Waiter::default();
        while !plan.release(&mut self.table.write()) {
            waiter.wait();
        }
        // SAFETY: the caller's promise. After a failure the mappings go all the same.
        let mut result =
            plan.transfers.iter().rev().try_for_each(|copy| unsafe { plan.run(scope, copy) });
        if scope.observer.is_some() {
            plan.report_exit(scope);
        }
        let mut table = self.table.write();
        plan.unpin_all(&table);
        for touched in plan.touched.list.iter().rev().filter(|touched| touched.is_settling) {
            table.remove(touched.key);
        }
        drop(table);
        for Touched { placement, .. } in
            plan.touched.list.iter().rev().filter(|touched| touched.is_settling)
        {
            // SAFETY: it has left the table, and this construct was its last user.
            result = result.and(unsafe { scope.free(placement.data(), placement.padding.into()) });
        }
        result
    }

    /// Binds each section to the mapping that holds it, if any, and calls `then` under the same
    /// read lock.
    #[inline]
    pub(super) fn with_present<T>(
        &self,
        scope: &Scope<'_>,
        plan: &mut Plan,
        then: impl FnOnce(&mut Plan, &Table) -> T,
    ) -> Result<T> {
        let waiter = Waiter::default();
        loop {
            let table = self.table.read();
            if plan.bind_present(&table, scope.is_zero_copy)? {
                return Ok(then(plan, &table));
            }
            drop(table);
            waiter.wait();
        }
    }
}

impl Touched {
    /// Neither count goes below zero.
    #[inline]
    fn count_after_exit(&self, count: u64) -> u64 {
        let (dynamic, hold) = (count & DYNAMIC_MASK, count & !DYNAMIC_MASK);
        let dynamic =
            if self.is_deleted { 0 } else { dynamic.saturating_sub(self.amount & ONE_DYNAMIC) };
        dynamic | hold.saturating_sub(self.amount & ONE_HOLD)
    }

    #[inline]
    fn ends_at(&self, count: u64) -> bool {
        count == 0 && self.placement.origin == Origin::Clause
    }
}

impl Plan {
    /// `false` to try again later.
    #[inline]
    fn bind_present(&mut self, table: &Table, is_zero_copy: bool) -> Result<bool> {
        self.restart();
        for section in &mut self.sections {
            section.touched = None;
            if section.role != Role::Mapped || self.touched.bind_to_recent(section) {
                continue;
            }
            match section.find(table).filter(|(_, entry)| section.fits(&entry.placement)) {
                Some((key, entry)) if !self.touched.bind(section, key, entry) => return Ok(false),
                None if section.map_type.contains(MapType::PRESENT) && !is_zero_copy => {
                    return Err(section.not_present());
                }
                _ => {}
            }
        }
        Ok(true)
    }

    /// Releases the mappings that others hold too. `true` if that was all there is to do.
    #[inline]
    fn release_shared(&mut self, table: &Table) -> bool {
        if self.any.contains(MapType::ALWAYS) {
            return false;
        }
        let mut is_done = true;
        for touched in self.touched.list.iter_mut().filter(|touched| touched.amount != 0) {
            let Some(entry) = table.get(touched.key) else { continue };
            let lower = |count| {
                Some(touched.count_after_exit(count)).filter(|&count| !touched.ends_at(count))
            };
            match entry.count.fetch_update(Ordering::Relaxed, Ordering::Relaxed, lower) {
                Ok(count) => {
                    (touched.count, touched.is_released) = (touched.count_after_exit(count), true)
                }
                Err(_) => is_done = false,
            }
        }
        is_done
    }

    /// Releases the remaining mappings, and plans the copies. `false` to try again later.
    fn release(&mut self, table: &mut Table) -> bool {
        let is_blocked = |touched: &Touched| {
            table.get(touched.key).is_some_and(|entry| {
                let is_last =
                    touched.ends_at(touched.count_after_exit(entry.count.load(Ordering::Relaxed)));
                !touched.is_released && (entry.is_settling() || (is_last && !entry.is_idle()))
            })
        };
        if self.touched.list.iter().any(is_blocked) {
            return false;
        }
        for touched in self
            .touched
            .list
            .iter_mut()
            .filter(|touched| touched.amount != 0 && !touched.is_released)
        {
            // Another thread may have deleted it.
            let Some(entry) = table.get_mut(touched.key) else { continue };
            touched.count = touched.count_after_exit(*entry.count.get_mut());
            *entry.count.get_mut() = touched.count;
            touched.is_released = true;
            if touched.ends_at(touched.count) {
                touched.is_settling = true;
                entry.set_settling(true);
            }
        }
        self.transfers.clear();
        self.plan_transfers(table, MapType::FROM, false);
        true
    }

    #[cold]
    fn report_exit(&self, scope: &Scope<'_>) {
        for touched in self.touched.list.iter().filter(|touched| touched.is_released) {
            let mapping = Mapping::new(&touched.placement, touched.count);
            scope.notify(|| Event::Exited { mapping, is_last: touched.is_settling });
        }
    }
}
