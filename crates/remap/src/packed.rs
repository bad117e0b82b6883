//! A node for a small fragment that holds its bitmap and extents in its own cache line.
//!
//! In a graph with many nodes, each pointer that a lookup follows is a cache miss. A packed node
//! has none to follow, and takes less than half the memory.

use std::hint::select_unpredictable;

use super::{
    Lookup,
    bitmap::{RankBitmap, SurvivalMask},
    graph::{FragmentNode, NO_NODE, RowExtent},
    int_map::IntMap,
    survivors::SurvivorSet,
};

const WORD_COUNT: usize = 4;
/// Every survivor of a packed node has an offset below this.
const OFFSET_LIMIT: u64 = 64 * WORD_COUNT as u64;

/// A node without links or a successor, with at most two extents.
#[derive(Clone, Debug)]
#[repr(align(64))]
pub(super) struct PackedNode {
    pub id: u32,
    /// The row count minus one.
    last_offset: u32,
    words: [u64; WORD_COUNT],
    /// For each word, the number of survivors before it.
    ranks: [u8; WORD_COUNT],
    /// The [`RowExtent::shift`] of each extent. That of an absent extent is unused.
    shifts: [u64; 2],
    first_extent_last_rank: u8,
}

const _: () = assert!(size_of::<PackedNode>() == 64);

impl PackedNode {
    /// Returns `None` if `node` does not fit.
    fn try_pack(node: &FragmentNode) -> Option<Self> {
        let last_offset = node.row_count.checked_sub(1)? as u32;
        let survivor_count = node.count_survivors();
        if node.successor != NO_NODE
            || node.extents.len() > 2
            || node.extents.iter().any(|extent| extent.link != NO_NODE)
            || node.survivors.get_rank_range(&(0..OFFSET_LIMIT)).end < survivor_count
        {
            return None;
        }
        let mut mask = SurvivalMask::new(OFFSET_LIMIT);
        node.survivors.append_to(&mut mask, 0..OFFSET_LIMIT);
        let words: [u64; WORD_COUNT] =
            std::array::from_fn(|index| mask.read_bits_at(64 * index as u64));
        let mut ranks = [0; WORD_COUNT];
        for index in 1..WORD_COUNT {
            ranks[index] = ranks[index - 1] + words[index - 1].count_ones() as u8;
        }
        Some(Self {
            id: node.id,
            last_offset,
            words,
            ranks,
            shifts: [0, 1].map(|index| node.extents.get(index).map_or(0, |extent| extent.shift)),
            first_extent_last_rank: node.extents.first().map_or(0, |first| first.last_rank as u8),
        })
    }

    /// Returns an equivalent node in the general representation.
    pub fn unpack(&self) -> FragmentNode {
        let survivor_count: u32 = self.words.iter().map(|word| word.count_ones()).sum();
        let mut node = FragmentNode {
            id: self.id,
            successor: NO_NODE,
            row_count: u64::from(self.last_offset) + 1,
            survivors: SurvivorSet::Prefix(0),
            extents: Box::default(),
        };
        if let Some(last_rank) = survivor_count.checked_sub(1) {
            let boundary = u32::from(self.first_extent_last_rank);
            let extents = [
                RowExtent { shift: self.shifts[0], last_rank: boundary, link: NO_NODE },
                RowExtent { shift: self.shifts[1], last_rank, link: NO_NODE },
            ];
            node.survivors = SurvivorSet::Bitmap(RankBitmap::from_words(&self.words));
            node.set_extents(if boundary == last_rank { &extents[..1] } else { &extents });
        }
        node
    }

    pub fn has_survivors(&self) -> bool {
        self.words != [0; WORD_COUNT]
    }

    #[inline(always)]
    pub fn get(&self, offset: u32) -> Lookup {
        if offset > self.last_offset {
            return Lookup::Unaffected;
        }
        let index = offset as usize / 64;
        let Some(word) = self.words.get(index) else { return Lookup::Deleted };
        // The row's bit becomes the highest, with the earlier rows of its word below it.
        let up_to_row = word << (63 - offset % 64);
        let rank = u32::from(self.ranks[index]) + (up_to_row << 1).count_ones();
        let shift = self.shifts[usize::from(rank > u32::from(self.first_extent_last_rank))];
        let moved = Lookup::Moved(shift.wrapping_add(rank.into()));
        select_unpredictable(up_to_row >> 63 == 1, moved, Lookup::Deleted)
    }
}

/// Removes from `nodes` each one that fits into a packed node and that no other node refers to,
/// and returns those. Updates all node indices. Packed nodes are numbered after the remaining ones.
pub(super) fn pack_nodes(
    nodes: &mut Vec<FragmentNode>,
    entries: &mut IntMap<u32, u32>,
) -> Vec<PackedNode> {
    let mut is_referenced = vec![false; nodes.len()];
    for node in nodes.iter_mut() {
        node.for_each_reference(|&mut index| is_referenced[index as usize] = true);
    }
    let mut packed_nodes = Vec::new();
    // For each remaining node, its new index. Only `entries` refers to the others.
    let mut new_indices = Vec::with_capacity(nodes.len());
    nodes.retain(|node| {
        let old_index = new_indices.len();
        new_indices.push((old_index - packed_nodes.len()) as u32);
        if !is_referenced[old_index]
            && let Some(packed) = PackedNode::try_pack(node)
        {
            packed_nodes.push(packed);
            return false;
        }
        true
    });
    for node in nodes.iter_mut() {
        node.for_each_reference(|index| *index = new_indices[*index as usize]);
    }
    for index in entries.values_mut() {
        *index = new_indices[*index as usize];
    }
    for (packed, index) in packed_nodes.iter().zip(nodes.len() as u32..) {
        entries.insert(packed.id, index);
    }
    packed_nodes
}
