//! The jobserver through which make or Ninja limits how much runs at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jobserver::{Client, FromEnvErrorKind};
use lto_import::distribute::Distributor;

/// Call it before any file is opened. `warns` says whether one that cannot be used deserves that.
pub fn from_make(warns: bool) -> Distributor {
    // SAFETY: the descriptors that the environment names are inherited or closed, and it checks which.
    let found = unsafe { Client::from_env_ext(true) }.client;
    let client = match found {
        Ok(client) => client,
        Err(error) => {
            use FromEnvErrorKind::{NegativeFd, NoEnvVar, NoJobserver};
            if warns && !matches!(error.kind(), NoEnvVar | NoJobserver | NegativeFd) {
                let remedy = "put `+` before the link's recipe, or give --jobs";
                super::warn(&[format!("cannot use make's jobserver: {error}; {remedy}")]);
            }
            return Distributor::new();
        }
    };
    // A slot that nobody waits for any more goes straight back.
    let (sender, receiver) = crossbeam_channel::bounded(0);
    let is_asking = Arc::new(AtomicBool::new(false));
    let answered = is_asking.clone();
    let helper = client.into_helper_thread(move |slot| {
        let _ = slot.map(|slot| sender.send_timeout(slot, Duration::from_millis(1)));
        answered.store(false, Ordering::Release);
    });
    let Ok(helper) = helper else {
        return Distributor::new().parallel(std::num::NonZeroUsize::MIN);
    };
    Distributor::new().job_slots(move || {
        if !is_asking.swap(true, Ordering::AcqRel) {
            helper.request_token();
        }
        receiver.recv_timeout(Duration::from_millis(5)).ok()
    })
}
