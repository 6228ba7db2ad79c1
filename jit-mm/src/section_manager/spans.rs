//! Small sections. A span is one page cut into equal slots. Nothing is stored in the page
//! itself, which may be executable.

use std::alloc::Layout;

/// Sections up to this size share pages.
const LARGEST: usize = 2048;
const SMALLEST: usize = 16;
const CLASSES: usize = 24;

/// A slot size: multiples of 16 up to 128, then four sizes for each doubling.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Class(u8);

impl Class {
    /// The slots of the result have the alignment: their size is a multiple of it.
    #[inline]
    pub fn of(layout: Layout) -> Option<Self> {
        let last = layout.pad_to_align().size().max(1) - 1;
        if last >= LARGEST {
            return None;
        }
        let shift = (last | (4 * SMALLEST)).ilog2() - 2;
        let steps = last >> shift;
        Some(Self((4 * (shift - SMALLEST.ilog2()) as usize + steps) as u8))
    }

    #[inline]
    pub fn size(self) -> usize {
        let doublings = (self.index() / 4).saturating_sub(1);
        (self.index() - 4 * doublings + 1) * (SMALLEST << doublings)
    }

    #[inline]
    fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Clone, Copy)]
pub struct Slot {
    pub address: usize,
    pub span: SpanId,
    pub class: Class,
}

#[derive(Clone, Copy)]
pub struct SpanId(u32);

#[derive(Default)]
struct Span {
    page: usize,
    /// Offsets in the page.
    free_slots: Vec<u16>,
    slots: u16,
    class: u8,
    /// The index in `Spans::with_room`, while there are free slots.
    position: u32,
}

#[derive(Default)]
pub struct Spans {
    spans: Vec<Span>,
    unused_ids: Vec<SpanId>,
    /// Boxed, since an arena is made on the caller's stack, which may be small.
    with_room: Box<[Vec<SpanId>; CLASSES]>,
}

impl Spans {
    /// A free slot, unless the class needs another page.
    #[inline]
    pub fn take(&mut self, class: Class) -> Option<Slot> {
        let with_room = &mut self.with_room[class.index()];
        let id = *with_room.last()?;
        let span = &mut self.spans[id.0 as usize];
        let offset = span.free_slots.pop()?;
        if span.free_slots.is_empty() {
            with_room.pop();
        }
        Some(Slot { address: span.page + usize::from(offset), span: id, class })
    }

    pub fn add_page(&mut self, class: Class, page: usize, page_size: usize) {
        let id = self.unused_ids.pop().unwrap_or_else(|| {
            self.spans.push(Span::default());
            SpanId(self.spans.len() as u32 - 1)
        });
        let slots = page_size / class.size();
        self.spans[id.0 as usize] = Span {
            page,
            free_slots: (0..slots).rev().map(|slot| (slot * class.size()) as u16).collect(),
            slots: slots as u16,
            class: class.0,
            position: self.with_room[class.index()].len() as u32,
        };
        self.with_room[class.index()].push(id);
    }

    /// Frees a slot, and returns its page if that is no longer needed.
    #[inline]
    pub fn free(&mut self, slot: Slot) -> Option<usize> {
        let Slot { address, span: id, .. } = slot;
        let span = &mut self.spans[id.0 as usize];
        let with_room = &mut self.with_room[usize::from(span.class)];
        if span.free_slots.is_empty() {
            span.position = with_room.len() as u32;
            with_room.push(id);
        }
        span.free_slots.push((address - span.page) as u16);
        // The last span of a class stays, or a steady cycle would rebuild it each time.
        (span.is_unused() && with_room.len() > 1).then(|| self.remove(id))
    }

    /// Removes the spans that `free` kept, and returns their pages.
    pub fn remove_unused(&mut self) -> Vec<usize> {
        let with_room = self.with_room.iter().flatten().copied();
        let unused: Vec<_> = with_room.filter(|id| self.spans[id.0 as usize].is_unused()).collect();
        unused.into_iter().map(|id| self.remove(id)).collect()
    }

    fn remove(&mut self, id: SpanId) -> usize {
        let span = std::mem::take(&mut self.spans[id.0 as usize]);
        let with_room = &mut self.with_room[usize::from(span.class)];
        with_room.swap_remove(span.position as usize);
        if let Some(moved) = with_room.get(span.position as usize) {
            self.spans[moved.0 as usize].position = span.position;
        }
        self.unused_ids.push(id);
        span.page
    }
}

impl Span {
    fn is_unused(&self) -> bool {
        self.free_slots.len() == usize::from(self.slots)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_small_layout_gets_an_aligned_slot_of_one_size_a_class() {
        let mut sizes = [None; CLASSES];
        for align in (0..=11).map(|shift| 1 << shift) {
            for size in 1..=LARGEST {
                let class = Class::of(Layout::from_size_align(size, align).unwrap()).unwrap();
                assert!(class.size() >= size && class.size().is_multiple_of(align));
                assert_eq!(*sizes[class.index()].get_or_insert(class.size()), class.size());
            }
        }
        assert!(sizes.iter().all(Option::is_some));
        assert!(Class::of(Layout::new::<[u8; LARGEST + 1]>()).is_none());
    }
}
