//! The trace, in Chrome's JSON format.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::text::warn;

const HEAD: &str = "{\"traceEvents\":[";
const TAIL: &str = "]}\n";
/// About a million events, which is what a trace viewer still opens readily.
const MAX_BYTES: usize = 200 << 20;

/// Times are in nanoseconds.
#[derive(Default)]
pub struct Span {
    pub name: String,
    pub thread: i32,
    pub start: u64,
    pub duration: u64,
    pub device: usize,
    pub place: Option<String>,
    pub variable: Option<String>,
    pub bytes: Option<usize>,
    pub is_repeat: bool,
}

#[derive(Default)]
pub struct Trace {
    /// Each has a comma in front.
    events: String,
    dropped: u64,
}

fn quoted(text: &str) -> String {
    let escape = |c: char| {
        if c < ' ' || c == '"' || c == '\\' { format!("\\u{:04x}", c as u32) } else { c.into() }
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

fn microseconds(nanoseconds: u64) -> String {
    format!("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000)
}

impl Trace {
    pub fn add(&mut self, span: &Span) {
        if self.events.len() > MAX_BYTES {
            self.dropped += 1;
            return;
        }
        let args = [
            ("source", span.place.as_deref().map(quoted)),
            ("variable", span.variable.as_deref().map(quoted)),
            ("bytes", span.bytes.map(|bytes| bytes.to_string())),
            ("unchanged", span.is_repeat.then(|| "true".into())),
        ];
        let args: String = args
            .iter()
            .filter_map(|(key, value)| Some(format!(",\"{key}\":{}", value.as_ref()?)))
            .collect();
        let _ = write!(
            self.events,
            ",\n{{\"name\":{},\"cat\":\"offload\",\"ph\":\"X\",\"pid\":{},\"tid\":{},\"ts\":{},\"dur\":{},\"args\":{{\"device\":{}{args}}}}}",
            quoted(&span.name),
            std::process::id(),
            span.thread,
            microseconds(span.start),
            microseconds(span.duration),
            span.device,
        );
    }

    /// With `adds`, the events go after those that other processes have left in the file.
    pub fn write(&self, path: &Path, adds: bool) -> io::Result<()> {
        if self.dropped != 0 {
            warn(&format_args!("the trace is full, and lacks the last {} events", self.dropped));
        }
        // A forked child that did not offload must not wipe out its parent's trace.
        if self.events.is_empty() && path.exists() {
            return Ok(());
        }
        let mut file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        if !file.metadata()?.is_file() {
            return write!(file, "{HEAD}{}{TAIL}", self.events.trim_start_matches(','));
        }
        file.lock()?;
        let kept = if adds { end_of_events(&file)? } else { HEAD.len() as u64 };
        let events = if kept == HEAD.len() as u64 {
            self.events.trim_start_matches(',')
        } else {
            &self.events
        };
        let mut end_with = |events: &str| {
            file.write_all_at(HEAD.as_bytes(), 0)?;
            file.set_len(kept)?;
            file.seek(SeekFrom::End(0))?;
            write!(file, "{events}{TAIL}")
        };
        // On a full disk, leave a valid trace without our events.
        end_with(events).inspect_err(|_| _ = end_with(""))
    }
}

/// Anything but a trace of ours counts as an empty one.
fn end_of_events(file: &File) -> io::Result<u64> {
    let end = file.metadata()?.len().saturating_sub(TAIL.len() as u64);
    let holds = |text: &str, offset| {
        let mut bytes = vec![0; text.len()];
        file.read_exact_at(&mut bytes, offset).is_ok() && bytes == text.as_bytes()
    };
    Ok(if holds(HEAD, 0) && holds(TAIL, end) { end } else { HEAD.len() as u64 })
}
