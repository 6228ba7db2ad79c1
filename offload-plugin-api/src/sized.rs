//! Structures that start with their size, which differs between the versions of the two sides.

use std::mem::MaybeUninit;

const PREFIX: usize = size_of::<u32>();

/// Fields that the other side's version lacks are zero.
///
/// # Safety
/// `from` has as many bytes as it states, and zero is valid for each field of `T`.
#[inline]
pub unsafe fn read_sized<T>(from: *const T) -> T {
    // SAFETY: no more is read than the structure states, and the rest stays zero.
    unsafe {
        let bytes = from.cast::<u32>().read() as usize;
        if bytes >= size_of::<T>() {
            return from.read();
        }
        let mut value = MaybeUninit::<T>::zeroed();
        value.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(from.cast(), bytes);
        value.assume_init()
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
