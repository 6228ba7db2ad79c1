//! A map from disjoint address ranges to values.
//!
//! It is a sorted array cut into chunks. Unlike `BTreeMap`, it finds a containing range in one
//! descent, and a steady mix of insertions and removals allocates nothing.

#![forbid(unsafe_code)]

use std::ops::Range;

const CHUNK: usize = if cfg!(test) { 4 } else { 128 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item<V> {
    pub start: usize,
    pub end: usize,
    pub value: V,
}

pub struct RangeMap<V> {
    /// The end of the last item of each chunk.
    ends: Vec<usize>,
    /// None is empty.
    chunks: Vec<Vec<Item<V>>>,
    spare: Vec<Item<V>>,
}

impl<V> Default for RangeMap<V> {
    fn default() -> Self {
        Self { ends: Vec::new(), chunks: Vec::new(), spare: Vec::new() }
    }
}

impl<V> RangeMap<V> {
    /// The chunk and the index of the first item that ends after `address`.
    #[inline]
    fn position(&self, address: usize) -> (usize, usize) {
        let chunk = self.ends.partition_point(|&end| end <= address);
        let items = self.chunks.get(chunk).map_or(&[][..], Vec::as_slice);
        (chunk, items.partition_point(|item| item.end <= address))
    }

    /// The item that contains `address`, or else the next one.
    #[inline]
    pub fn at_or_after(&self, address: usize) -> Option<&Item<V>> {
        let (chunk, index) = self.position(address);
        self.chunks.get(chunk)?.get(index)
    }

    #[inline]
    pub fn at(&self, address: usize) -> Option<&Item<V>> {
        self.at_or_after(address).filter(|item| item.start <= address)
    }

    /// The last item that lies wholly before `address`.
    pub fn before(&self, address: usize) -> Option<&Item<V>> {
        match self.position(address) {
            (chunk, 0) => self.chunks[..chunk].last()?.last(),
            (chunk, index) => self.chunks[chunk].get(index - 1),
        }
    }

    pub fn overlapping(&self, range: Range<usize>) -> impl Iterator<Item = &Item<V>> {
        let (chunk, index) = self.position(range.start);
        self.chunks[chunk..]
            .iter()
            .flatten()
            .skip(index)
            .take_while(move |item| item.start < range.end)
    }

    /// The range must not be empty, nor overlap any in the map.
    #[inline]
    pub fn insert(&mut self, Range { start, end }: Range<usize>, value: V) {
        debug_assert!(start < end && self.overlapping(start..end).next().is_none());
        let (mut chunk, mut index) = self.position(start);
        if chunk == self.chunks.len() {
            if self.chunks.is_empty() {
                self.add_chunk(0, end);
            }
            chunk = self.chunks.len() - 1;
            index = self.chunks[chunk].len();
            self.ends[chunk] = end;
        }
        self.chunks[chunk].insert(index, Item { start, end, value });
        if self.chunks[chunk].len() == CHUNK {
            self.split(chunk);
        }
    }

    fn add_chunk(&mut self, at: usize, end: usize) {
        let mut items = std::mem::take(&mut self.spare);
        items.reserve_exact(CHUNK);
        self.chunks.insert(at, items);
        self.ends.insert(at, end);
    }

    #[cold]
    fn split(&mut self, chunk: usize) {
        self.add_chunk(chunk, self.chunks[chunk][CHUNK / 2 - 1].end);
        if let [lower, upper, ..] = &mut self.chunks[chunk..] {
            lower.extend(upper.drain(..CHUNK / 2));
        }
    }

    /// Removes the first item that overlaps `range`.
    #[inline]
    pub fn remove_first(&mut self, range: Range<usize>) -> Option<Item<V>> {
        let (chunk, index) = self.position(range.start);
        let items = self.chunks.get_mut(chunk).filter(|items| items[index].start < range.end)?;
        let item = items.remove(index);
        match items.last() {
            Some(last) => self.ends[chunk] = last.end,
            None => {
                self.ends.remove(chunk);
                self.spare = self.chunks.remove(chunk);
            }
        }
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::openmp::seeded(200))]

        #[test]
        fn agrees_with_a_list(steps in prop::collection::vec((0..3, 0..200usize, 1..9usize), 0..300)) {
            let mut map = RangeMap::default();
            let mut list: Vec<Item<usize>> = Vec::new();
            for (value, (action, start, length)) in steps.into_iter().enumerate() {
                let end = start + length;
                let overlapping: Vec<_> = list.iter().filter(|item| item.start < end && start < item.end).copied().collect();
                prop_assert_eq!(&map.overlapping(start..end).copied().collect::<Vec<_>>(), &overlapping);
                prop_assert_eq!(map.at_or_after(start), list.iter().find(|item| item.end > start));
                prop_assert_eq!(map.before(start), list.iter().rfind(|item| item.end <= start));
                if action == 0 {
                    prop_assert_eq!(map.remove_first(start..end), overlapping.first().copied());
                    list.retain(|item| Some(item) != overlapping.first());
                } else if overlapping.is_empty() {
                    map.insert(start..end, value);
                    list.push(Item { start, end, value });
                    list.sort_by_key(|item| item.start);
                }
            }
        }
    }
}
