//! Typed device memory.

use std::marker::PhantomData;

use bytemuck::Pod;
use offload_plugin_api::abi::OFFLOAD_MAX_ALIGNMENT;
use offload_plugin_api::{Direction, Error, ErrorKind, MemoryKind, Pattern, Result, Rows};

use crate::raw::{Block, Span};
use crate::{Device, invalid};

/// An array in a device's memory. Its methods end before they return.
pub struct Buffer<T> {
    block: Block,
    len: usize,
    element: PhantomData<T>,
}

impl Device {
    /// Allocates a buffer of `len` zeros.
    pub fn zeroed<T: Pod>(&self, kind: MemoryKind, len: usize) -> Result<Buffer<T>> {
        let mut buffer = Buffer::uninitialized(self, kind, len)?;
        buffer.fill(T::zeroed())?;
        Ok(buffer)
    }

    /// Copies `values` into a new buffer in device memory.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        let mut buffer = Buffer::uninitialized(self, MemoryKind::Device, values.len())?;
        buffer.write(0, values)?;
        Ok(buffer)
    }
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
        Ok(Self { block: Block::new(device, kind, bytes)?, len, element: PhantomData })
    }

    /// Copies `values` into the elements from `start` on.
    pub fn write(&mut self, start: usize, values: &[T]) -> Result<()> {
        let span = self.span(start, values)?;
        // SAFETY: the range lies in the buffer, and `submit` waits.
        self.device().submit(|it| unsafe { it.copy(Direction::ToDevice, span) })
    }

    /// Copies the elements from `start` on into `values`.
    pub fn read(&self, start: usize, values: &mut [T]) -> Result<()> {
        let span = self.span(start, &raw mut *values)?;
        // SAFETY: the range lies in the buffer, any bytes are a valid `T`, and `submit` waits.
        self.device().submit(|it| unsafe { it.copy(Direction::ToHost, span) })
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
        let (to, from) = (self.device().open()?, source.device().open()?);
        // SAFETY: both buffers have this size.
        unsafe {
            to.copy_from(
                self.block.address as _,
                from,
                source.block.address as _,
                self.len * size_of::<T>(),
            )
        }
    }

    /// Sets every element to `value`.
    pub fn fill(&mut self, value: T) -> Result<()> {
        let (bytes, total) = (bytemuck::bytes_of(&value), self.len * size_of::<T>());
        let start = self.block.address;
        // SAFETY: every range lies in the buffer, which is aligned to more than any pattern.
        self.device().submit(|submission| unsafe {
            if let Some((pattern, width)) = pattern_of(bytes) {
                return submission.fill(start, pattern, total / width);
            }
            let mut done = bytes.len().min(total);
            submission
                .copy(Direction::ToDevice, Span::alone(bytes.as_ptr() as usize, start, done))?;
            while done < total {
                let more = done.min(total - done);
                submission.copy_on_device(start + done, start, Rows::new(1, more, [more; 2]))?;
                done += more;
            }
            Ok(())
        })
    }

    /// The elements in place, unless they are in [`MemoryKind::Device`] memory.
    pub fn as_slice(&self) -> Option<&[T]> {
        // SAFETY: the host can address this memory, and it was initialized.
        (self.block.kind != MemoryKind::Device)
            .then(|| unsafe { std::slice::from_raw_parts(self.block.address as _, self.len) })
    }

    /// The elements in place, unless they are in [`MemoryKind::Device`] memory.
    pub fn as_mut_slice(&mut self) -> Option<&mut [T]> {
        // SAFETY: as above, and `self` is borrowed exclusively.
        (self.block.kind != MemoryKind::Device)
            .then(|| unsafe { std::slice::from_raw_parts_mut(self.block.address as _, self.len) })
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
        &self.block.device
    }

    /// The address of the first element, as kernels see it.
    pub fn address(&self) -> u64 {
        self.block.address as u64
    }

    /// Pairs host memory with as many elements from `start` on.
    pub(crate) fn span(&self, start: usize, values: *const [T]) -> Result<Span> {
        let address = self.range_address(start, values.len())?;
        Ok(Span::alone(values.cast::<T>() as usize, address, values.len() * size_of::<T>()))
    }

    pub(crate) fn range_address(&self, start: usize, count: usize) -> Result<usize> {
        if start > self.len || count > self.len - start {
            return Err(invalid(format!(
                "{count} elements from {start} on do not fit in a buffer of {}",
                self.len
            )));
        }
        Ok(self.block.address + start * size_of::<T>())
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

impl<T> std::fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "Buffer({} elements at {:#x} on {})",
            self.len, self.block.address, self.block.device
        )
    }
}
