//! Structures that start with their size, which differs between the versions of the two sides.

use std::mem::MaybeUninit;

const PREFIX: usize = size_of::<u32>();

/// The structure itself; or if the other side's version is shorter, a copy in `room` with zeros for
/// the fields that it lacks.
///
/// # Safety
/// `from` has as many bytes as it states while the result is used, and zero is valid for each field.
#[inline]
pub unsafe fn view_sized<T>(from: *const T, room: &mut MaybeUninit<T>) -> &T {
    // SAFETY: no more is read than the structure states, and the rest is zero.
    unsafe {
        let bytes = from.cast::<u32>().read() as usize;
        if bytes >= size_of::<T>() {
            return &*from;
        }
        std::hint::cold_path();
        *room = MaybeUninit::zeroed();
        room.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(from.cast(), bytes);
        room.assume_init_ref()
    }
}

/// Writes the fields that the other side has room for, and leaves its size.
///
/// # Safety
/// `to` has as many bytes as it states.
pub unsafe fn write_sized<T>(to: *mut T, value: T) {
    // SAFETY: no more is written than either side has.
    unsafe {
        let bytes = (to.cast::<u32>().read() as usize).clamp(PREFIX, size_of::<T>()) - PREFIX;
        let from = (&raw const value).cast::<u8>();
        to.cast::<u8>().add(PREFIX).copy_from_nonoverlapping(from.add(PREFIX), bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_past_the_stated_size_are_neither_read_nor_written() {
        let mut older = [8u32, 1, 2, 3];
        // SAFETY: the array has the 8 bytes that it states.
        unsafe {
            assert_eq!(*view_sized(&older, &mut MaybeUninit::uninit()), [8, 1, 0, 0]);
            write_sized(&mut older, [16, 7, 7, 7]);
        }
        assert_eq!(older, [8, 7, 2, 3]);
    }
}
