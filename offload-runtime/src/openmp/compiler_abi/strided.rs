//! Non-contiguous sections of `target update`.

use crate::openmp::lattice::{Axis, Lattice};

/// One dimension of the compiler's descriptor, outermost first. A last one with a count of 1 gives
/// the size of an element as its stride.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct Dimension {
    /// The first index.
    offset: usize,
    count: usize,
    /// In bytes.
    stride: usize,
}

impl Dimension {
    fn may_be_element(&self) -> bool {
        (self.offset, self.count) == (0, 1)
    }
}

/// More than any array has, so that a damaged descriptor ends.
const MAX_DIMENSIONS: usize = 32;

/// Finds the end of a descriptor. `size` is the number of its dimensions; but if the innermost
/// length is not a constant, clang passes that section's size in bytes instead.
///
/// # Safety
/// `first` and `size` are those of a non-contiguous list item.
unsafe fn read_descriptor<'a>(first: *const Dimension, size: usize) -> Option<&'a [Dimension]> {
    // SAFETY: every descriptor has two dimensions, and a further one is read only while the
    // end has not been seen.
    let prefixes =
        (2..=MAX_DIMENSIONS).map(|count| unsafe { std::slice::from_raw_parts(first, count) });
    prefixes.into_iter().find(|dimensions| {
        let [.., innermost, element] = dimensions else { return false };
        element.may_be_element()
            && (size == dimensions.len() || size == innermost.count.wrapping_mul(element.stride))
    })
}

/// The offset of a section from its array's base, and its shape. `None` if it has no end.
///
/// # Safety
/// `start` and `size` are those of a non-contiguous list item.
pub unsafe fn read_strided(start: usize, size: usize) -> Option<(usize, Lattice)> {
    // SAFETY: the start of such an item is its descriptor.
    let [outer @ .., innermost, element] = (unsafe { read_descriptor(start as _, size) })? else {
        return None;
    };
    // Only here is the unit of the offset known apart from the stride.
    let mut offset = innermost.offset.wrapping_mul(element.stride);
    let mut lattice = Lattice::contiguous(element.stride);
    for dimension in [&Dimension { offset: 0, ..*innermost }].into_iter().chain(outer.iter().rev())
    {
        offset = offset.wrapping_add(dimension.offset.wrapping_mul(dimension.stride));
        lattice.repeat(Axis { count: dimension.count, strides: [dimension.stride; 2] });
    }
    Some((offset, lattice))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(dimensions: &[[usize; 3]], size: usize) -> Vec<(usize, usize)> {
        let dimensions: Vec<_> = dimensions
            .iter()
            .map(|&[offset, count, stride]| Dimension { offset, count, stride })
            .collect();
        let mut runs = Vec::new();
        // SAFETY: each descriptor below is whole.
        let (start, lattice) = unsafe { read_strided(dimensions.as_ptr() as usize, size) }.unwrap();
        let visited = lattice.each_run(|[offset, _]| {
            runs.push((start + offset, lattice.run_bytes));
            Ok(())
        });
        visited.unwrap();
        runs
    }

    #[test]
    fn a_stride_does_not_scale_the_first_index() {
        assert_eq!(runs(&[[3, 3, 8], [0, 1, 4]], 2), [(12, 4), (20, 4), (28, 4)]);
    }

    #[test]
    fn a_partial_row_is_one_run() {
        assert_eq!(runs(&[[1, 2, 24], [1, 3, 4], [0, 1, 4]], 3), [(28, 12), (52, 12)]);
    }

    #[test]
    fn whole_rows_join() {
        assert_eq!(
            runs(&[[0, 2, 240], [1, 2, 24], [0, 6, 4], [0, 1, 4]], 4),
            [(24, 48), (264, 48)]
        );
    }

    #[test]
    fn the_size_may_be_in_bytes() {
        assert_eq!(
            runs(&[[0, 2, 48], [0, 1, 24], [1, 2, 8], [0, 1, 4]], 8),
            [(4, 4), (12, 4), (52, 4), (60, 4)]
        );
    }
}
