//! Modules: which arena each lives in, and which blocks it holds.

use std::alloc::Layout;
use std::ops::Range;
use std::{fmt, io, slice};

use smallvec::SmallVec;

use super::Strategy;
use super::arena::{Arena, Needs, REACH};
use super::spans::{Class, SpanId};
use super::staging::Staging;
use super::zone::Run;
use crate::fork::Forkable;
use crate::{Allocation, SectionKind, sys};

/// How many records of finished work are kept for the next modules.
const SPARE_WORK: usize = 16;

/// What a [`SectionManager`](crate::SectionManager) remembers about one module.
///
/// Only direct callers of [`MemoryManager`](crate::MemoryManager) meet this. Dropping it
/// without [`free`](crate::MemoryManager::free) leaves its sections in place.
#[derive(Default)]
pub struct Sections {
    arena: Option<u32>,
    blocks: SmallVec<[Block; 3]>,
    work: Option<Box<Work>>,
}

impl fmt::Debug for Sections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sections").finish_non_exhaustive()
    }
}

#[derive(Clone, Copy)]
struct Block {
    kind: SectionKind,
    /// From the start of the arena.
    offset: u32,
    extent: Extent,
}

#[derive(Clone, Copy)]
enum Extent {
    Slot(SpanId),
    Pages { len: u32 },
}

/// What a module needs only until it is finalized.
#[derive(Default)]
struct Work {
    /// For each kind, the pages that sections are being cut from.
    lanes: [Option<Lane>; 3],
    /// Pages that hold sections and are not sealed yet.
    written: Vec<(SectionKind, Range<usize>)>,
    staging: Staging,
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
    fn open_lane(&mut self, arena: &mut Arena, kind: SectionKind, bytes: usize) -> io::Result<()> {
        self.close_lane(arena, kind);
        let run = arena[kind].take_pages(bytes)?;
        let next = run.pages.start;
        self.lanes[kind as usize] = Some(Lane { run, next });
        Ok(())
    }

    #[inline]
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

pub struct Heap {
    strategy: Strategy,
    page_size: usize,
    arenas: Vec<Option<Box<Arena>>>,
    #[expect(clippy::vec_box, reason = "the boxes are what is reused")]
    spare_work: Vec<Box<Work>>,
}

impl Heap {
    pub fn new(strategy: Strategy) -> Self {
        Self { strategy, page_size: sys::page_size(), arenas: Vec::new(), spare_work: Vec::new() }
    }

    pub fn reserve(
        &mut self,
        module: &mut Sections,
        sections: &[(SectionKind, Layout)],
    ) -> io::Result<()> {
        let mut needs = Needs::default();
        // Sections that fit a slot need no lane, in zones that have slots.
        let mut is_large = [false; 3];
        for &(kind, layout) in sections {
            let need = &mut needs[kind as usize];
            *need = need.next_multiple_of(layout.align().min(self.page_size));
            *need = (*need + self.padded(layout)).min(2 * REACH);
            is_large[kind as usize] |= Class::of(layout).is_none();
        }
        let (arena, work, _) = self.enter(module, || needs)?;
        for kind in SectionKind::ALL {
            let bytes = needs[kind as usize];
            if bytes > 0 && (is_large[kind as usize] || !arena[kind].shares_pages()) {
                work.open_lane(arena, kind, bytes)?;
            }
        }
        Ok(())
    }

    #[inline]
    pub fn allocate(
        &mut self,
        module: &mut Sections,
        kind: SectionKind,
        layout: Layout,
    ) -> io::Result<Allocation> {
        let bytes = self.padded(layout);
        let needs = || SectionKind::ALL.map(|other| if other == kind { bytes } else { 0 });
        let (arena, work, blocks) = self.enter(module, needs)?;
        let (address, dirty) = loop {
            if let Some(found) =
                work.lanes[kind as usize].as_mut().and_then(|lane| lane.cut(layout))
            {
                break found;
            }
            if let Some(class) = Class::of(layout).filter(|_| arena[kind].shares_pages()) {
                let (span, address) = arena[kind].take_slot(class)?;
                blocks.push(Block::new(arena, kind, address, Extent::Slot(span)));
                break (address, true);
            }
            work.open_lane(arena, kind, bytes)?;
        };
        let pointer = sys::pointer(address);
        if arena[kind].is_staged() {
            let buffer = work.staging.add(kind, address, layout.size(), !dirty)?;
            return Ok(Allocation::buffered(pointer, buffer));
        }
        // Clean data pages stay untouched, so that a large .bss costs nothing until it is used.
        if dirty || kind != SectionKind::Writable {
            // SAFETY: the block is new, and writable.
            unsafe { pointer.write_bytes(0, layout.size()) };
        }
        Ok(Allocation::in_place(pointer))
    }

    #[inline]
    pub fn finalize(&mut self, module: &mut Sections) -> io::Result<()> {
        let (Some(index), Some(work)) = (module.arena, &mut module.work) else {
            return Ok(());
        };
        let arena = self.arena(index);
        for kind in SectionKind::ALL {
            work.close_lane(arena, kind);
        }
        for section in work.staging.sections() {
            let bytes = section.bytes();
            arena[section.kind].write(section.address, bytes, section.is_cold)?;
            clean_caches(section.kind, section.address..section.address + bytes.len());
        }
        while let Some((kind, pages)) = work.written.last().cloned() {
            if !arena[kind].shares_pages() {
                arena[kind].seal(&pages)?;
                clean_caches(kind, pages.clone());
            }
            work.written.pop();
            let len = pages.len() as u32;
            module.blocks.push(Block::new(arena, kind, pages.start, Extent::Pages { len }));
        }
        self.recycle(module.work.take());
        Ok(())
    }

    #[inline]
    pub fn free(&mut self, mut module: Sections) {
        let Some(index) = module.arena else { return };
        let arena = self.arena(index);
        if let Some(work) = &mut module.work {
            for kind in SectionKind::ALL {
                work.close_lane(arena, kind);
            }
            for (kind, pages) in work.written.drain(..) {
                arena[kind].abandon(pages);
            }
        }
        for block in &module.blocks {
            let address = arena.start() + block.offset as usize;
            match block.extent {
                Extent::Slot(span) => arena[block.kind].free_slot(span, address),
                Extent::Pages { len } => {
                    arena[block.kind].free_pages(address..address + len as usize)
                }
            }
        }
        arena.modules -= 1;
        if arena.modules == 0 {
            self.drop_if_spare(index);
        }
        self.recycle(module.work);
    }

    pub fn trim(&mut self) {
        self.spare_work.clear();
        self.drop_empty_arenas();
        for arena in self.arenas.iter_mut().flatten() {
            arena.zones().iter_mut().for_each(|zone| zone.trim());
        }
    }

    /// The bytes that are sure to hold `layout` when they start at a page.
    #[inline]
    fn padded(&self, layout: Layout) -> usize {
        (layout.size() + layout.align().saturating_sub(self.page_size)).min(2 * REACH)
    }

    /// Prepares `module` for new sections. The first ones, with their `needs`, decide its arena.
    #[inline]
    fn enter<'a>(
        &'a mut self,
        module: &'a mut Sections,
        needs: impl FnOnce() -> Needs,
    ) -> io::Result<(&'a mut Arena, &'a mut Work, &'a mut SmallVec<[Block; 3]>)> {
        let index = match module.arena {
            Some(index) => index,
            None => {
                let needs = needs();
                let index = match self.first_to_welcome(needs) {
                    Some(index) => index,
                    None => self.add_arena(needs)?,
                };
                self.arena(index).modules += 1;
                *module.arena.insert(index)
            }
        };
        let work = module.work.get_or_insert_with(|| self.spare_work.pop().unwrap_or_default());
        Ok((self.arena(index), work, &mut module.blocks))
    }

    #[inline]
    fn first_to_welcome(&self, needs: Needs) -> Option<u32> {
        let mut arenas = self.arenas.iter().map(Option::as_deref);
        let index = arenas.position(|arena| arena.is_some_and(|arena| arena.welcomes(needs)))?;
        Some(index as u32)
    }

    #[cold]
    fn add_arena(&mut self, needs: Needs) -> io::Result<u32> {
        // An empty arena that was no use here only takes up address space.
        self.drop_empty_arenas();
        let arena = Some(Box::new(Arena::new(needs, self.strategy)?));
        let index = self.arenas.iter().position(Option::is_none).unwrap_or_else(|| {
            self.arenas.push(None);
            self.arenas.len() - 1
        });
        self.arenas[index] = arena;
        Ok(index as u32)
    }

    fn drop_empty_arenas(&mut self) {
        for slot in &mut self.arenas {
            slot.take_if(|arena| arena.modules == 0);
        }
    }

    /// Unmaps an empty arena, unless the next module would need it.
    fn drop_if_spare(&mut self, index: u32) {
        if self.first_to_welcome(Needs::default()) != Some(index) {
            self.arenas[index as usize] = None;
        }
    }

    #[inline]
    fn arena(&mut self, index: u32) -> &mut Arena {
        self.arenas[index as usize].as_mut().expect("an arena outlives its modules")
    }

    #[inline]
    fn recycle(&mut self, work: Option<Box<Work>>) {
        if let Some(mut work) = work
            && self.spare_work.len() < SPARE_WORK
        {
            work.staging.clear();
            self.spare_work.push(work);
        }
    }
}

impl Forkable for Heap {
    fn before_fork(&mut self) {
        for arena in self.arenas.iter_mut().flatten() {
            arena.zones().iter_mut().for_each(|zone| zone.freeze());
        }
    }
}

impl Block {
    #[inline]
    fn new(arena: &Arena, kind: SectionKind, address: usize, extent: Extent) -> Self {
        let offset = (address - arena.start()) as u32;
        Self { kind, offset, extent }
    }
}

#[inline]
fn clean_caches(kind: SectionKind, range: Range<usize>) {
    if kind == SectionKind::Code {
        // SAFETY: the range was just finalized, so it is readable and no longer changes.
        sys::clean_caches(unsafe {
            slice::from_raw_parts(sys::pointer(range.start).as_ptr(), range.len())
        });
    }
}
