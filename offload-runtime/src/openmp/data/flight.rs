//! Work that has been submitted, and whose construct has returned.
//!
//! libomp decides when its task next runs, and all its helper threads may be busy waiting for just
//! that task's data. So a thread that waits lands such work itself.

use std::sync::{Arc, Mutex};

use offload_plugin_api::Result;

use super::DataEnvironment;
use super::plan::Plan;
use crate::raw::{Route, Submission, SubmissionState};
use crate::sync::{Waiter, lock};

pub struct Flight {
    pub plan: Plan,
    pub submission: SubmissionState,
    /// The first failure is kept for the construct's own task to report.
    pub outcome: Result<()>,
}

impl DataEnvironment {
    /// Also returns how many there are.
    pub fn add_flight(&self, flight: Flight) -> (Arc<Mutex<Flight>>, usize) {
        let (flight, mut all) = (Arc::new(Mutex::new(flight)), lock(&self.flights));
        all.push(flight.clone());
        (flight, all.len())
    }

    pub fn remove_flight(&self, flight: &Arc<Mutex<Flight>>) {
        lock(&self.flights).retain(|other| !Arc::ptr_eq(other, flight));
    }

    /// Lands the plan if its commands have ended, or if this may wait for them.
    pub fn try_land(
        &self,
        Flight { plan, submission, outcome }: &mut Flight,
        may_wait: bool,
    ) -> bool {
        let mut submission = Submission::new(&self.device, Route::Pooled, submission);
        let has_ended =
            if may_wait || outcome.is_err() { Ok(true) } else { submission.has_ended() };
        if matches!(has_ended, Ok(false)) {
            return false;
        }
        *outcome = submission.wait(outcome.clone().and(has_ended.map(drop)));
        self.land(plan, outcome.is_ok());
        true
    }

    /// What a thread does while another construct is at work on its data.
    #[cold]
    pub fn make_way(&self, waiter: &Waiter) {
        let flights = lock(&self.flights).clone();
        for mut flight in flights.iter().filter_map(|flight| flight.try_lock().ok()) {
            if flight.plan.is_in_the_way() {
                self.try_land(&mut flight, false);
            }
        }
        waiter.wait();
    }
}
