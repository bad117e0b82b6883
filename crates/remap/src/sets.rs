//! Remaps sets of addresses. Rewrites preserve row order, so only a long run's endpoints are looked up.

use std::{collections::BTreeMap, ops::Range};

use roaring::RoaringBitmap;

use super::{
    Remap, RemapStage,
    graph::{FragmentGraph, NO_NODE, get_fragment_id},
    packed::PackedNode,
    runs::{is_scattered, iter_runs},
};

/// From this length, translating a run is faster than translating its rows.
const MIN_LONG_RUN: u64 = 48;
/// The number of single addresses that are remapped per batch.
const BATCH_SIZE: usize = 4096;

/// Offsets by fragment id.
type AddressSet = BTreeMap<u32, RoaringBitmap>;

impl Remap {
    /// Remaps a set, given as the offsets of each fragment. The result omits deleted rows.
    pub fn remap_set<'a>(
        &self,
        fragments: impl IntoIterator<Item = (u32, &'a RoaringBitmap)>,
    ) -> BTreeMap<u32, RoaringBitmap> {
        let graph = match &*self.stages {
            [RemapStage::Compact(graph)] => Some(graph),
            _ => None,
        };
        // Runs are collected separately, because Roaring inserts single rows among runs slowly.
        let (mut remapped, mut remapped_runs) = (AddressSet::new(), AddressSet::new());
        let mut batch = Vec::new();
        for (id, offsets) in fragments.into_iter().filter(|(_, offsets)| !offsets.is_empty()) {
            if self.is_empty() || graph.is_some_and(|graph| graph.entries.get(id) == NO_NODE) {
                *remapped.entry(id).or_default() |= offsets;
                continue;
            }
            let mut add_row = |offset: u64| {
                batch.push(Some(u64::from(id) << 32 | offset));
                if batch.len() == BATCH_SIZE {
                    self.drain_into(&mut remapped, &mut batch);
                }
            };
            let Some(graph) = graph.filter(|_| !is_scattered(offsets)) else {
                offsets.iter().for_each(|offset| add_row(offset.into()));
                continue;
            };
            for run in iter_runs(offsets) {
                if run.end - run.start >= MIN_LONG_RUN {
                    graph.remap_run(id, run, &mut remapped_runs);
                } else {
                    run.for_each(&mut add_row);
                }
            }
        }
        self.drain_into(&mut remapped, &mut batch);
        for (id, offsets) in remapped_runs {
            *remapped.entry(id).or_default() |= offsets;
        }
        remapped
    }

    /// Remaps the addresses in `batch` and moves the results into `set`.
    fn drain_into(&self, set: &mut AddressSet, batch: &mut Vec<Option<u64>>) {
        self.remap_in_place(batch);
        let mut addresses = Vec::with_capacity(batch.len());
        addresses.extend(batch.drain(..).flatten());
        if !addresses.is_sorted_by(|first, second| first < second) {
            addresses.sort();
            addresses.dedup();
        }
        for fragment_addresses in
            addresses.chunk_by(|a, b| get_fragment_id(*a) == get_fragment_id(*b))
        {
            let offsets = fragment_addresses.iter().map(|&address| address as u32);
            *set.entry(get_fragment_id(fragment_addresses[0])).or_default() |=
                RoaringBitmap::from_sorted_iter(offsets).expect("the offsets ascend");
        }
    }
}

/// Consecutive rows of one fragment, and the node that reads them next.
struct PendingRun {
    fragment: u32,
    offsets: Range<u64>,
    index: u32,
}

impl FragmentGraph {
    /// Inserts the new addresses of the rows at `offsets` of `fragment` into `set`.
    fn remap_run(&self, fragment: u32, offsets: Range<u64>, set: &mut AddressSet) {
        let mut pending = vec![PendingRun { fragment, offsets, index: self.entries.get(fragment) }];
        while let Some(PendingRun { fragment, offsets, index }) = pending.pop() {
            let unpacked = self.get_packed_node(index).map(PackedNode::unpack);
            let Some(node) = unpacked.as_ref().or(self.get_node(index)) else {
                let offsets = offsets.start as u32..=(offsets.end - 1) as u32;
                set.entry(fragment).or_default().insert_range(offsets);
                continue;
            };
            if offsets.end > node.row_count {
                let past_the_end = offsets.start.max(node.row_count)..offsets.end;
                pending.push(PendingRun { fragment, offsets: past_the_end, index: node.successor });
            }
            // Pushed in reverse, so that the set is filled in ascending order.
            for (extent, ranks) in
                node.split_by_extent(node.survivors.get_rank_range(&offsets)).rev()
            {
                let first = extent.get_address(ranks.start as u32);
                let start = u64::from(first as u32);
                let offsets = start..start + (ranks.end - ranks.start);
                pending.push(PendingRun {
                    fragment: get_fragment_id(first),
                    offsets,
                    index: extent.link,
                });
            }
        }
    }
}
