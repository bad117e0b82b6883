//! Composes the graphs of consecutive versions into one.
//!
//! Rewrites preserve row order, so an extent maps to a range of the node that reads it next. The
//! extent is first linked to that node, which saves a lookup by id. If the memory cost is small,
//! that node is then inlined: its extents for the range are copied, and the rows that it deletes
//! are cleared in the source's bitmap. Versions are composed from last to first, so an inlined node
//! already includes all later versions.

use std::ops::Range;

use super::{
    bitmap::SurvivalMask,
    graph::{FragmentGraph, FragmentNode, NO_NODE, RowExtent, get_fragment_id},
    int_map::IntMap,
    survivors::SurvivorSet,
};

/// Returns one graph that is equivalent to applying `graphs` in order, or `None` if it is empty.
pub(super) fn compose_graphs(mut graphs: Vec<FragmentGraph>) -> Option<FragmentGraph> {
    if graphs.len() <= 1 {
        return graphs.pop();
    }
    let count = graphs.iter().map(FragmentGraph::count_nodes).sum();
    let mut nodes = Vec::with_capacity(count);
    let mut first_nodes = IntMap::with_capacity_and_hasher(count, Default::default());
    let mut extents = Vec::new();
    for graph in graphs.into_iter().rev() {
        let base = nodes.len() as u32;
        let relink = |link: u32, id: u32| match link {
            NO_NODE => first_nodes.get(&id).copied().unwrap_or(NO_NODE),
            local_index => base + local_index,
        };
        for mut node in graph.into_unpacked_nodes() {
            node.successor = relink(node.successor, node.id);
            for extent in &mut node.extents {
                extent.link =
                    relink(extent.link, get_fragment_id(extent.get_address(extent.last_rank)));
            }
            // The second pass gets past a node that only shifts rows, to one that deletes.
            if inline_linked_nodes(&mut node, &nodes, &mut extents) {
                inline_linked_nodes(&mut node, &nodes, &mut extents);
            }
            nodes.push(node);
        }
        // Of two nodes with one id, that of the earlier version has the higher index.
        first_nodes.extend(nodes[base as usize..].iter().map(|node| node.id).zip(base..));
    }
    Some(FragmentGraph::new(nodes, first_nodes))
}

/// Returns a bitmap-backed copy of `node` with every reachable node of `nodes` inlined.
pub(super) fn compose_node(node: &FragmentNode, nodes: &[FragmentNode]) -> FragmentNode {
    let survivors = SurvivorSet::Bitmap(node.survivors.to_bitmap());
    let mut composed = FragmentNode { survivors, extents: Box::default(), ..*node };
    composed.set_extents(&node.extents);
    let mut extents = Vec::new();
    while inline_linked_nodes(&mut composed, nodes, &mut extents) {}
    composed
}

/// The rows of a linked extent, in the coordinates of the node that it links to.
struct LinkTarget<'a> {
    next: &'a FragmentNode,
    offsets: Range<u64>,
    /// The ranks in `next` of the rows that survive it.
    ranks: Range<u64>,
}

impl<'a> LinkTarget<'a> {
    /// Maps the ranks from `first_rank` to the end of `extent`. Returns `None` if the linked node
    /// cannot be inlined.
    fn resolve(
        extent: &RowExtent,
        first_rank: u64,
        has_bitmap: bool,
        nodes: &'a [FragmentNode],
    ) -> Option<Self> {
        let next = nodes.get(extent.link as usize)?;
        let offset = |rank: u32| u64::from(extent.get_address(rank) as u32);
        let offsets = offset(first_rank as u32)..offset(extent.last_rank) + 1;
        let target = Self { next, ranks: next.survivors.get_rank_range(&offsets), offsets };
        (target.offsets.end <= next.row_count && (has_bitmap || !target.has_deletions()))
            .then_some(target)
    }

    fn has_deletions(&self) -> bool {
        self.ranks.end - self.ranks.start < self.offsets.end - self.offsets.start
    }
}

/// Inlines the linked node of each extent of `node` where possible, and returns whether any was.
/// `extents` is a scratch buffer.
fn inline_linked_nodes(
    node: &mut FragmentNode,
    nodes: &[FragmentNode],
    extents: &mut Vec<RowExtent>,
) -> bool {
    let bitmap_bytes = if let SurvivorSet::Bitmap(rank_bitmap) = &node.survivors {
        rank_bitmap.count_heap_bytes()
    } else {
        0
    };
    // Without a limit, a long chain that ends in a wide split would copy it into every version.
    let max_extent_count = node.extents.len() + 4 + bitmap_bytes / 32 / size_of::<RowExtent>();
    let iter_targets = || {
        let first_ranks = [0]
            .into_iter()
            .chain(node.extents.iter().map(|extent| u64::from(extent.last_rank) + 1));
        node.extents.iter().zip(first_ranks).map(|(extent, first)| {
            (extent, first, LinkTarget::resolve(extent, first, bitmap_bytes > 0, nodes))
        })
    };
    let (mut rank, mut has_inlined, mut has_deletions) = (0, false, false);
    extents.clear();
    // Appends the rows of `extent` that have `ranks`, numbered with the next ranks of `node`.
    let mut append = |extent: &RowExtent, ranks: Range<u64>, extents: &mut Vec<RowExtent>| {
        let shift = extent.shift.wrapping_add(ranks.start).wrapping_sub(rank);
        rank += ranks.end - ranks.start;
        // No fragment is filled to its last address, so equal shifts imply the same fragment.
        extents.pop_if(|last| (last.shift, last.link) == (shift, extent.link));
        extents.push(RowExtent { shift, last_rank: (rank - 1) as u32, link: extent.link });
    };
    for (extent, first_rank, target) in iter_targets() {
        let Some(target) = target else {
            append(extent, first_rank..u64::from(extent.last_rank) + 1, extents);
            continue;
        };
        let parts = target.next.split_by_extent(target.ranks.clone());
        if extents.len() + parts.len() > max_extent_count {
            return false;
        }
        has_inlined = true;
        has_deletions |= target.has_deletions();
        parts.for_each(|(next, ranks)| append(next, ranks, extents));
    }
    if has_deletions {
        let mut mask = SurvivalMask::new(node.count_survivors());
        for (extent, first_rank, target) in iter_targets() {
            match target {
                Some(target) => target.next.survivors.append_to(&mut mask, target.offsets),
                None => mask.append_surviving(u64::from(extent.last_rank) + 1 - first_rank),
            }
        }
        if let SurvivorSet::Bitmap(rank_bitmap) = &mut node.survivors {
            rank_bitmap.retain(&mask);
        }
    }
    if has_inlined {
        node.set_extents(extents);
    }
    has_inlined
}
