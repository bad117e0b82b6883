//! The compact representation: one node per old fragment, with its survivors and their destinations.

use std::{hint::select_unpredictable, ops::Range};

use super::{
    Lookup,
    bitmap::{RankBitmap, RowRank},
    int_map::{self, IntMap},
    lazy_composition::LazyComposition,
    packed::{PackedNode, pack_nodes},
    survivors::SurvivorSet,
};

/// The sentinel for an absent node index.
pub(super) const NO_NODE: u32 = u32::MAX;
/// The row count of a fragment of unknown length. Every offset is below it.
pub(super) const UNKNOWN_ROW_COUNT: u64 = 1 << 32;

/// Above this count, the nodes themselves do not fit in the CPU cache.
pub(super) const MAX_CACHED_NODES: usize = 1 << 10;
/// A lookup that follows fewer links is fast enough without the memory of a composed node.
const MIN_LINKS_TO_COMPOSE: u32 = 3;
/// The approximate size of a per-core cache.
const CPU_CACHE_BYTES: u64 = 1 << 18;

#[inline(always)]
pub(super) fn get_fragment_id(address: u64) -> u32 {
    (address >> 32) as u32
}

/// Any number of compact versions.
#[derive(Clone, Debug)]
pub(super) struct FragmentGraph {
    /// One node per fragment per version that reads it. Links point to lower indices.
    pub nodes: Box<[FragmentNode]>,
    /// Further nodes, numbered after `nodes`. Only `entries` refers to them.
    pub packed_nodes: Box<[PackedNode]>,
    pub entries: EntryIndex,
    /// One per node, or empty if no node has a link.
    compositions: Box<[LazyComposition]>,
    /// Whether the bitmaps, once all are composed, may exceed the CPU cache.
    pub is_large: bool,
}

/// For each fragment id, the first node that reads it.
#[derive(Clone, Debug)]
pub(super) enum EntryIndex {
    Dense { first_id: u32, nodes: Box<[u32]> },
    Hashed(IntMap<u32, u32>),
}

/// An old fragment in one version. It occupies one cache line.
#[derive(Clone, Debug)]
#[repr(align(64))]
pub(super) struct FragmentNode {
    pub id: u32,
    /// The next node with this id, which handles the offsets from `row_count` on.
    pub successor: u32,
    pub row_count: u64,
    pub survivors: SurvivorSet,
    /// The destinations of the survivors, by ascending rank.
    pub extents: Box<[RowExtent]>,
}

/// Survivors with consecutive ranks that move to consecutive addresses.
#[derive(Clone, Copy, Debug)]
pub(super) struct RowExtent {
    /// The new address minus the rank, with wrapping.
    pub shift: u64,
    pub last_rank: u32,
    /// The node that reads those addresses next.
    pub link: u32,
}

impl RowExtent {
    #[inline(always)]
    pub fn get_address(&self, rank: u32) -> u64 {
        self.shift.wrapping_add(rank.into())
    }
}

impl EntryIndex {
    pub fn new(mut nodes: IntMap<u32, u32>) -> Self {
        let first_id = nodes.keys().copied().min().unwrap_or(0);
        let span = nodes.keys().map(|id| (id - first_id) as usize + 1).max().unwrap_or(0);
        // Up to this span, an array is not much larger than the map and needs no hashing.
        if span > 4 * nodes.len() + 8 {
            nodes.shrink_to_fit();
            return Self::Hashed(nodes);
        }
        let mut dense = vec![NO_NODE; span];
        nodes.iter().for_each(|(id, &node)| dense[(id - first_id) as usize] = node);
        Self::Dense { first_id, nodes: dense.into() }
    }

    #[inline(always)]
    pub fn get(&self, id: u32) -> u32 {
        let node = match self {
            Self::Dense { first_id, nodes } => nodes.get(id.wrapping_sub(*first_id) as usize),
            Self::Hashed(nodes) => nodes.get(&id),
        };
        node.copied().unwrap_or(NO_NODE)
    }
}

impl FragmentNode {
    /// Returns the index of the extent that holds `rank`, or the extent count. The search starts at
    /// `first_index`.
    #[inline(always)]
    pub fn find_extent_index(&self, rank: u32, first_index: u32) -> usize {
        let remaining = &self.extents[first_index as usize..];
        first_index as usize + remaining.partition_point(|extent| extent.last_rank < rank)
    }

    /// Returns the extent of a survivor. For a deleted row the result is arbitrary.
    #[inline(always)]
    pub fn find_extent(&self, row_rank: RowRank) -> Option<&RowExtent> {
        let (hint, rank) = (row_rank.extent as usize, row_rank.rank);
        if let [only] = &*self.extents {
            return Some(only);
        }
        // An extent may end within a line, and a branch on that would be unpredictable.
        let candidate =
            self.extents.get(hint + usize::from(self.extents.get(hint)?.last_rank < rank))?;
        if rank <= candidate.last_rank {
            Some(candidate)
        } else {
            self.extents.get(self.find_extent_index(rank, row_rank.extent))
        }
    }

    /// Splits `ranks`, which must be those of survivors, by the extents that hold them.
    pub fn split_by_extent(
        &self,
        ranks: Range<u64>,
    ) -> impl DoubleEndedIterator<Item = (&RowExtent, Range<u64>)> + ExactSizeIterator {
        let find_extent_index = |rank: u64| self.find_extent_index(rank as u32, 0);
        let extent_indices = if ranks.is_empty() {
            0..0
        } else {
            find_extent_index(ranks.start)..find_extent_index(ranks.end - 1) + 1
        };
        let end_of = |index: usize| u64::from(self.extents[index].last_rank) + 1;
        extent_indices.map(move |index| {
            let start = index.checked_sub(1).map_or(0, end_of);
            (&self.extents[index], start.max(ranks.start)..end_of(index).min(ranks.end))
        })
    }

    pub fn count_survivors(&self) -> u64 {
        self.extents.last().map_or(0, |last| u64::from(last.last_rank) + 1)
    }

    /// Calls `visit` with each node index in `successor` and in the links of the extents.
    pub fn for_each_reference(&mut self, visit: impl FnMut(&mut u32)) {
        let links = self.extents.iter_mut().map(|extent| &mut extent.link);
        links.chain([&mut self.successor]).filter(|index| **index != NO_NODE).for_each(visit);
    }

    /// Replaces the extents and recounts the bitmap. Call it after any change to the survivors too.
    pub fn set_extents(&mut self, extents: &[RowExtent]) {
        self.extents = extents.into();
        if let SurvivorSet::Bitmap(rank_bitmap) = &mut self.survivors {
            rank_bitmap.recount(extents.iter().map(|extent| extent.last_rank));
        }
    }

    fn count_heap_bytes(&self) -> usize {
        size_of_val(&*self.extents) + self.survivors.count_heap_bytes()
    }
}

impl FragmentGraph {
    /// `entries` maps each fragment id to the index of the first of `nodes` that reads it.
    pub fn new(mut nodes: Vec<FragmentNode>, mut entries: IntMap<u32, u32>) -> Self {
        let packed_nodes = if nodes.len() > MAX_CACHED_NODES {
            pack_nodes(&mut nodes, &mut entries)
        } else {
            Vec::new()
        };
        let is_linked =
            nodes.iter().flat_map(|node| &node.extents).any(|extent| extent.link != NO_NODE);
        let compositions =
            vec![LazyComposition::default(); if is_linked { nodes.len() } else { 0 }];
        let bitmap_bytes = nodes.iter().map(|node| match node.survivors {
            SurvivorSet::Prefix(_) | SurvivorSet::List(_) if !is_linked => 0,
            _ => RankBitmap::compute_size(node.survivors.end()),
        });
        let is_large = size_of_val(&*nodes) as u64 + bitmap_bytes.sum::<u64>() > CPU_CACHE_BYTES;
        Self {
            nodes: nodes.into(),
            packed_nodes: packed_nodes.into(),
            entries: EntryIndex::new(entries),
            compositions: compositions.into(),
            is_large,
        }
    }

    pub fn count_nodes(&self) -> usize {
        self.nodes.len() + self.packed_nodes.len()
    }

    /// Yields the fragment id of every node.
    pub fn iter_fragment_ids(&self) -> impl Iterator<Item = u32> {
        self.nodes.iter().map(|node| node.id).chain(self.packed_nodes.iter().map(|node| node.id))
    }

    pub fn has_survivors(&self) -> bool {
        self.nodes.iter().any(|node| !node.extents.is_empty())
            || self.packed_nodes.iter().any(PackedNode::has_survivors)
    }

    /// Yields every node in the general representation, in index order.
    pub fn into_unpacked_nodes(self) -> impl Iterator<Item = FragmentNode> {
        self.nodes.into_iter().chain(self.packed_nodes.into_iter().map(|node| node.unpack()))
    }

    /// Returns the node at `index`, if it is a packed one.
    #[inline(always)]
    pub fn get_packed_node(&self, index: u32) -> Option<&PackedNode> {
        self.packed_nodes.get((index as usize).wrapping_sub(self.nodes.len()))
    }

    /// Returns the node at `index`, or its composed replacement, unless it is a packed one.
    #[inline(always)]
    pub fn get_node(&self, index: u32) -> Option<&FragmentNode> {
        let composed = self.compositions.get(index as usize).and_then(LazyComposition::get);
        composed.or(self.nodes.get(index as usize))
    }

    #[inline(always)]
    pub fn get(&self, address: u64) -> Lookup {
        let index = self.entries.get(get_fragment_id(address));
        // The common case has no loop, and reads no lazily composed node.
        if let Some(node) = self.nodes.get(index as usize) {
            if u64::from(address as u32) < node.row_count {
                let row_rank = node.survivors.rank(address as u32);
                let Some(extent) = node.find_extent(row_rank) else { return Lookup::Deleted };
                if extent.link == NO_NODE {
                    let moved = Lookup::Moved(extent.get_address(row_rank.rank));
                    return select_unpredictable(row_rank.survives, moved, Lookup::Deleted);
                }
            }
            return self.follow_links(index, address);
        }
        self.get_packed_node(index).map_or(Lookup::Unaffected, |packed| packed.get(address as u32))
    }

    #[inline(never)]
    fn follow_links(&self, index: u32, address: u64) -> Lookup {
        self.follow_links_inline(index, address)
    }

    /// Looks up `address`, whose first node is the one at `index`, which is not packed.
    #[inline(always)]
    pub fn follow_links_inline(&self, mut index: u32, mut address: u64) -> Lookup {
        let (mut lookup, mut first_index, mut link_count) = (Lookup::Unaffected, index, 0);
        while let Some(node) = self.get_node(index) {
            if u64::from(address as u32) >= node.row_count {
                index = node.successor;
                continue;
            }
            let row_rank = node.survivors.rank(address as u32);
            let Some(extent) = node.find_extent(row_rank) else { return Lookup::Deleted };
            let to = extent.get_address(row_rank.rank);
            if extent.link == NO_NODE {
                return select_unpredictable(row_rank.survives, Lookup::Moved(to), Lookup::Deleted);
            }
            if !row_rank.survives {
                return Lookup::Deleted;
            }
            // Only the first node is composed: an intermediate node does not justify a bitmap.
            if link_count == 0 {
                first_index = index;
            }
            link_count += 1;
            if link_count == MIN_LINKS_TO_COMPOSE {
                let first_node = &self.nodes[first_index as usize];
                self.compositions[first_index as usize].count_lookup(first_node, &self.nodes);
            }
            (lookup, address, index) = (Lookup::Moved(to), to, extent.link);
        }
        lookup
    }

    pub fn count_heap_bytes(&self) -> usize {
        let entries = match &self.entries {
            EntryIndex::Dense { nodes, .. } => size_of_val(&**nodes),
            EntryIndex::Hashed(nodes) => int_map::count_heap_bytes(nodes),
        };
        let composed = self.compositions.iter().filter_map(LazyComposition::get);
        entries
            + size_of_val(&*self.nodes)
            + size_of_val(&*self.packed_nodes)
            + size_of_val(&*self.compositions)
            + self.nodes.iter().map(FragmentNode::count_heap_bytes).sum::<usize>()
            + composed
                .map(|node| size_of::<FragmentNode>() + node.count_heap_bytes())
                .sum::<usize>()
    }
}
