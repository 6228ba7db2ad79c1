//! Hides the type of the memory manager, so that loaders and modules have no type parameter.

use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use super::LoadError;
use super::image::Image;
use super::segment::Segment;
use crate::{Draft, Finalized, MemoryManager, SectionKind, sys};

type Fill<'a> = dyn FnMut(Image<'_>) -> Result<(), LoadError> + 'a;

pub trait AnyManager: Send + Sync {
    /// Allocates the segments, lets `fill` write them, and finalizes them. The outer error is
    /// the manager's, and the inner one is from `fill`.
    fn build(
        self: Arc<Self>,
        segments: &[Segment; 3],
        fill: &mut Fill<'_>,
    ) -> io::Result<Result<Box<dyn AnyFinalized>, LoadError>>;
}

pub trait AnyFinalized: Send + Sync {
    /// # Safety
    ///
    /// As for [`Finalized::register_unwind_table`].
    unsafe fn register(&mut self, table: Range<usize>, code: usize) -> io::Result<()>;

    /// # Safety
    ///
    /// As for [`Finalized::patch`].
    unsafe fn patch(&self, address: NonNull<u8>, bytes: &[u8]) -> io::Result<()>;
}

impl<M: MemoryManager + 'static> AnyManager for M {
    fn build(
        self: Arc<Self>,
        segments: &[Segment; 3],
        fill: &mut Fill<'_>,
    ) -> io::Result<Result<Box<dyn AnyFinalized>, LoadError>> {
        let mut wanted = Vec::with_capacity(3);
        for (kind, segment) in SectionKind::ALL.into_iter().zip(segments) {
            if segment.is_used() {
                wanted.push((kind, sys::layout(segment.size, segment.align)?));
            }
        }
        let draft = Draft::new(self);
        draft.reserve(&wanted)?;
        let sections = wanted
            .iter()
            .map(|&(kind, layout)| draft.allocate(kind, layout.size(), layout.align()));
        let mut sections = sections.collect::<io::Result<Vec<_>>>()?;
        let mut image = Image::default();
        for (&(kind, _), section) in wanted.iter().zip(&mut sections) {
            image.places.segments[kind as usize] = section.address().addr().get();
            image.buffers[kind as usize] = section;
        }
        Ok(match fill(image) {
            Ok(()) => Ok(Box::new(draft.finalize()?)),
            Err(error) => Err(error),
        })
    }
}

impl<M: MemoryManager> AnyFinalized for Finalized<M> {
    unsafe fn register(&mut self, table: Range<usize>, code: usize) -> io::Result<()> {
        let table = NonNull::slice_from_raw_parts(sys::pointer(table.start), table.len());
        // SAFETY: the same contract.
        unsafe { self.register_unwind_table(table, sys::pointer(code)) }
    }

    unsafe fn patch(&self, address: NonNull<u8>, bytes: &[u8]) -> io::Result<()> {
        // SAFETY: the same contract.
        unsafe { Finalized::patch(self, address, bytes) }
    }
}
