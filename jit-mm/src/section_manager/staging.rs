//! Private buffers for sections that are not finalized yet.
//!
//! Callers never see a slab's alias. So an unfinished module is ordinary memory to `fork`, and a
//! stray pointer to a buffer cannot change finalized code.

use std::alloc::{self, Layout};
use std::io;
use std::ptr::NonNull;

use crate::SectionKind;
use crate::sys;

const SCRATCH_BYTES: usize = 8192;

pub struct Staged {
    pub kind: SectionKind,
    pub address: usize,
    /// Whether the destination's pages are known not to be resident.
    pub is_cold: bool,
    buffer: usize,
    len: usize,
}

impl Staged {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the `Staging` that holds this entry owns the buffer, and it is initialized.
        unsafe { std::slice::from_raw_parts(sys::pointer(self.buffer).as_ptr(), self.len) }
    }
}

#[derive(Default)]
pub struct Staging {
    sections: Vec<Staged>,
    /// Small buffers are cut from this, which is reused from module to module.
    scratch: Vec<u8>,
    scratch_used: usize,
    large: Vec<Vec<u8>>,
}

impl Staging {
    /// Returns a zeroed buffer for the section at `address`.
    #[inline]
    pub fn add(
        &mut self,
        kind: SectionKind,
        address: usize,
        len: usize,
        is_cold: bool,
    ) -> io::Result<NonNull<u8>> {
        let buffer = if len <= SCRATCH_BYTES - self.scratch_used {
            if self.scratch.is_empty() {
                self.scratch = zeroed(SCRATCH_BYTES)?;
            }
            let buffer = self.scratch.as_mut_ptr().wrapping_add(self.scratch_used);
            // SAFETY: the range is inside `scratch`, and no other section has it.
            unsafe { buffer.write_bytes(0, len) };
            self.scratch_used += len.next_multiple_of(16);
            buffer
        } else {
            self.large.push_mut(zeroed(len)?).as_mut_ptr()
        };
        let buffer = buffer.expose_provenance();
        self.sections.push(Staged { kind, address, is_cold, buffer, len });
        Ok(sys::pointer(buffer))
    }

    #[inline]
    pub fn sections(&self) -> &[Staged] {
        &self.sections
    }

    #[inline]
    pub fn clear(&mut self) {
        self.sections.clear();
        if !self.large.is_empty() {
            self.large.clear();
        }
        self.scratch_used = 0;
    }
}

/// Like `vec![0; len]`, but a failure is an error.
fn zeroed(len: usize) -> io::Result<Vec<u8>> {
    let layout = Layout::array::<u8>(len.max(1)).map_err(io::Error::other)?;
    // SAFETY: the layout is not empty.
    let bytes = unsafe { alloc::alloc_zeroed(layout) };
    if bytes.is_null() {
        return Err(sys::out_of_memory(format!("cannot allocate a buffer of {len} bytes")));
    }
    // SAFETY: the global allocator made this block, with this size, and it is initialized.
    Ok(unsafe { Vec::from_raw_parts(bytes, len, layout.size()) })
}
