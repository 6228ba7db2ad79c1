#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

use std::alloc::Layout;
use std::{io, mem};

use cranelift_jit::{BranchProtection, JITMemoryKind, JITMemoryProvider};
use cranelift_module::{ModuleError, ModuleResult};
use jit_mm::{MemoryManager, SectionKind, SectionManager, Sections, Strategy};
use once_cell::race::OnceBox;

/// The memory of one `JITModule`.
///
/// All providers share one manager with [`Strategy::SingleMapping`], because
/// Cranelift writes and runs code through one pointer. As with Cranelift's own provider, only
/// `JITModule::free_memory` frees: dropping the module leaves its functions callable.
#[derive(Debug, Default)]
pub struct MemoryProvider {
    module: Sections,
}

impl MemoryProvider {
    /// A provider that holds no memory yet.
    pub fn new() -> Self {
        Self::default()
    }
}

fn manager() -> &'static SectionManager {
    // Unlike a `OnceLock`, this cannot hang a child that was forked half-way through.
    static MANAGER: OnceBox<SectionManager> = OnceBox::new();
    MANAGER.get_or_init(|| Box::new(SectionManager::with_strategy(Strategy::SingleMapping)))
}

impl JITMemoryProvider for MemoryProvider {
    fn allocate(&mut self, size: usize, align: u64, kind: JITMemoryKind) -> io::Result<*mut u8> {
        let kind = match kind {
            JITMemoryKind::Executable => SectionKind::Code,
            JITMemoryKind::ReadOnly => SectionKind::ReadOnly,
            JITMemoryKind::Writable => SectionKind::Writable,
        };
        let layout = Layout::from_size_align(size.max(1), align as usize)
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))?;
        // SAFETY: there is only one manager, and the layout is not empty.
        let allocation = unsafe { manager().allocate(&mut self.module, kind, layout)? };
        Ok(allocation.address().as_ptr())
    }

    unsafe fn free_memory(&mut self) {
        // SAFETY: there is only one manager, and the caller has finished with the sections.
        unsafe { manager().free(mem::take(&mut self.module)) }
    }

    fn finalize(&mut self, _: BranchProtection) -> ModuleResult<()> {
        // SAFETY: there is only one manager, and Cranelift does not write to finalized code.
        unsafe { manager().finalize(&mut self.module) }
            .map_err(|err| ModuleError::Allocation { err })
    }
}
