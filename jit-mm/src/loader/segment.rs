//! The size and alignment of a run of memory that pieces are appended to.

#[derive(Clone, Copy, Default)]
pub struct Segment {
    pub size: usize,
    /// Zero until something is placed.
    pub align: usize,
}

impl Segment {
    pub fn append(&mut self, size: usize, align: usize) -> usize {
        let offset = self.size.next_multiple_of(align);
        self.size = offset + size;
        self.align = self.align.max(align);
        offset
    }

    pub fn is_used(&self) -> bool {
        self.align != 0
    }
}
