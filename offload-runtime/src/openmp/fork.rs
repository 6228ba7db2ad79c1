//! Keeping the runtime's locks whole across `fork`.

use std::sync::{Arc, Mutex, MutexGuard};

use super::OpenMp;
use super::data::{Flight, Table};
use super::kernel_table::KernelMap;
use super::registry::Registry;
use crate::Device;
use crate::raw::Resources;
use crate::sync::{BriefGuard, BriefLock, WriteGuard, lock};

/// Every lock of the runtime. The parent drops it; the child calls `resume_in_child`.
pub struct Paused<'a> {
    _registry: MutexGuard<'a, Registry>,
    _devices: MutexGuard<'a, Vec<Device>>,
    kernels: Vec<WriteGuard<'a, KernelMap>>,
    tables: Vec<WriteGuard<'a, Table>>,
    flights: Vec<MutexGuard<'a, Vec<Arc<Mutex<Flight>>>>>,
    resources: Vec<BriefGuard<'a, Resources>>,
}

impl OpenMp {
    pub fn pause_for_fork(&self) -> Paused<'_> {
        let plugins = self.runtime.slots_so_far().iter().filter_map(|slot| slot.started());
        Paused {
            _registry: lock(&self.registry),
            _devices: lock(self.runtime.numbered_devices()),
            kernels: self.states().map(|state| state.kernels.map.write()).collect(),
            tables: self.states().map(|state| state.data.table.write()).collect(),
            flights: self.states().map(|state| lock(&state.data.flights)).collect(),
            resources: plugins.flat_map(|plugin| plugin.resources()).map(BriefLock::lock).collect(),
        }
    }
}

impl Paused<'_> {
    pub fn resume_in_child(mut self) {
        self.kernels.iter_mut().for_each(WriteGuard::forget_readers);
        for table in &mut self.tables {
            table.forget_readers();
            table.abandon_work();
        }
        self.flights.iter_mut().for_each(|all| std::mem::forget(std::mem::take(&mut **all)));
        self.resources.iter_mut().for_each(|resources| resources.forget_streams());
    }
}
