//! Bytes that kernels and host threads may touch at the same time.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering};

/// What new memory holds, since a GPU's is not zero.
pub const UNINITIALIZED: u8 = 0xCD;

/// Larger blocks stay zero beyond this, so that what is never touched takes no memory.
const MAX_FILLED_BYTES: usize = 16 << 20;

pub struct Storage {
    start: NonNull<u8>,
    bytes: usize,
    /// `None` for memory that someone else owns.
    layout: Option<Layout>,
}

// SAFETY: every shared access is atomic, or a copy that the caller orders against kernels.
unsafe impl Send for Storage {}
// SAFETY: as above.
unsafe impl Sync for Storage {}

/// An integer that is read and written whole.
pub trait Word: Copy + 'static {
    const BYTES: u64 = size_of::<Self>() as u64;

    /// Extends it by its sign, if it has one.
    fn widen(self) -> u64;
    fn narrow(value: u64) -> Self;

    /// # Safety
    /// `place` is aligned and valid for writes, here and in the methods below.
    unsafe fn load(place: *mut u8) -> Self;
    /// # Safety
    /// See [`load`](Self::load).
    unsafe fn store(self, place: *mut u8);
    /// # Safety
    /// See [`load`](Self::load).
    unsafe fn update(place: *mut u8, change: impl Fn(u64) -> u64) -> Self;
}

macro_rules! words {
    ($($word:ty: $atomic:ty),*) => {$(
        impl Word for $word {
            #[inline]
            fn widen(self) -> u64 {
                self as u64
            }

            #[inline]
            fn narrow(value: u64) -> Self {
                value as Self
            }

            #[inline]
            unsafe fn load(place: *mut u8) -> Self {
                // SAFETY: `place` is aligned and valid, by this function's contract.
                unsafe { <$atomic>::from_ptr(place.cast()) }.load(Ordering::Acquire) as Self
            }

            #[inline]
            unsafe fn store(self, place: *mut u8) {
                // SAFETY: as above.
                unsafe { <$atomic>::from_ptr(place.cast()) }.store(self as _, Ordering::Release)
            }

            #[inline]
            unsafe fn update(place: *mut u8, change: impl Fn(u64) -> u64) -> Self {
                // SAFETY: as above.
                let cell = unsafe { <$atomic>::from_ptr(place.cast()) };
                cell.update(Ordering::SeqCst, Ordering::SeqCst, |old| change(old as u64) as _) as Self
            }
        }
    )*};
}

words!(u8: AtomicU8, i8: AtomicU8, u16: AtomicU16, i16: AtomicU16);
words!(u32: AtomicU32, i32: AtomicU32, u64: AtomicU64);

impl Storage {
    pub fn zeroed(bytes: usize) -> Option<Self> {
        let layout = Layout::from_size_align(bytes.max(1), size_of::<u64>()).ok()?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc_zeroed(layout) })?;
        Some(Self { start, bytes, layout: Some(layout) })
    }

    pub fn uninitialized(bytes: usize) -> Option<Self> {
        let mut storage = Self::zeroed(bytes)?;
        storage.spoil();
        Some(storage)
    }

    /// # Safety
    /// The range is valid for reads and writes for as long as anything accesses it through this.
    pub unsafe fn borrowed(start: NonNull<u8>, bytes: usize) -> Self {
        Self { start, bytes, layout: None }
    }

    pub fn is_borrowed(&self) -> bool {
        self.layout.is_none()
    }

    pub fn len(&self) -> u64 {
        self.bytes as u64
    }

    /// Forgets the contents.
    pub fn spoil(&mut self) {
        // SAFETY: the range is valid, and `&mut self` keeps every other access out.
        unsafe { self.start.write_bytes(UNINITIALIZED, self.bytes.min(MAX_FILLED_BYTES)) };
    }

    /// The part from `offset` on, as the addresses `range`. It is cut to what there is.
    #[inline]
    pub fn view(&self, offset: u64, range: std::ops::Range<u64>) -> View<'_> {
        let offset = offset.min(self.len());
        View {
            address: range.start,
            bytes: range.end.saturating_sub(range.start).min(self.len() - offset),
            start: self.start.as_ptr().wrapping_add(offset as usize),
            _storage: std::marker::PhantomData,
        }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Some(layout) = self.layout {
            // SAFETY: `zeroed` allocated it with this layout.
            unsafe { dealloc(self.start.as_ptr(), layout) };
        }
    }
}

/// A range of device addresses, and the bytes behind it. An access outside it gives `None`.
#[derive(Clone, Copy)]
pub struct View<'a> {
    address: u64,
    bytes: u64,
    start: *mut u8,
    _storage: std::marker::PhantomData<&'a Storage>,
}

impl View<'_> {
    #[inline]
    pub fn holds(self, address: u64, bytes: u64) -> bool {
        let offset = address.wrapping_sub(self.address);
        offset < self.bytes && bytes <= self.bytes - offset
    }

    /// Where the host sees these bytes.
    #[inline]
    pub fn pointer(self, address: u64, bytes: u64) -> Option<*mut u8> {
        let offset = address.wrapping_sub(self.address) as usize;
        self.holds(address, bytes).then(|| self.start.wrapping_add(offset))
    }

    #[inline]
    fn word<W: Word>(self, address: u64) -> Option<*mut u8> {
        self.pointer(address, W::BYTES).filter(|place| place.addr().is_multiple_of(size_of::<W>()))
    }

    #[inline]
    pub fn load<W: Word>(self, address: u64) -> Option<u64> {
        // SAFETY: `word` checked the bounds and the alignment.
        self.word::<W>(address).map(|place| unsafe { W::load(place) }.widen())
    }

    #[inline]
    pub fn store<W: Word>(self, address: u64, value: u64) -> Option<()> {
        // SAFETY: as above.
        self.word::<W>(address).map(|place| unsafe { W::narrow(value).store(place) })
    }

    /// Whether every address starts `bytes` bytes within the view, and is aligned to that.
    #[inline(always)]
    fn holds_all(self, addresses: &[u64], bytes: u64) -> bool {
        let Some(last) = self.bytes.checked_sub(bytes) else { return false };
        // An offset is out of range if it, or its distance from the last, has the top bit set.
        let (mut outside, mut unaligned) = (0, 0);
        for address in addresses {
            let offset = address.wrapping_sub(self.address);
            (outside, unaligned) =
                (outside | offset | last.wrapping_sub(offset), unaligned | address);
        }
        let is_placed_alike = (self.address ^ self.start.addr() as u64).is_multiple_of(8);
        outside >> 63 == 0 && unaligned.is_multiple_of(bytes) && is_placed_alike
    }

    /// Loads a vector of `N` words from each address, or nothing unless all can be loaded.
    #[inline(always)]
    pub fn gather<W: Word, const N: usize, const LANES: usize>(
        self,
        addresses: &[u64; LANES],
        into: &mut [[u64; LANES]; N],
    ) -> Option<()> {
        self.holds_all(addresses, W::BYTES * N as u64).then_some(())?;
        for (element, values) in into.iter_mut().enumerate() {
            for (value, address) in values.iter_mut().zip(addresses) {
                let offset = (address - self.address) as usize + element * size_of::<W>();
                // SAFETY: `holds_all` checked the bounds and the alignment.
                *value = unsafe { W::load(self.start.add(offset)) }.widen();
            }
        }
        Some(())
    }

    /// The reverse of `gather`.
    #[inline(always)]
    pub fn scatter<W: Word, const N: usize, const LANES: usize>(
        self,
        addresses: &[u64; LANES],
        from: [&[u64; LANES]; N],
    ) -> Option<()> {
        self.holds_all(addresses, W::BYTES * N as u64).then_some(())?;
        for (element, values) in from.into_iter().enumerate() {
            for (&value, address) in values.iter().zip(addresses) {
                let offset = (address - self.address) as usize + element * size_of::<W>();
                // SAFETY: as above.
                unsafe { W::narrow(value).store(self.start.add(offset)) };
            }
        }
        Some(())
    }

    /// Returns the old value.
    #[inline]
    pub fn update<W: Word>(self, address: u64, change: impl Fn(u64) -> u64) -> Option<u64> {
        // SAFETY: as above.
        self.word::<W>(address).map(|place| unsafe { W::update(place, change) }.widen())
    }

    /// A kernel may be running, so this and `write` access each word as it does.
    pub fn read(self, mut address: u64, mut into: &mut [u8]) -> Option<()> {
        while !into.is_empty() {
            let word = (into.len() >= 8).then(|| self.load::<u64>(address)).flatten();
            let (value, bytes) = match word {
                Some(word) => (word, 8),
                None => (self.load::<u8>(address)?, 1),
            };
            into.split_off_mut(..bytes)?.copy_from_slice(&value.to_le_bytes()[..bytes]);
            address += bytes as u64;
        }
        Some(())
    }

    pub fn write(self, mut address: u64, mut from: &[u8]) -> Option<()> {
        while let [first, ..] = *from {
            let word = from.first_chunk().map(|&word| u64::from_le_bytes(word));
            let bytes = match word.and_then(|word| self.store::<u64>(address, word)) {
                Some(()) => 8,
                None => self.store::<u8>(address, first.into()).map(|()| 1)?,
            };
            (address, from) = (address + bytes as u64, &from[bytes..]);
        }
        Some(())
    }
}
