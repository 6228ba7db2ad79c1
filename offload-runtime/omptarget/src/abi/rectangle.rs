//! Copies of a rectangular part of an array.

use offload_runtime::Result;

use super::memory::{check_copy, defer, invalid, status};
use crate::libomp::Dependence;
use crate::process::openmp;
use crate::report::routine;

/// One dimension, with the distance in bytes between its elements on each side.
#[derive(Clone, Copy)]
struct Axis {
    count: usize,
    strides: [usize; 2],
}

/// The destination comes first in each pair.
struct Rectangle {
    devices: [i32; 2],
    starts: [usize; 2],
    /// The contiguous bytes that one copy moves.
    run: usize,
    /// Innermost first.
    axes: Vec<Axis>,
}

impl Rectangle {
    unsafe fn new(
        mut starts: [usize; 2],
        element: usize,
        rank: i32,
        volume: *const usize,
        offsets: [*const usize; 2],
        extents: [*const usize; 2],
        devices: [i32; 2],
    ) -> Result<Self> {
        check_copy(starts[0], starts[1], devices[0], devices[1])?;
        if element == 0
            || rank < 1
            || volume.is_null()
            || offsets.iter().chain(&extents).any(|array| array.is_null())
        {
            return Err(invalid(
                "the element size or the number of dimensions is not positive, or an array is null",
            ));
        }
        let (mut strides, mut run, mut axes) = ([element; 2], element, Vec::new());
        for index in (0..rank as usize).rev() {
            let count = unsafe { *volume.add(index) };
            if axes.is_empty() && strides == [run; 2] {
                run = run.saturating_mul(count);
            } else {
                axes.push(Axis { count, strides });
            }
            for side in 0..2 {
                let (offset, extent) =
                    unsafe { (*offsets[side].add(index), *extents[side].add(index)) };
                // The outermost extent takes no part in addressing, and programs are lax with it.
                if index != 0 && offset.checked_add(count).is_none_or(|end| end > extent) {
                    return Err(invalid(&format!(
                        "{count} elements from {offset} on do not fit in dimension {index}, which has {extent}"
                    )));
                }
                starts[side] = starts[side].wrapping_add(offset.wrapping_mul(strides[side]));
                strides[side] = strides[side].wrapping_mul(extent);
            }
        }
        Ok(Self { devices, starts, run, axes })
    }

    fn copy(&self) -> Result<()> {
        self.copy_part(&self.axes, self.starts)
    }

    fn copy_part(&self, axes: &[Axis], [to, from]: [usize; 2]) -> Result<()> {
        let [inner @ .., Axis { count, strides }] = axes else {
            return unsafe {
                openmp().copy(
                    (self.devices[0].into(), to),
                    (self.devices[1].into(), from),
                    self.run,
                )
            };
        };
        (0..*count).try_for_each(|index| {
            self.copy_part(inner, [to + index * strides[0], from + index * strides[1]])
        })
    }
}

/// With both addresses null, the routines give the number of dimensions that they support.
const ANY_RANK: i32 = i32::MAX;

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memcpy_rect(
    to: usize,
    from: usize,
    element: usize,
    rank: i32,
    volume: *const usize,
    to_offsets: *const usize,
    from_offsets: *const usize,
    to_extents: *const usize,
    from_extents: *const usize,
    to_device: i32,
    from_device: i32,
) -> i32 {
    if [to, from] == [0; 2] {
        return ANY_RANK;
    }
    let devices = [to_device, from_device];
    let rectangle = unsafe {
        Rectangle::new(
            [to, from],
            element,
            rank,
            volume,
            [to_offsets, from_offsets],
            [to_extents, from_extents],
            devices,
        )
    };
    status(routine(
        "omp_target_memcpy_rect",
        &devices,
        rectangle.and_then(|rectangle| rectangle.copy()),
    ))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memcpy_rect_async(
    to: usize,
    from: usize,
    element: usize,
    rank: i32,
    volume: *const usize,
    to_offsets: *const usize,
    from_offsets: *const usize,
    to_extents: *const usize,
    from_extents: *const usize,
    to_device: i32,
    from_device: i32,
    count: i32,
    objects: *const *const Dependence,
) -> i32 {
    if [to, from] == [0; 2] {
        return ANY_RANK;
    }
    let (name, devices) = ("omp_target_memcpy_rect_async", [to_device, from_device]);
    let rectangle = unsafe {
        Rectangle::new(
            [to, from],
            element,
            rank,
            volume,
            [to_offsets, from_offsets],
            [to_extents, from_extents],
            devices,
        )
    };
    status(routine(
        name,
        &devices,
        rectangle.map(|rectangle| unsafe { defer(name, count, objects, move || rectangle.copy()) }),
    ))
}
