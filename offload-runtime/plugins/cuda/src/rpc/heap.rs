//! Device memory for kernels that ask the host for it.
//!
//! `cuMemFree` waits for the whole device, and so for the kernel that is waiting for it. The
//! allocator that is ordered by a stream does not.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use offload_plugin_api::Result;

use super::port::{Broken, Step};
use crate::context::{Context, Current};
use crate::driver::api::Address;
use crate::driver::call;
use crate::lock;

pub struct Heap {
    context: Arc<Context>,
    blocks: Mutex<BTreeSet<Address>>,
}

fn release(current: &Current<'_>, block: Address) -> Result<()> {
    // SAFETY: the block came from `allocate`, and its kernel has given it up or ended.
    current.run(|stream| unsafe { call!(current.driver, cuMemFreeAsync(block, stream.handle)) })
}

impl Heap {
    pub fn new(context: &Arc<Context>) -> Self {
        Self { context: context.clone(), blocks: Mutex::default() }
    }

    /// Returns 0 if it fails, as `malloc` does.
    pub fn allocate(&self, bytes: usize) -> Address {
        let mut block = 0;
        let allocated = self.context.enter().and_then(|current| {
            // SAFETY: the context is current.
            current.run(|stream| unsafe {
                call!(current.driver, cuMemAllocAsync(&mut block, bytes.max(1), stream.handle))
            })
        });
        allocated.map_or(0, |()| {
            lock(&self.blocks).insert(block);
            block
        })
    }

    pub fn free(&self, block: Address) -> Step<()> {
        if block == 0 {
            return Ok(());
        }
        if !lock(&self.blocks).remove(&block) {
            return Err(Broken::Refused(format!(
                "it frees {block:#x}, which is no block from its `malloc`"
            )));
        }
        // It fails only after a fault, which the launch reports.
        let _ = self.context.release(|current| release(current, block));
        Ok(())
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        let _ = self
            .context
            .release(|current| lock(&self.blocks).iter().try_for_each(|&it| release(current, it)));
    }
}
