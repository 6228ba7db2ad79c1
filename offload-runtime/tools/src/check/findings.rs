//! The checker's reports. A mistake in a loop is reported once.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::json;

use super::lines::{Lines, Place};
use super::suppressions::Suppressions;
use crate::output::{self, Buffered, Target};
use crate::text::{Counted, print, printable};

macro_rules! mistakes {
    ($($variant:ident = $name:literal, $level:literal;)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub enum Mistake { $($variant),* }

        impl Mistake {
            pub const NAMES: &[&str] = &[$($name),*];

            fn is_error(self) -> bool {
                [$($level),*][self as usize] == "error"
            }
        }
    };
}

// The warnings may be what the program means to do.
mistakes! {
    HostMemory = "host-memory", "error";
    Stale = "stale", "error";
    Overwritten = "overwritten", "error";
    Uninitialized = "uninitialized", "error";
    OutOfBounds = "out-of-bounds", "error";
    LongSection = "long-section", "error";
    NeverWritten = "never-written", "error";
    PartlyWritten = "partly-written", "warning";
    Dropped = "dropped", "warning";
    UnmappedPointer = "unmapped-pointer", "warning";
    StillMapped = "still-mapped", "warning";
}

#[derive(Default)]
pub struct Options {
    pub suppressions: Suppressions,
    pub has_fatal_warnings: bool,
    /// Each process adds a line of JSON to it.
    pub report: Option<Target>,
}

pub struct Finding<'a> {
    pub mistake: Mistake,
    pub place: &'a Place,
    pub variable: Option<&'a str>,
    pub element: Option<isize>,
    pub mapped_at: Option<&'a Place>,
    pub message: String,
    pub remedy: Option<String>,
}

impl<'a> Finding<'a> {
    pub fn new(
        mistake: Mistake,
        place: &'a Place,
        variable: Option<&'a str>,
        message: String,
    ) -> Self {
        Self { mistake, place, variable, element: None, mapped_at: None, message, remedy: None }
    }
}

pub fn quoted(name: Option<&str>) -> String {
    name.map_or("an unnamed variable (compile with -g for names)".into(), |name| {
        format!("`{name}`")
    })
}

/// What the end of a run needs. It is read without a lock, and without allocating.
#[derive(Default)]
pub struct Tally {
    pub options: Options,
    errors: AtomicUsize,
    warnings: AtomicUsize,
    suppressed: AtomicUsize,
    as_json: boxcar::Vec<String>,
    /// Those before it are a parent process's.
    first_own: AtomicUsize,
}

pub struct Findings {
    tally: Arc<Tally>,
    pub lines: Lines,
    seen: HashSet<(Mistake, String, String)>,
}

impl Findings {
    pub fn new(tally: Arc<Tally>) -> Self {
        Self { tally, lines: Lines::default(), seen: HashSet::new() }
    }

    pub fn report(&mut self, finding: Finding<'_>) {
        let Finding { mistake, variable, element, message, remedy, .. } = finding;
        let (place, kind) = (self.lines.name(finding.place), Mistake::NAMES[mistake as usize]);
        if !self.seen.insert((mistake, place.clone(), variable.unwrap_or_default().into())) {
            return;
        }
        let tally = &self.tally;
        if tally.options.suppressions.covers(kind, &place, variable.unwrap_or_default()) {
            tally.suppressed.fetch_add(1, Relaxed);
            return;
        }
        let (level, count) = if mistake.is_error() {
            ("error", &tally.errors)
        } else {
            ("warning", &tally.warnings)
        };
        count.fetch_add(1, Relaxed);
        let advice = remedy
            .as_ref()
            .map(|it| format!("offload: note: {}\n", printable(it)))
            .unwrap_or_default();
        print(&format!(
            "offload: {level}: {} [{kind}]\n{advice}",
            printable(&format!("{place}: {message}"))
        ));
        let mapped_at = finding.mapped_at.map(|it| self.lines.name(it));
        let entry = json!({
            "level": level, "kind": kind, "place": place, "variable": variable, "element": element,
            "mapped_at": mapped_at, "message": message, "remedy": remedy,
        });
        tally.as_json.push(entry.to_string());
    }

    /// For a forked child, which is not to blame for what its parent did.
    pub fn disown(&mut self) {
        let Tally { errors, warnings, suppressed, as_json, first_own, .. } = &*self.tally;
        [errors, warnings, suppressed].into_iter().for_each(|count| count.store(0, Relaxed));
        first_own.store(as_json.count(), Relaxed);
        self.seen.clear();
    }
}

/// Whose accesses the checker saw.
#[derive(Clone, Copy)]
pub struct Sight {
    pub host: bool,
    pub kernels: bool,
}

impl Tally {
    pub fn new(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    fn counts(&self) -> [usize; 3] {
        [&self.errors, &self.warnings, &self.suppressed].map(|count| count.load(Relaxed))
    }

    /// Returns whether the run has passed.
    pub fn conclude(&self, sight: Sight) -> bool {
        let [errors, warnings, suppressed] = self.counts();
        let unseen = match (sight.host, sight.kernels) {
            (true, true) => None,
            (false, true) => {
                Some("the host's reads of stale values, and sections that are too long")
            }
            (true, false) => Some("the accesses of some kernels"),
            (false, false) => Some(
                "reads of stale or uninitialized values, kernels that touch host memory, and sections that are too long",
            ),
        };
        if let Some(unseen) = unseen {
            output::print(format_args!(
                "offload: note: not checked: {unseen}. To check them, compile and link with the flags that `offload flags --check` prints\n"
            ));
        }
        let totals = format_args!(
            "offload: check: {}, {}",
            Counted(errors, "error"),
            Counted(warnings, "warning")
        );
        match suppressed {
            0 => output::print(format_args!("{totals}\n")),
            _ => output::print(format_args!("{totals}, {suppressed} suppressed\n")),
        }
        let has_passed = errors == 0 && (warnings == 0 || !self.options.has_fatal_warnings);
        let Some(target @ Target { path, .. }) = &self.options.report else { return has_passed };
        let written = self.write_report(target, sight, has_passed);
        if let Err(error) = &written {
            output::print(format_args!("offload: error: cannot write {path:?}: {error}\n"));
        }
        has_passed && written.is_ok()
    }

    fn write_report(
        &self,
        Target { path, rank, is_own }: &Target,
        Sight { host, kernels }: Sight,
        has_passed: bool,
    ) -> io::Result<()> {
        let (file, mut room) = (File::options().create(true).append(true).open(path)?, [0; 4096]);
        // A file system without locks still gets whole lines, unless they are long.
        let _ = file.lock();
        if *is_own {
            file.set_len(0)?;
        }
        let (mut out, [errors, warnings, suppressed]) =
            (Buffered::new(&file, &mut room), self.counts());
        write!(
            out,
            r#"{{"version":1,"process":{},"passed":{has_passed},"errors":{errors},"warnings":{warnings},"suppressed":{suppressed},"saw_host":{host},"saw_kernels":{kernels},"#,
            std::process::id()
        )?;
        rank.map_or(Ok(()), |rank| write!(out, r#""rank":{rank},"#))?;
        out.write_all(br#""findings":["#)?;
        for (index, (_, entry)) in
            self.as_json.iter().skip(self.first_own.load(Relaxed)).enumerate()
        {
            write!(out, "{}{entry}", if index == 0 { "" } else { "," })?;
        }
        out.write_all(b"]}\n")?;
        out.flush()
    }
}
