//! What a module needs only until it is finalized. The next module reuses the record.

use std::alloc::Layout;
use std::io;
use std::ops::Range;

use super::arena::Arena;
use super::spans::Slot;
use super::staging::Staging;
use super::zone::Run;
use crate::SectionKind;

#[derive(Default)]
pub struct Work {
    /// For each kind, the pages that sections are being cut from.
    lanes: [Option<Lane>; 3],
    /// Pages that hold sections and are not sealed yet.
    pub written: Vec<(SectionKind, Range<usize>)>,
    pub staging: Staging,
    /// For each kind, a slot that an earlier module freed. Taking it needs no lock.
    pub spares: [Option<Slot>; 3],
    pub arena_start: usize,
}

struct Lane {
    run: Run,
    next: usize,
}

impl Lane {
    #[inline]
    fn cut(&mut self, layout: Layout) -> Option<(usize, bool)> {
        let address = self.next.next_multiple_of(layout.align());
        let end = address + layout.size();
        (end <= self.run.pages.end).then(|| {
            self.next = end;
            (address, self.run.dirty)
        })
    }
}

impl Work {
    #[cold]
    pub fn new(arena_start: usize) -> Box<Self> {
        Box::new(Self { arena_start, ..Self::default() })
    }

    /// Whether the module has whole pages that are not finalized, and not only slots.
    #[inline]
    pub fn has_pages(&self) -> bool {
        self.lanes.iter().any(Option::is_some) || !self.written.is_empty()
    }

    #[inline]
    pub fn has_lane(&self, kind: SectionKind) -> bool {
        self.lanes[kind as usize].is_some()
    }

    /// Returns an address in the open lane, and whether it may have old contents.
    pub fn cut(&mut self, kind: SectionKind, layout: Layout) -> Option<(usize, bool)> {
        self.lanes[kind as usize].as_mut()?.cut(layout)
    }

    #[inline(never)]
    pub fn close_lanes(&mut self, arena: &mut Arena) {
        for kind in SectionKind::ALL {
            self.close_lane(arena, kind);
        }
    }

    pub fn open_lane(
        &mut self,
        arena: &mut Arena,
        kind: SectionKind,
        bytes: usize,
    ) -> io::Result<()> {
        self.close_lane(arena, kind);
        let run = arena[kind].take_pages(bytes)?;
        let next = run.pages.start;
        self.lanes[kind as usize] = Some(Lane { run, next });
        Ok(())
    }

    fn close_lane(&mut self, arena: &mut Arena, kind: SectionKind) {
        let Some(Lane { mut run, next }) = self.lanes[kind as usize].take() else {
            return;
        };
        let used = run.pages.start..arena[kind].round_up(next);
        run.pages.start = used.end;
        arena[kind].return_untouched(run);
        match self.written.iter_mut().rfind(|(other, _)| *other == kind) {
            Some((_, last)) if last.end == used.start => last.end = used.end,
            _ if used.is_empty() => {}
            _ => self.written.push((kind, used)),
        }
    }
}
