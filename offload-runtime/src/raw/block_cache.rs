//! Freed device memory, kept for the next allocation of a similar size.

#![forbid(unsafe_code)]

use std::collections::VecDeque;

use offload_plugin_api::abi::OFFLOAD_MAX_ALIGNMENT;

/// A cache line, so that blocks which different threads write never share one.
pub const GRAIN: usize = 64;
/// Size classes in each doubling. A block wastes at most this fraction.
const STEPS: usize = 8;
const MAX_BYTES: usize = 512 << 20;
const MAX_BLOCKS: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SizeClass {
    index: usize,
    pub bytes: usize,
}

impl SizeClass {
    /// `None` for a size that is never cached, and so is not rounded up either.
    #[inline]
    pub fn of(bytes: usize) -> Option<Self> {
        if bytes > MAX_BYTES {
            return None;
        }
        let last = bytes.saturating_sub(1) / GRAIN;
        let shift = (last | STEPS).ilog2() - STEPS.ilog2();
        Some(Self {
            index: shift as usize * STEPS + (last >> shift),
            bytes: ((last >> shift) + 1) * (GRAIN << shift),
        })
    }
}

/// A type is no larger than a block that holds it, so this is enough for any type up to the limit.
#[inline]
pub fn alignment_for(bytes: usize) -> usize {
    1 << bytes.clamp(GRAIN, OFFLOAD_MAX_ALIGNMENT).ilog2()
}

#[derive(Default)]
struct Bin {
    block_bytes: usize,
    /// Addresses and the times at which they were freed, oldest first.
    blocks: VecDeque<(usize, u64)>,
}

pub struct BlockCache {
    bins: Vec<Bin>,
    bytes: usize,
    blocks: usize,
    limit: usize,
    clock: u64,
    swept_at: u64,
}

impl BlockCache {
    /// Keeps at most an eighth of the device's memory, where that is known.
    pub fn for_memory(memory_bytes: u64) -> Self {
        let limit = if memory_bytes == 0 {
            MAX_BYTES
        } else {
            (memory_bytes / 8).min(MAX_BYTES as u64) as usize
        };
        Self { bins: Vec::new(), bytes: 0, blocks: 0, limit, clock: 0, swept_at: 0 }
    }

    /// The block of this class that was freed last, and so is the warmest.
    #[inline]
    pub fn take(&mut self, class: SizeClass) -> Option<usize> {
        let (address, _) = self.bins.get_mut(class.index)?.blocks.pop_back()?;
        self.bytes -= class.bytes;
        self.blocks -= 1;
        Some(address)
    }

    /// Keeps a block, and returns the blocks that the caller must free to stay within bounds.
    #[inline]
    #[must_use]
    pub fn put(&mut self, class: SizeClass, address: usize) -> Vec<usize> {
        if class.bytes > self.limit {
            return vec![address];
        }
        if self.bins.len() <= class.index {
            self.bins.resize_with(class.index + 1, Bin::default);
        }
        self.clock += 1;
        let bin = &mut self.bins[class.index];
        bin.block_bytes = class.bytes;
        bin.blocks.push_back((address, self.clock));
        self.bytes += class.bytes;
        self.blocks += 1;
        if self.bytes <= self.limit && self.blocks <= MAX_BLOCKS {
            return Vec::new();
        }
        // Some slack, so that a long run of frees does not evict at each step.
        self.evict_down_to(self.limit, MAX_BLOCKS - MAX_BLOCKS / 64)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The oldest blocks, until it has given up this much or is empty.
    #[must_use]
    pub fn give_up(&mut self, bytes: usize) -> Vec<usize> {
        self.evict_down_to(self.bytes.saturating_sub(bytes), MAX_BLOCKS)
    }

    /// The blocks that have not been used since the last call.
    #[must_use]
    pub fn take_idle(&mut self) -> Vec<usize> {
        let last_call = std::mem::replace(&mut self.swept_at, self.clock);
        let idle = |bin: &Bin| bin.block_bytes * bin.blocks.partition_point(|it| it.1 <= last_call);
        self.give_up(self.bins.iter().map(idle).sum())
    }

    pub fn holds(&self, address: usize) -> bool {
        self.bins.iter().flat_map(|bin| &bin.blocks).any(|block| block.0 == address)
    }

    #[must_use]
    pub fn drain(&mut self) -> Vec<usize> {
        self.evict_down_to(0, 0)
    }

    #[cold]
    fn evict_down_to(&mut self, bytes: usize, blocks: usize) -> Vec<usize> {
        let mut evicted = Vec::new();
        let mut filled: Vec<_> =
            self.bins.iter_mut().filter(|bin| !bin.blocks.is_empty()).collect();
        while (self.bytes > bytes || self.blocks > blocks)
            && let Some(bin) = filled
                .iter_mut()
                .min_by_key(|bin| bin.blocks.front().map_or(u64::MAX, |block| block.1))
            && let Some((address, _)) = bin.blocks.pop_front()
        {
            self.bytes -= bin.block_bytes;
            self.blocks -= 1;
            evicted.push(address);
        }
        evicted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn class(bytes: usize) -> SizeClass {
        SizeClass::of(bytes).unwrap()
    }

    #[test]
    fn a_class_holds_its_sizes_with_little_waste_and_one_alignment() {
        let mut previous = class(0);
        for bytes in (1..70_000).chain([MAX_BYTES - 1, MAX_BYTES]) {
            let next = class(bytes);
            assert!(
                next.bytes >= bytes && next.bytes - bytes < GRAIN.max(bytes / STEPS + 1),
                "{bytes}"
            );
            assert_eq!(next.index == previous.index, next.bytes == previous.bytes, "{bytes}");
            assert!(alignment_for(next.bytes) >= alignment_for(bytes));
            previous = next;
        }
        assert_eq!(SizeClass::of(MAX_BYTES + 1), None);
    }

    #[test]
    fn the_oldest_blocks_leave_first() {
        let mut cache = BlockCache::for_memory(8 * 4096);
        assert_eq!(cache.put(class(1024), 1), []);
        assert_eq!(cache.put(class(2048), 2), []);
        assert_eq!(cache.put(class(1024), 3), []);
        assert_eq!(cache.put(class(2048), 4), [1, 2]);
        assert_eq!(cache.put(class(8192), 5), [5]);
        assert_eq!(cache.take(class(2000)), Some(4));
        assert_eq!(cache.drain(), [3]);
    }

    #[test]
    fn a_block_is_idle_if_it_lay_through_a_whole_round() {
        let mut cache = BlockCache::for_memory(0);
        assert_eq!([cache.put(class(64), 1), cache.put(class(128), 2), cache.take_idle()], [[]; 3]);
        assert_eq!(cache.take(class(64)), Some(1));
        assert_eq!(cache.put(class(64), 1), []);
        assert_eq!([cache.take_idle(), cache.take_idle()], [[2], [1]]);
    }

    #[test]
    fn the_number_of_blocks_is_bounded() {
        let mut cache = BlockCache::for_memory(0);
        let evicted: usize =
            (0..2 * MAX_BLOCKS).map(|address| cache.put(class(1), address).len()).sum();
        assert!(evicted >= MAX_BLOCKS);
        assert_eq!(evicted + cache.drain().len(), 2 * MAX_BLOCKS);
    }
}
