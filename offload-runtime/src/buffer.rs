//! Typed device memory.

use std::marker::PhantomData;

use bytemuck::Pod;
use offload_plugin_api::abi::OFFLOAD_MAX_ALIGNMENT;
use offload_plugin_api::{Direction, Error, ErrorKind, MemoryKind, Pattern, Result};

use crate::{Device, invalid};

/// An array in a device's memory. Its methods end before they return.
pub struct Buffer<T> {
    device: Device,
    kind: MemoryKind,
    address: usize,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    fn uninitialized(device: &Device, kind: MemoryKind, len: usize) -> Result<Self> {
        const { assert!(size_of::<T>() > 0 && align_of::<T>() <= OFFLOAD_MAX_ALIGNMENT) };
        let bytes = len.max(1).checked_mul(size_of::<T>()).ok_or_else(|| {
            Error::new(
                ErrorKind::OutOfMemory,
                format!("{len} elements do not fit in the address space"),
            )
        })?;
        let address = match kind {
            MemoryKind::Device => device.take_block(bytes)?,
            _ => device.allocate(kind, bytes)?,
        };
        Ok(Self { device: device.clone(), kind, address, len, element: PhantomData })
    }

    pub(crate) fn zeroed(device: &Device, kind: MemoryKind, len: usize) -> Result<Self> {
        let mut buffer = Self::uninitialized(device, kind, len)?;
        buffer.fill(T::zeroed())?;
        Ok(buffer)
    }

    pub(crate) fn upload(device: &Device, values: &[T]) -> Result<Self> {
        let mut buffer = Self::uninitialized(device, MemoryKind::Device, values.len())?;
        buffer.write(0, values)?;
        Ok(buffer)
    }

    /// Copies `values` into the elements from `start` on.
    pub fn write(&mut self, start: usize, values: &[T]) -> Result<()> {
        let to = self.range_address(start, values.len())?;
        // SAFETY: the range lies in the buffer.
        unsafe {
            self.device.copy(Direction::ToDevice, to, values.as_ptr() as usize, size_of_val(values))
        }
    }

    /// Copies the elements from `start` on into `values`.
    pub fn read(&self, start: usize, values: &mut [T]) -> Result<()> {
        let from = self.range_address(start, values.len())?;
        // SAFETY: the range lies in the buffer, and any bytes are a valid `T`.
        unsafe {
            self.device.copy(
                Direction::ToHost,
                values.as_mut_ptr() as usize,
                from,
                size_of_val(values),
            )
        }
    }

    /// Copies the whole buffer to the host.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); self.len];
        self.read(0, &mut values)?;
        Ok(values)
    }

    /// Copies a buffer of the same length, which may be on any device.
    pub fn copy_from(&mut self, source: &Self) -> Result<()> {
        if source.len != self.len {
            return Err(invalid(format!(
                "cannot copy {} elements into a buffer of {}",
                source.len, self.len
            )));
        }
        let (to, from) = (self.device.open()?, source.device.open()?);
        // SAFETY: both buffers have this size.
        unsafe {
            to.copy_from(self.address as _, from, source.address as _, self.len * size_of::<T>())
        }
    }

    /// Sets every element to `value`.
    pub fn fill(&mut self, value: T) -> Result<()> {
        let (bytes, total) = (bytemuck::bytes_of(&value), self.len * size_of::<T>());
        if let Some((pattern, width)) = pattern_of(bytes) {
            // SAFETY: the buffer has this size, and is aligned to more than any pattern.
            return unsafe {
                self.device.open()?.fill(None, self.address as _, pattern, total / width)
            };
        }
        self.write(0, &[value][..self.len.min(1)])?;
        let mut done = bytes.len();
        while done < total {
            let more = done.min(total - done);
            // SAFETY: both ranges lie in the buffer, one after the other.
            unsafe {
                self.device.copy(Direction::OnDevice, self.address + done, self.address, more)
            }?;
            done += more;
        }
        Ok(())
    }

    /// The elements in place, unless they are in [`MemoryKind::Device`] memory.
    pub fn as_slice(&self) -> Option<&[T]> {
        // SAFETY: the host can address this memory, and it was initialized.
        (self.kind != MemoryKind::Device)
            .then(|| unsafe { std::slice::from_raw_parts(self.address as _, self.len) })
    }

    /// The elements in place, unless they are in [`MemoryKind::Device`] memory.
    pub fn as_mut_slice(&mut self) -> Option<&mut [T]> {
        // SAFETY: as above, and `self` is borrowed exclusively.
        (self.kind != MemoryKind::Device)
            .then(|| unsafe { std::slice::from_raw_parts_mut(self.address as _, self.len) })
    }
}

impl<T> Buffer<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The device that it belongs to.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The address of the first element, as kernels see it.
    pub fn address(&self) -> u64 {
        self.address as u64
    }

    pub(crate) fn range_address(&self, start: usize, count: usize) -> Result<usize> {
        if start > self.len || count > self.len - start {
            return Err(invalid(format!(
                "{count} elements from {start} on do not fit in a buffer of {}",
                self.len
            )));
        }
        Ok(self.address + start * size_of::<T>())
    }
}

/// The shortest pattern that a device can repeat to give `bytes`, and its size.
fn pattern_of(bytes: &[u8]) -> Option<(Pattern, usize)> {
    let repeats = |width| {
        bytes.len().is_multiple_of(width)
            && bytes.chunks(width).all(|chunk| chunk == &bytes[..width])
    };
    match *bytes {
        [a, ..] if repeats(1) => Some((Pattern::U8(a), 1)),
        [a, b, ..] if repeats(2) => Some((Pattern::U16(u16::from_ne_bytes([a, b])), 2)),
        [a, b, c, d, ..] if repeats(4) => Some((Pattern::U32(u32::from_ne_bytes([a, b, c, d])), 4)),
        _ => None,
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        // SAFETY: this undoes `uninitialized`, and queued work has promised to be done with it.
        let _ = unsafe {
            match self.kind {
                MemoryKind::Device => {
                    self.device.return_block(self.address, self.len.max(1) * size_of::<T>())
                }
                kind => self.device.free(kind, self.address),
            }
        };
    }
}

impl<T> std::fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Buffer({} elements at {:#x} on {})", self.len, self.address, self.device)
    }
}
