//! Copies between mappings and the host, and `target update`, which is nothing else.

use offload_plugin_api::{Direction, Result};

use super::Environment;
use super::plan::{MapType, Plan, Transfer};
use super::table::Table;
use crate::openmp::observer::{Data, Purpose};
use crate::openmp::scope::Scope;

impl Environment {
    /// # Safety
    /// The sections are valid host memory.
    pub unsafe fn update(&self, scope: &Scope<'_>, plan: &mut Plan) -> Result<()> {
        self.with_present(scope, plan, |plan, table| {
            plan.plan_transfers(table, MapType::TO, true);
            plan.plan_transfers(table, MapType::FROM, true);
        })?;
        // SAFETY: the caller's promise.
        let result = plan.transfers.iter().try_for_each(|copy| unsafe { plan.run(scope, copy) });
        plan.unpin_all(&self.table.read());
        result
    }
}

impl Plan {
    /// Plans the copies in one direction: of mappings that come or go, and those that are forced.
    #[inline]
    pub(super) fn plan_transfers(&mut self, table: &Table, way: MapType, is_forced: bool) {
        let direction = if way == MapType::TO { Direction::ToDevice } else { Direction::ToHost };
        // A mapper names an array element by element, between the elements' own data.
        let mut extendable = None;
        for index in 0..self.sections.len() {
            let section = &self.sections[index];
            let Some(position) = section.touched.filter(|_| section.map_type.contains(way)) else {
                continue;
            };
            let touched = &self.touched.list[position as usize];
            let is_wanted =
                touched.is_settling || is_forced || section.map_type.contains(MapType::ALWAYS);
            let Some(entry) = table.get(touched.key).filter(|_| is_wanted) else { continue };
            // An implicit section may reach beyond its mapping.
            let range = section.start.max(entry.placement.start)
                ..section.range().end.min(entry.placement.end);
            table.for_each_plain_part(entry, range, |part| {
                let earlier = extendable.map(|at| &mut self.transfers[at]);
                match earlier.filter(|earlier: &&mut Transfer| earlier.touched == position) {
                    Some(earlier)
                        if earlier.start + earlier.bytes == part.start
                            && earlier.name == section.name =>
                    {
                        earlier.bytes += part.len()
                    }
                    _ => {
                        if part.end < entry.placement.end {
                            extendable = Some(self.transfers.len());
                        }
                        self.transfers.push(Transfer {
                            direction,
                            touched: position,
                            start: part.start,
                            bytes: part.len(),
                            name: section.name,
                        });
                    }
                }
            });
            self.pin(table, index);
        }
    }

    /// Keeps a section's mapping from being removed while no lock is held.
    #[inline]
    pub(super) fn pin(&mut self, table: &Table, section: usize) {
        let Some(position) = self.sections[section].touched else { return };
        let touched = &mut self.touched.list[position as usize];
        if !touched.is_settling
            && !touched.is_pinned
            && let Some(entry) = table.get(touched.key)
        {
            entry.pin();
            touched.is_pinned = true;
        }
    }

    #[inline]
    pub(super) fn unpin_all(&mut self, table: &Table) {
        for touched in &mut self.touched.list {
            if std::mem::take(&mut touched.is_pinned)
                && let Some(entry) = table.get(touched.key)
            {
                entry.unpin();
            }
        }
    }

    /// # Safety
    /// The sections are valid host memory.
    #[inline]
    pub(super) unsafe fn run(&self, scope: &Scope<'_>, transfer: &Transfer) -> Result<()> {
        let Transfer { direction, touched, start, bytes, name } = *transfer;
        let address = self.touched.list[touched as usize].placement.translate(start);
        let data = Data { purpose: Purpose::Mapping, name, host: start, address, bytes };
        // SAFETY: the caller's promise; and the mapping is pinned, or ours alone.
        unsafe { scope.transfer(direction, data) }
    }
}
