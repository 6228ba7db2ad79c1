//! The checker: `offload run --check`. It reads device memory in place, so it needs a host device.
//! On a simulated GPU it checks only bounds.

mod block;
mod findings;
mod simulated;
mod tracked;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use offload_runtime::DeviceKind;
use offload_runtime::openmp::observer::{Activity, Context, Event, Observer};
use offload_runtime::openmp::{Direction, Origin};

use self::block::Block;
use self::findings::Findings;
use self::simulated::{Simulator, is_simulated};
use self::tracked::Tracked;
use crate::lock;
use crate::text::{place_or_unknown, print, warn};

/// Each takes up to three of the 65,530 memory mappings that Linux allows a process by default.
const MAX_GUARDED: usize = 10_000;

#[derive(Default)]
pub struct Checker(Mutex<State>);

#[derive(Default)]
pub struct State {
    /// By the start of their extents.
    blocks: BTreeMap<usize, Tracked>,
    simulator: Option<Simulator>,
    simulated_blocks: BTreeSet<usize>,
    findings: Findings,
    has_checked: bool,
}

impl State {
    fn find(&mut self, address: usize) -> Option<(&mut Tracked, &mut Findings)> {
        let (_, tracked) = self.blocks.range_mut(..=address).next_back()?;
        tracked.block.extent().contains(&address).then_some((tracked, &mut self.findings))
    }

    /// For a forked child, which is not to blame for what its parent did.
    pub fn disown(&mut self) {
        (self.findings, self.has_checked) = (Findings::default(), false);
        self.blocks.values_mut().for_each(|tracked| tracked.is_inherited = true);
    }
}

fn can_check(context: &Context<'_>) -> bool {
    let info = context.device.info();
    info.kind == DeviceKind::Cpu && info.accesses_host_memory
}

impl Observer for Checker {
    fn needs_completion(&self) -> bool {
        true
    }

    fn allocate(&self, context: &Context<'_>, bytes: usize, alignment: usize) -> Option<usize> {
        if is_simulated(context) {
            let block = context.allocate(bytes.max(1)).ok()?;
            self.state().simulated_blocks.insert(block);
            return Some(block);
        }
        if !can_check(context) {
            return None;
        }
        let wants_guards = self.state().blocks.len() < MAX_GUARDED;
        let block = Block::new(bytes, alignment, wants_guards)?;
        let start = block.start;
        self.state().blocks.insert(block.extent().start, Tracked::new(block));
        Some(start)
    }

    fn free(&self, context: &Context<'_>, address: usize) -> bool {
        if self.state().simulated_blocks.remove(&address) {
            // SAFETY: `allocate` made it, and its mapping is gone. After a fault it cannot be freed.
            let _ = unsafe { context.free(address) };
            return true;
        }
        let mut state = self.state();
        let key = state.find(address).map(|(tracked, _)| tracked.block.extent().start);
        key.and_then(|key| state.blocks.remove(&key)).is_some()
    }

    fn observe(&self, context: &Context<'_>, event: &Event<'_>) {
        if is_simulated(context) {
            return self.observe_simulated(context, event);
        }
        if !can_check(context) {
            if let Event::DeviceStarted = event {
                warn(&format_args!(
                    "--check cannot look into {}; build for the host device, or use --simulate",
                    context.device
                ));
            }
            return;
        }
        let on = |address, action: &dyn Fn(&mut Tracked, &mut Findings, String)| {
            if let Some((tracked, findings)) = self.state().find(address) {
                action(tracked, findings, place_or_unknown(context));
            }
        };
        match *event {
            Event::Begin(Activity::Construct { .. }) => self.state().has_checked = true,
            Event::End(Activity::Allocate(data)) => {
                on(data.address, &|tracked, _, place| tracked.describe(&data, place))
            }
            Event::Entered { mapping, .. } => {
                on(mapping.data.address, &|tracked, _, place| tracked.used_at = place)
            }
            Event::End(Activity::Transfer(direction, data)) => {
                on(data.address, &|tracked, findings, place| {
                    if direction == Direction::ToHost {
                        tracked.check_copy_back(&data, &place, findings);
                    }
                    tracked.note_transfer(&data);
                })
            }
            Event::Exited { mapping, is_last } if mapping.origin == Origin::Clause => {
                on(mapping.data.address, &|tracked, findings, place| {
                    tracked.check_bounds(findings);
                    if is_last {
                        tracked.check_dropped(&place, findings);
                    }
                })
            }
            Event::Begin(Activity::Free(data)) => {
                on(data.address, &|tracked, findings, _| tracked.check_bounds(findings))
            }
            _ => {}
        }
    }
}

impl Checker {
    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }

    fn observe_simulated(&self, context: &Context<'_>, event: &Event<'_>) {
        match event {
            Event::DeviceStarted => {
                let simulator = Simulator::find();
                self.state().simulator = simulator;
                print(
                    "offload: note: on a simulated GPU, --check finds only accesses outside a mapped section\n",
                );
            }
            Event::End(Activity::Allocate(data)) if data.address != 0 => {
                let simulator = self.state().simulator;
                simulator.inspect(|it| it.restrict(data, &place_or_unknown(context)));
            }
            _ => {}
        }
    }

    /// For a handler of SIGSEGV. `false` if the address is none of ours.
    pub fn report_fault(&self, address: usize) -> bool {
        // The fault may be this thread's own, under the lock: a bad host address in a map clause.
        let attempts = (0..200).map(|_| {
            self.0.try_lock().inspect_err(|_| std::thread::sleep(Duration::from_millis(5)))
        });
        let Some(mut state) = attempts.flatten().next() else { return false };
        state
            .find(address)
            .map(|(tracked, findings)| tracked.report_out_of_bounds("accessed", address, findings))
            .is_some()
    }

    pub fn finish(&self) {
        let mut state = self.state();
        let State { blocks, findings, has_checked, .. } = &mut *state;
        for tracked in blocks.values_mut().filter(|tracked| !tracked.is_inherited) {
            tracked.check_bounds(findings);
            tracked.report_still_mapped(findings);
        }
        if *has_checked {
            drop(state);
            self.fail_if_errors();
        }
    }

    /// Prints the totals; and after an error, ends the process with status 1.
    pub fn fail_if_errors(&self) {
        let state = self.state();
        state.findings.print_totals();
        if state.findings.has_errors() {
            // SAFETY: neither call has preconditions.
            unsafe {
                libc::fflush(std::ptr::null_mut());
                libc::_exit(1);
            }
        }
    }
}
