//! A compact row-address remap that returns the same results as Lance's `RowAddrRemap`, faster.
//!
//! Addresses are raw, as an index stores them: `fragment_id << 32 | offset`.
//!
//! ```
//! use remap::{Group, Lookup, Remap};
//!
//! // Rows 0 and 2 of fragment 0 become fragment 1, and the second of those becomes fragment 2.
//! let first = Group { survivors: &[0, 2].into(), old: &[(0, 3)], new: &[(1, 2)] };
//! let second = Group { survivors: &[1 << 32 | 1].into(), old: &[(1, 2)], new: &[(2, 1)] };
//! let versions = [Remap::compact_with_layout([first])?, Remap::compact_with_layout([second])?];
//! let remap = Remap::chained(versions);
//!
//! assert_eq!(remap.get(2), Lookup::Moved(2 << 32));
//! let mut batch = [Some(0), Some(2), Some(3), None];
//! remap.remap_in_place(&mut batch);
//! assert_eq!(batch, [None, Some(2 << 32), Some(3), None]);
//! # Ok::<(), remap::Error>(())
//! ```

#![warn(missing_docs)]

mod batch;
mod bitmap;
mod build;
mod compose;
mod graph;
mod int_map;
mod lazy_composition;
mod packed;
mod runs;
mod serialized_runs;
mod sets;
mod sorted_list;
mod survivors;

use std::hint::select_unpredictable;

pub use build::{Error, Group};
use graph::{FragmentGraph, get_fragment_id};
use int_map::IntMap;
use lance_core::deepsize::{Context, DeepSizeOf};
use roaring::{RoaringBitmap, RoaringTreemap};

/// Multipliers of the size up to which survivors are stored as a bitmap.
const DEFAULT_BITMAP_BIAS: u64 = 1;
/// Selects a bitmap for one deletion in a million rows, but not for one survivor in a huge fragment.
const LONG_CHAIN_BITMAP_BIAS: u64 = 1 << 10;

/// Up to this many removed fragments get a node each, which composes with adjacent versions. A larger
/// set stays a bitmap, whose size does not grow with a range of ids.
const MAX_COMPOSED_REMOVALS: u64 = 1 << 16;

/// The result of looking up one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lookup {
    /// The remap does not cover the address, so it is unchanged.
    Unaffected,
    /// The row is deleted.
    Deleted,
    /// The row is now at this address.
    Moved(u64),
}

impl Lookup {
    /// Applies this result to `address`. Returns `None` if the row is deleted.
    #[inline]
    pub fn applied_to(self, address: u64) -> Option<u64> {
        let destination = match self {
            Self::Moved(to) => to,
            Self::Unaffected | Self::Deleted => address,
        };
        // Deleted rows occur at random, so a branch would be mispredicted.
        select_unpredictable(matches!(self, Self::Deleted), None, Some(destination))
    }
}

/// Translates row addresses through any number of compactions. The default is the identity.
#[derive(Clone, Debug, Default)]
pub struct Remap {
    /// No stage is empty, and no two compact stages are adjacent.
    stages: Box<[RemapStage]>,
}

#[derive(Clone, Debug)]
enum RemapStage {
    /// Compact versions, composed into one.
    Compact(FragmentGraph),
    Direct(IntMap<u64, Option<u64>>),
    /// Deletes every address of these fragments.
    RemovedFragments(RoaringBitmap),
}

impl Remap {
    /// Builds one version from groups that list the ids of their old fragments.
    /// Every address of an old fragment that is not a survivor counts as deleted.
    pub fn compact<'a>(groups: impl IntoIterator<Item = Group<'a, u32>>) -> Result<Self, Error> {
        build::build_graph(groups, |id| (id, None), DEFAULT_BITMAP_BIAS).map(Self::from_graph)
    }

    /// Builds one version from groups that list the id and row count of each old fragment.
    /// An address past the end of an old fragment is unaffected.
    pub fn compact_with_layout<'a>(
        groups: impl IntoIterator<Item = Group<'a, (u32, u32)>>,
    ) -> Result<Self, Error> {
        build::build_graph(groups, |(id, rows)| (id, Some(rows)), DEFAULT_BITMAP_BIAS)
            .map(Self::from_graph)
    }

    /// Like [`Self::compact_with_layout`], for a long chain in which each version deletes few rows.
    /// Such versions are composed eagerly, and take up to 1/6 byte per row.
    pub fn compact_for_long_chain<'a>(
        groups: impl IntoIterator<Item = Group<'a, (u32, u32)>>,
    ) -> Result<Self, Error> {
        build::build_graph(groups, |(id, rows)| (id, Some(rows)), LONG_CHAIN_BITMAP_BIAS)
            .map(Self::from_graph)
    }

    /// Builds one version from pairs of old and new address. `None` deletes the row.
    pub fn direct(entries: impl IntoIterator<Item = (u64, Option<u64>)>) -> Self {
        let map = IntMap::from_iter(entries);
        Self { stages: (!map.is_empty()).then_some(RemapStage::Direct(map)).into_iter().collect() }
    }

    /// Applies `remaps` in order, oldest first. Adjacent compact versions are composed, so lookup
    /// time does not grow with their number. Pass all versions at once: each call visits every node.
    pub fn chained(remaps: impl IntoIterator<Item = Self>) -> Self {
        let (mut stages, mut graphs) = (Vec::new(), Vec::new());
        for stage in remaps.into_iter().flat_map(|remap| remap.stages) {
            match stage {
                RemapStage::Compact(graph) => graphs.push(graph),
                RemapStage::Direct(_) | RemapStage::RemovedFragments(_) => {
                    stages.extend(
                        compose::compose_graphs(std::mem::take(&mut graphs))
                            .map(RemapStage::Compact),
                    );
                    stages.push(stage);
                }
            }
        }
        stages.extend(compose::compose_graphs(graphs).map(RemapStage::Compact));
        Self { stages: stages.into() }
    }

    /// Deletes every address in `removed_fragments`, and applies `mapping` to all other addresses.
    /// The removal comes first, so a row that `mapping` moves into one of these fragments survives.
    /// This is `RowAddrRemap::with_removed_fragments` of Lance 15, but takes `mapping` by value.
    pub fn with_removed_fragments(mapping: Self, removed_fragments: RoaringBitmap) -> Self {
        let removal = if removed_fragments.len() <= MAX_COMPOSED_REMOVALS {
            let ids = Vec::from_iter(removed_fragments);
            let group = Group { survivors: &RoaringTreemap::new(), old: &ids, new: &[] };
            Self::compact([group]).expect("distinct fragments without survivors are a valid group")
        } else {
            Self { stages: [RemapStage::RemovedFragments(removed_fragments)].into() }
        };
        Self::chained([removal, mapping])
    }

    fn from_graph(graph: FragmentGraph) -> Self {
        Self {
            stages: (graph.count_nodes() > 0)
                .then_some(RemapStage::Compact(graph))
                .into_iter()
                .collect(),
        }
    }

    /// Looks up `address`.
    #[inline]
    pub fn get(&self, address: u64) -> Lookup {
        match &*self.stages {
            [RemapStage::Compact(graph)] => graph.get(address),
            _ => self.get_through_stages(address),
        }
    }

    fn get_through_stages(&self, address: u64) -> Lookup {
        let mut result = Lookup::Unaffected;
        for stage in &self.stages {
            let Some(current) = result.applied_to(address) else { break };
            let lookup = match stage {
                RemapStage::Compact(graph) => graph.get(current),
                RemapStage::Direct(map) => map
                    .get(&current)
                    .map_or(Lookup::Unaffected, |to| to.map_or(Lookup::Deleted, Lookup::Moved)),
                RemapStage::RemovedFragments(ids) if ids.contains(get_fragment_id(current)) => {
                    Lookup::Deleted
                }
                RemapStage::RemovedFragments(_) => Lookup::Unaffected,
            };
            if lookup != Lookup::Unaffected {
                result = lookup;
            }
        }
        result
    }

    /// Remaps a batch in any order. `None` is a deleted row, in both input and output.
    pub fn remap_in_place(&self, batch: &mut [Option<u64>]) {
        for stage in &self.stages {
            match stage {
                RemapStage::Compact(graph) => graph.remap_in_place(batch),
                RemapStage::RemovedFragments(ids) => {
                    for entry in batch.iter_mut() {
                        entry.take_if(|&mut address| ids.contains(get_fragment_id(address)));
                    }
                }
                RemapStage::Direct(map) => {
                    for entry in batch.iter_mut() {
                        *entry =
                            entry.and_then(|address| map.get(&address).copied().unwrap_or(*entry));
                    }
                }
            }
        }
    }

    /// Remaps a column of addresses in place. Returns an Arrow-style validity bitmap (lowest bit
    /// first) of the rows that survive. The address of a deleted row is unchanged.
    pub fn remap_column(&self, addresses: &mut [u64]) -> Vec<u64> {
        /// A page of this many addresses fits in the L1 cache.
        const PAGE_SIZE: usize = 512;
        let mut survivors = Vec::with_capacity(addresses.len().div_ceil(64));
        let mut batch = Vec::with_capacity(addresses.len().min(PAGE_SIZE));
        for page in addresses.chunks_mut(PAGE_SIZE) {
            batch.clear();
            batch.extend(page.iter().copied().map(Some));
            self.remap_in_place(&mut batch);
            for (addresses, remapped) in page.chunks_mut(64).zip(batch.chunks(64)) {
                let mut word = 0;
                for (bit, (address, remapped)) in addresses.iter_mut().zip(remapped).enumerate() {
                    *address = remapped.unwrap_or(*address);
                    word |= u64::from(remapped.is_some()) << bit;
                }
                survivors.push(word);
            }
        }
        survivors
    }

    /// Whether the remap has no old fragment, no direct entry and no removed fragment.
    pub fn is_empty(&self) -> bool {
        self.stages.is_empty()
    }

    /// The old fragments of every group, the fragments of every direct entry, and the removed fragments.
    pub fn affected_fragments(&self) -> RoaringBitmap {
        let (mut ids, mut removed_ids) = (Vec::new(), RoaringBitmap::new());
        for stage in &self.stages {
            match stage {
                RemapStage::RemovedFragments(removed) => removed_ids |= removed,
                RemapStage::Compact(graph) => ids.extend(graph.iter_fragment_ids()),
                RemapStage::Direct(map) => {
                    ids.extend(map.keys().map(|&address| get_fragment_id(address)))
                }
            }
        }
        // Roaring appends cheaply, but inserts in linear time.
        ids.sort_unstable();
        RoaringBitmap::from_iter(ids) | removed_ids
    }

    /// The affected fragments, if the remap deletes all their rows. Returns `None` if a row moves,
    /// or if there is a direct entry, because that does not record its fragment's row count.
    pub fn fully_deleted_fragments(&self) -> Option<RoaringBitmap> {
        let only_deletes = |stage: &RemapStage| match stage {
            RemapStage::Compact(graph) => !graph.has_survivors(),
            RemapStage::Direct(_) => false,
            RemapStage::RemovedFragments(_) => true,
        };
        self.stages.iter().all(only_deletes).then(|| self.affected_fragments())
    }
}

impl DeepSizeOf for Remap {
    fn deep_size_of_children(&self, _: &mut Context) -> usize {
        let stage_bytes = |stage: &RemapStage| match stage {
            RemapStage::Compact(graph) => graph.count_heap_bytes(),
            RemapStage::Direct(map) => int_map::count_heap_bytes(map),
            // An estimate, because Roaring does not expose its capacity.
            RemapStage::RemovedFragments(ids) => ids.serialized_size(),
        };
        size_of_val(&*self.stages) + self.stages.iter().map(stage_bytes).sum::<usize>()
    }
}
