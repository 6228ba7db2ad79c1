//! The trace, in Chrome's JSON format. Writing it allocates nothing.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::totals::{Span, Totals};
use crate::output::Buffered;

const HEAD: &str = "{\"traceEvents\":[";
const TAIL: &str = "]}\n";
/// What a trace viewer still opens readily.
pub const MAX_SPANS: usize = 1_000_000;

/// With `adds`, the events go after those that other processes have left in the file.
pub fn write(totals: &Totals, path: &Path, adds: bool, room: &mut [u8]) -> io::Result<()> {
    let existing = path.metadata().ok();
    // A forked child that did not offload must not wipe out its parent's trace.
    if totals.rows.is_empty() && existing.as_ref().is_some_and(|it| it.is_file()) {
        return Ok(());
    }
    if existing.is_some_and(|it| !it.is_file()) {
        let mut file = &File::options().write(true).open(path)?;
        file.write_all(HEAD.as_bytes())?;
        return write_events(totals, true, Buffered::new(file, room));
    }
    let mut file =
        &File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    file.lock()?;
    let kept = if adds { end_of_events(file)? } else { HEAD.len() as u64 };
    let rewind = |mut file: &File| {
        file.write_all_at(HEAD.as_bytes(), 0)?;
        file.set_len(kept)?;
        file.seek(SeekFrom::End(0))
    };
    rewind(file)?;
    // On a full disk, leave a valid trace without our events.
    write_events(totals, kept == HEAD.len() as u64, Buffered::new(file, room))
        .inspect_err(|_| _ = rewind(file).and_then(|_| file.write_all(TAIL.as_bytes())))
}

fn write_events(totals: &Totals, mut is_first: bool, mut out: Buffered<'_>) -> io::Result<()> {
    let mut separator = || if std::mem::take(&mut is_first) { "\n" } else { ",\n" };
    let process = std::process::id();
    if let Some(rank) = totals.rank {
        write!(
            out,
            r#"{}{{"name":"process_name","ph":"M","pid":{process},"args":{{"name":"rank {rank}"}}}}"#,
            separator()
        )?;
    }
    for (index, (device, _)) in &totals.queues {
        let track = Totals::FIRST_QUEUE_TRACK as usize + index;
        write!(
            out,
            r#"{}{{"name":"thread_name","ph":"M","pid":{process},"tid":{track},"args":{{"name":"device {device}, queue {index}"}}}}"#,
            separator()
        )?;
    }
    for (_, span) in totals.spans.iter().flat_map(|(_, list)| list.iter()) {
        out.write_all(separator().as_bytes())?;
        write_span(span, &mut out)?;
    }
    out.write_all(TAIL.as_bytes())?;
    out.flush()
}

fn write_span(span: &Span, out: &mut Buffered<'_>) -> io::Result<()> {
    let mut digits = itoa::Buffer::new();
    out.write_all(span.label.json.as_bytes())?;
    if span.bytes != Span::NO_BYTES {
        out.write_all(br#","bytes":"#)?;
        out.write_all(digits.format(span.bytes).as_bytes())?;
    }
    if span.is_unchanged {
        out.write_all(br#","unchanged":true"#)?;
    }
    out.write_all(br#"},"tid":"#)?;
    out.write_all(digits.format(span.track).as_bytes())?;
    for (key, nanoseconds) in [(r#","ts":"#, span.start), (r#","dur":"#, span.duration)] {
        out.write_all(key.as_bytes())?;
        out.write_all(digits.format(nanoseconds / 1000).as_bytes())?;
        let digit = |unit: u64| b'0' + (nanoseconds / unit % 10) as u8;
        out.write_all(&[b'.', digit(100), digit(10), digit(1)])?;
    }
    out.write_all(b"}")
}

/// Anything but a trace of ours counts as an empty one.
fn end_of_events(file: &File) -> io::Result<u64> {
    let end = file.metadata()?.len().saturating_sub(TAIL.len() as u64);
    let holds = |text: &str, offset| {
        let bytes = &mut [0; HEAD.len()][..text.len()];
        file.read_exact_at(bytes, offset).is_ok() && bytes == text.as_bytes()
    };
    Ok(if holds(HEAD, 0) && holds(TAIL, end) { end } else { HEAD.len() as u64 })
}
