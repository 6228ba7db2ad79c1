//! Checks that a plugin keeps the ABI's promises.
//!
//! Compile [`KERNEL_SOURCE`] for your device and pass the result to [`run`]. The command
//! `offload check-plugin` does the same for a plugin in any language.

/// Fails the check unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(super::Stop::Failed(format!($($message)+)));
        }
    };
}

mod memory;
mod programs;
mod queues;
mod subject;

use std::fmt;

use self::subject::Subject;
use crate::client::{OpenDevice, StartedPlugin};
use crate::{Error, ErrorKind, Image, PluginRef};

/// C source of the kernels and the global that the checks use.
pub const KERNEL_SOURCE: &str = include_str!("kernels.c");

/// How one check ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The plugin did what the ABI says.
    Passed,
    /// An optional ability or the image is missing; with the reason.
    Skipped(String),
    /// The plugin broke a promise; with what was seen.
    Failed(String),
}

/// The outcome of every check. It prints as one line for each.
#[derive(Clone, Debug)]
pub struct Report {
    checks: Vec<(String, Outcome)>,
}

impl Report {
    /// `true` if no check failed.
    pub fn passed(&self) -> bool {
        !self.checks().any(|(_, outcome)| matches!(outcome, Outcome::Failed(_)))
    }

    /// The name and the outcome of each check.
    pub fn checks(&self) -> impl Iterator<Item = (&str, &Outcome)> {
        self.checks.iter().map(|(name, outcome)| (name.as_str(), outcome))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.checks().try_for_each(|(name, outcome)| match outcome {
            Outcome::Passed => writeln!(f, "ok       {name}"),
            Outcome::Skipped(reason) => writeln!(f, "skipped  {name}: {reason}"),
            Outcome::Failed(reason) => writeln!(f, "FAILED   {name}: {reason}"),
        })
    }
}

/// Why a check ended early.
enum Stop {
    Skipped(String),
    Failed(String),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}

type Checked<T = ()> = Result<T, Stop>;
type Check = fn(&Subject<'_>) -> Checked;

/// Skips the check if the plugin lacks an optional ability.
fn optional<T>(result: crate::Result<T>) -> Checked<T> {
    result.map_err(|error| match error.kind() {
        ErrorKind::Unsupported => Stop::Skipped(error.to_string()),
        _ => error.into(),
    })
}

const CHECKS: &[(&str, Check)] = &[
    ("properties", subject::properties),
    ("alignment", memory::alignment),
    ("out of memory", memory::exhaustion),
    ("copies", memory::copies),
    ("copies between devices", memory::copies_between_devices),
    ("two-dimensional copies", memory::rows),
    ("fill", memory::fill),
    ("pinned memory", memory::pinned),
    ("shared memory", memory::shared),
    ("pinning", memory::pinning),
    ("many threads", memory::many_threads),
    ("queue order", queues::order),
    ("events", queues::events),
    ("event times", queues::times),
    ("host calls", queues::host_calls),
    ("batches", queues::batches),
    ("bad images", programs::bad_images),
    ("image fit", programs::fit),
    ("missing names", programs::missing_names),
    ("globals", programs::globals),
    ("addresses of globals", programs::global_addresses),
    ("globals of an image", programs::image_globals),
    ("integer arguments", programs::integer_arguments),
    ("float arguments", programs::float_arguments),
    ("queued launches", programs::queued_launches),
];

/// Runs every check on every device of a plugin. Without an image, those that need one are
/// skipped.
///
/// # Safety
/// `image` was compiled from [`KERNEL_SOURCE`].
pub unsafe fn run(plugin: &PluginRef, image: Option<Image<'_>>) -> Report {
    let mut checks = Vec::new();
    let started = StartedPlugin::start(plugin).and_then(|started| match started.devices() {
        [] => Err(Error::new(ErrorKind::Unavailable, "the plugin has no device")),
        // Two runtimes may share a process, and the end of one must not hurt the other.
        _ => StartedPlugin::start(plugin).map(|_second| started),
    });
    let started = match started {
        Ok(started) => started,
        Err(error) => {
            return Report { checks: vec![("start".into(), Outcome::Failed(error.to_string()))] };
        }
    };
    for index in 0..started.devices().len() {
        let mut record = |name, outcome| checks.push((format!("device {index}: {name}"), outcome));
        let subject = match OpenDevice::open(&started, index) {
            Ok(device) => Subject { plugin, started: &started, index, device, image },
            Err(error) => {
                record("open", Outcome::Failed(error.to_string()));
                continue;
            }
        };
        for (name, check) in CHECKS {
            let outcome = match check(&subject) {
                Ok(()) => Outcome::Passed,
                Err(Stop::Skipped(reason)) => Outcome::Skipped(reason),
                Err(Stop::Failed(reason)) => Outcome::Failed(reason),
            };
            record(name, outcome);
        }
    }
    Report { checks }
}
