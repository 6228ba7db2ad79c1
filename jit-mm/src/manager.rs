//! The trait that embedders implement.

use std::alloc::Layout;
use std::io;
use std::ptr::NonNull;
use std::sync::Arc;

/// What a section may do once it is finalized. Managers handle every kind, so none will be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SectionKind {
    /// Readable and executable.
    Code,
    /// Readable.
    ReadOnly,
    /// Readable and writable.
    Writable,
}

impl SectionKind {
    pub(crate) const ALL: [Self; 3] = [Self::Code, Self::ReadOnly, Self::Writable];
}

/// Where a new section will be, and where its contents go until then.
#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    address: NonNull<u8>,
    buffer: NonNull<u8>,
}

impl Allocation {
    /// A section that is written and used at the same address.
    #[inline]
    pub fn in_place(address: NonNull<u8>) -> Self {
        Self::buffered(address, address)
    }

    /// A section that is written in `buffer`, and appears at `address` when it is finalized.
    #[inline]
    pub fn buffered(address: NonNull<u8>, buffer: NonNull<u8>) -> Self {
        Self { address, buffer }
    }

    /// The address of the finalized section.
    pub fn address(self) -> NonNull<u8> {
        self.address
    }

    /// Where to write the contents.
    pub fn buffer(self) -> NonNull<u8> {
        self.buffer
    }
}

/// A source of memory for generated code.
///
/// A *module* is a set of sections that are freed together. Implement this trait to supply your
/// own memory (`examples/custom_manager.rs` does), and use [`Draft`](crate::Draft) to call any
/// manager safely.
///
/// # Safety
///
/// For each section that it allocates, an implementation promises that:
///
/// - the buffer holds `layout.size()` zero bytes that only the caller uses, until the module is
///   next finalized or is freed, even if the manager or the module is moved;
/// - the address has the requested alignment;
/// - once finalized, the section shows what was written, with the access of its kind, until the
///   module is freed. For code, that takes [`flush_instruction_cache`](crate::flush_instruction_cache).
///
/// It should keep the sections of a module within 2 GiB, or the loader may report relocations
/// that are out of range.
pub unsafe trait MemoryManager: Send + Sync {
    /// What the manager remembers about one module. A module starts as the default value.
    type Module: Default + Send + Sync;

    /// Adds a section to `module`, which may have finalized sections already.
    ///
    /// # Safety
    ///
    /// No other manager has seen `module`, and the size is not zero.
    unsafe fn allocate(
        &self,
        module: &mut Self::Module,
        kind: SectionKind,
        layout: Layout,
    ) -> io::Result<Allocation>;

    /// Makes the new sections of `module` usable at their addresses.
    ///
    /// # Safety
    ///
    /// No other manager has seen `module`. Its buffers are not used again, even after an error.
    unsafe fn finalize(&self, module: &mut Self::Module) -> io::Result<()>;

    /// Frees every section of `module`, finalized or not.
    ///
    /// # Safety
    ///
    /// No other manager has seen `module`. Its sections are not used again.
    unsafe fn free(&self, module: Self::Module);

    /// Announces sections that are about to be allocated, in this order, so that the manager can
    /// find room for all of them together. Callers may skip this. The default does nothing.
    ///
    /// # Safety
    ///
    /// No other manager has seen `module`.
    unsafe fn reserve(
        &self,
        module: &mut Self::Module,
        sections: &[(SectionKind, Layout)],
    ) -> io::Result<()> {
        let _ = (module, sections);
        Ok(())
    }

    /// Lets exceptions pass through the code section at `code`, until the result is dropped.
    /// The default hands the table to the process's unwinder with `__register_frame`.
    ///
    /// # Safety
    ///
    /// `table` is valid `.eh_frame` data that ends with a zero word and describes only that
    /// section. Both are finalized memory of this manager, and outlive the result.
    unsafe fn register_unwind_table(
        &self,
        table: NonNull<[u8]>,
        code: NonNull<u8>,
    ) -> io::Result<Box<dyn Send + Sync>> {
        let _ = code;
        // SAFETY: the caller vouches for the table.
        Ok(Box::new(unsafe { crate::unwind::Single::register(table) }))
    }

    /// Overwrites finalized code or constants of `module`, with the promises of
    /// [`Finalized::patch`](crate::Finalized::patch). The default fails as unsupported.
    ///
    /// # Safety
    ///
    /// No other manager has seen `module`. Otherwise as for `Finalized::patch`.
    unsafe fn patch(
        &self,
        module: &Self::Module,
        address: NonNull<u8>,
        bytes: &[u8],
    ) -> io::Result<()> {
        let _ = (module, address, bytes);
        Err(io::Error::new(io::ErrorKind::Unsupported, "this memory manager cannot patch"))
    }
}

macro_rules! forward {
    ($($pointer:ty),*) => {$(
        // SAFETY: every call goes to the same manager, under the same contract.
        unsafe impl<M: MemoryManager + ?Sized> MemoryManager for $pointer {
            type Module = M::Module;

            #[inline(always)]
            unsafe fn allocate(
                &self,
                module: &mut M::Module,
                kind: SectionKind,
                layout: Layout,
            ) -> io::Result<Allocation> {
                // SAFETY: the same contract.
                unsafe { M::allocate(self, module, kind, layout) }
            }

            unsafe fn finalize(&self, module: &mut M::Module) -> io::Result<()> {
                // SAFETY: the same contract.
                unsafe { M::finalize(self, module) }
            }

            unsafe fn free(&self, module: M::Module) {
                // SAFETY: the same contract.
                unsafe { M::free(self, module) }
            }

            unsafe fn reserve(
                &self,
                module: &mut M::Module,
                sections: &[(SectionKind, Layout)],
            ) -> io::Result<()> {
                // SAFETY: the same contract.
                unsafe { M::reserve(self, module, sections) }
            }

            unsafe fn register_unwind_table(
                &self,
                table: NonNull<[u8]>,
                code: NonNull<u8>,
            ) -> io::Result<Box<dyn Send + Sync>> {
                // SAFETY: the same contract.
                unsafe { M::register_unwind_table(self, table, code) }
            }

            unsafe fn patch(
                &self,
                module: &M::Module,
                address: NonNull<u8>,
                bytes: &[u8],
            ) -> io::Result<()> {
                // SAFETY: the same contract.
                unsafe { M::patch(self, module, address, bytes) }
            }
        }
    )*};
}

forward!(&M, Arc<M>);
