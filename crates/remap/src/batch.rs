//! Batch lookup. A chunk within one fragment resolves its node once. Any other chunk resolves all
//! nodes first and, in a large graph, prefetches their cache lines so that the misses overlap.

use std::hint::select_unpredictable;

use super::{
    graph::{FragmentGraph, FragmentNode, MAX_CACHED_NODES, NO_NODE, get_fragment_id},
    survivors::SurvivorSet,
};

/// Large enough that the first prefetch has completed when the last one is issued.
const CHUNK_SIZE: usize = 64;
/// A chunk that spans fewer rows reads few cache lines, in order, and needs no prefetching.
const MIN_PREFETCH_SPAN: u64 = 1 << 13;

impl FragmentGraph {
    #[allow(unsafe_code)]
    pub fn remap_in_place(&self, batch: &mut [Option<u64>]) {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("popcnt") && is_x86_feature_detected!("bmi2") {
            // SAFETY: the CPU supports the features that the function is compiled for.
            return unsafe { self.remap_with_bit_instructions(batch) };
        }
        self.remap_chunks(batch, |_| {});
    }

    /// Baseline x86-64 has no population count instruction. `docs/remap.md` gives the speed-up.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "popcnt,bmi2,sse")]
    fn remap_with_bit_instructions(&self, batch: &mut [Option<u64>]) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        self.remap_chunks(batch, |pointer| _mm_prefetch::<_MM_HINT_T0>(pointer));
    }

    #[inline(always)]
    fn remap_chunks(&self, batch: &mut [Option<u64>], prefetch: impl Fn(*const i8) + Copy) {
        for chunk in batch.chunks_mut(CHUNK_SIZE) {
            let (Some(&first), Some(&last)) =
                (chunk.iter().flatten().next(), chunk.iter().flatten().next_back())
            else {
                continue;
            };
            let mut processed = 0;
            if get_fragment_id(first) == get_fragment_id(last) {
                let is_spread = first.abs_diff(last) > MIN_PREFETCH_SPAN;
                processed = self.remap_fragment(
                    chunk,
                    get_fragment_id(first),
                    is_spread.then_some(prefetch),
                );
            }
            if processed < chunk.len() {
                self.remap_scattered(&mut chunk[processed..], prefetch);
            }
        }
    }

    /// Remaps entries up to the first one outside fragment `id`, and returns their count.
    #[inline(always)]
    fn remap_fragment(
        &self,
        chunk: &mut [Option<u64>],
        id: u32,
        prefetch: Option<impl Fn(*const i8)>,
    ) -> usize {
        let index = self.entries.get(id);
        if let Some(packed) = self.get_packed_node(index) {
            return remap_fragment_prefix(
                chunk,
                id,
                #[inline(always)]
                |address| packed.get(address as u32).applied_to(address),
            );
        }
        let Some(node) = self.get_node(index) else {
            return remap_fragment_prefix(chunk, id, Some);
        };
        // Both arms make the same call, so that the compiler specializes a loop for bitmaps.
        match &node.survivors {
            SurvivorSet::Bitmap(rank_bitmap) => {
                if let Some(prefetch) = prefetch.filter(|_| self.is_large) {
                    let addresses = chunk.iter().flatten();
                    addresses.for_each(|&address| {
                        prefetch(rank_bitmap.get_line_pointer(address as u32))
                    });
                }
                remap_fragment_prefix(
                    chunk,
                    id,
                    #[inline(always)]
                    |address| self.translate_address(index, node, address),
                )
            }
            _ => remap_fragment_prefix(
                chunk,
                id,
                #[inline(always)]
                |address| self.translate_address(index, node, address),
            ),
        }
    }

    #[inline(always)]
    fn remap_scattered(&self, chunk: &mut [Option<u64>], prefetch: impl Fn(*const i8)) {
        let mut node_indices = [NO_NODE; CHUNK_SIZE];
        for (entry, index) in chunk.iter().zip(&mut node_indices) {
            *index = entry.map_or(NO_NODE, |address| self.entries.get(get_fragment_id(address)));
        }
        if node_indices == [NO_NODE; CHUNK_SIZE] {
            return;
        }
        if !self.packed_nodes.is_empty() {
            for packed in node_indices.iter().filter_map(|&index| self.get_packed_node(index)) {
                prefetch(std::ptr::from_ref(packed).cast());
            }
            for (entry, &index) in chunk.iter_mut().zip(&node_indices) {
                if let (Some(address), Some(packed)) = (*entry, self.get_packed_node(index)) {
                    *entry = packed.get(address as u32).applied_to(address);
                }
            }
        }
        let has_many_nodes = self.nodes.len() > MAX_CACHED_NODES;
        if has_many_nodes {
            for node in node_indices.iter().filter_map(|&index| self.nodes.get(index as usize)) {
                prefetch(std::ptr::from_ref(node).cast());
            }
        }
        if self.is_large {
            for (entry, &index) in chunk.iter().zip(&node_indices) {
                let (Some(address), Some(node)) = (*entry, self.get_node(index)) else { continue };
                if has_many_nodes {
                    prefetch(node.extents.as_ptr().cast());
                }
                if let SurvivorSet::Bitmap(rank_bitmap) = &node.survivors {
                    prefetch(rank_bitmap.get_line_pointer(address as u32));
                }
            }
        }
        for (entry, &index) in chunk.iter_mut().zip(&node_indices) {
            let (Some(address), Some(node)) = (*entry, self.get_node(index)) else { continue };
            *entry = self.translate_address(index, node, address);
        }
    }

    /// Translates `address`, whose first node is `node`, at `index`. Returns `None` for a deleted row.
    #[inline(always)]
    fn translate_address(&self, index: u32, node: &FragmentNode, address: u64) -> Option<u64> {
        if u64::from(address as u32) < node.row_count {
            let row_rank = node.survivors.rank(address as u32);
            let extent = node.find_extent(row_rank)?;
            if extent.link == NO_NODE {
                return select_unpredictable(
                    row_rank.survives,
                    Some(extent.get_address(row_rank.rank)),
                    None,
                );
            }
        }
        self.follow_links_inline(index, address).applied_to(address)
    }
}

/// Remaps entries up to the first one outside fragment `id`, and returns their count.
#[inline(always)]
fn remap_fragment_prefix(
    chunk: &mut [Option<u64>],
    id: u32,
    translate: impl Fn(u64) -> Option<u64>,
) -> usize {
    for (processed, entry) in chunk.iter_mut().enumerate() {
        let Some(address) = *entry else { continue };
        if get_fragment_id(address) != id {
            return processed;
        }
        *entry = translate(address);
    }
    chunk.len()
}
