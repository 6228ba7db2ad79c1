//! What the checker knows of one mapping, and the mistakes that it can tell from that.

use std::ops::Range;

use offload_runtime::openmp::{Data, Purpose};

use super::block::Block;
use super::findings::{Findings, Mistake};

pub struct Tracked {
    pub block: Block,
    /// The device addresses of the variable.
    data: Range<usize>,
    variable: String,
    is_private: bool,
    mapped_at: String,
    /// The last construct that counted it.
    pub used_at: String,
    /// Its contents as of the last transfer of each byte, or the pattern before any.
    synced: Vec<u8>,
    was_transferred: bool,
    has_overrun: bool,
    pub is_inherited: bool,
}

pub fn quoted_name(data: &Data) -> String {
    data.name.text().map_or("an unnamed variable (compile with -g for names)".into(), |name| {
        format!("`{name}`")
    })
}

impl Tracked {
    pub fn new(block: Block) -> Self {
        Self {
            data: block.start..block.start,
            block,
            variable: String::new(),
            is_private: false,
            mapped_at: String::new(),
            used_at: String::new(),
            synced: Vec::new(),
            was_transferred: false,
            has_overrun: false,
            is_inherited: false,
        }
    }

    pub fn describe(&mut self, data: &Data, place: String) {
        self.data = data.address..data.address + data.bytes;
        self.variable = quoted_name(data);
        self.is_private = data.purpose == Purpose::Private;
        self.synced = self.block.read(self.data.clone()).to_vec();
        (self.mapped_at, self.used_at) = (place.clone(), place);
    }

    /// A routine may copy beyond the variable.
    fn part(&self, data: &Data) -> Range<usize> {
        let inside = |address: usize| address.clamp(self.data.start, self.data.end);
        inside(data.address)..inside(data.address.saturating_add(data.bytes))
    }

    pub fn note_transfer(&mut self, data: &Data) {
        let part = self.part(data);
        self.synced[part.start - self.data.start..][..part.len()]
            .copy_from_slice(self.block.read(part));
        self.was_transferred = true;
    }

    pub fn check_copy_back(&self, data: &Data, place: &str, findings: &mut Findings) {
        let (part, variable) = (self.part(data), quoted_name(data));
        let runs = self.block.unwritten(part.clone());
        let unwritten: usize = runs.iter().map(Range::len).sum();
        // Short runs are the padding of structures, unless one is the last or first element.
        let is_suspect = |run: &&Range<usize>| {
            run.len() >= 8
                || (runs.len() == 1
                    && part.len() >= 32
                    && (run.start == part.start || run.end == part.end))
        };
        if unwritten == part.len() && unwritten != 0 {
            let message = format_args!(
                "{variable} is copied back uninitialized: nothing was copied to the device or written there"
            );
            findings.report(Mistake::NeverWritten, place, &variable, message);
        } else if let Some(run) = runs.iter().find(is_suspect) {
            let (total, first) = (part.len(), run.start - part.start);
            let message = format_args!(
                "{variable} is copied back partly uninitialized: {unwritten} of {total} bytes, from byte {first} on"
            );
            findings.report(Mistake::PartlyWritten, place, &variable, message);
        }
    }

    pub fn check_bounds(&mut self, findings: &mut Findings) {
        if !self.has_overrun
            && let Some(address) = self.block.overrun(&self.data)
        {
            self.report_out_of_bounds("wrote", address, findings);
        }
    }

    pub fn report_out_of_bounds(&mut self, verb: &str, address: usize, findings: &mut Findings) {
        self.has_overrun = true;
        let Self { variable, mapped_at, used_at, data, .. } = self;
        let (offset, side) = (
            address.wrapping_sub(data.start) as isize,
            if address < data.start { "before the start" } else { "past the end" },
        );
        let message = format_args!(
            "a kernel {verb} {side} of {variable}: byte {offset} of the {} mapped at {mapped_at}",
            data.len()
        );
        findings.report(Mistake::OutOfBounds, used_at, variable, message);
    }

    pub fn check_dropped(&self, place: &str, findings: &mut Findings) {
        // What one construct allocates and frees with no transfer can only be scratch space.
        let is_scratch = !self.was_transferred && self.used_at == self.mapped_at;
        let changed = self
            .block
            .read(self.data.clone())
            .iter()
            .zip(&self.synced)
            .filter(|(now, then)| now != then)
            .count();
        if changed != 0 && !is_scratch {
            let Self { variable, mapped_at, .. } = self;
            let message = format_args!(
                "{variable} is unmapped without a copy back, though the device changed {changed} of its bytes; it was mapped at {mapped_at}"
            );
            findings.report(Mistake::Dropped, place, variable, message);
        }
    }

    pub fn report_still_mapped(&self, findings: &mut Findings) {
        if !self.is_private {
            let message = format_args!(
                "{} is still mapped at exit ({} bytes)",
                self.variable,
                self.data.len()
            );
            findings.report(Mistake::StillMapped, &self.mapped_at, &self.variable, message);
        }
    }
}
