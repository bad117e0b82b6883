//! This project's compact remap as a subject.

use itertools::Itertools;
use lance_core::deepsize::DeepSizeOf;
use remap::{Error, Group, Lookup, Remap};
use roaring::{RoaringBitmap, RoaringTreemap};

use super::{Input, Refusal, Subject};
use crate::history::{Address, Outcome};

fn build_remap(input: &Input) -> Result<Remap, Error> {
    match input {
        Input::Compact(groups) => {
            let ids = groups
                .iter()
                .map(|group| group.old.iter().map(|old| old.0).collect_vec())
                .collect_vec();
            Remap::compact(groups.iter().zip(&ids).map(|(group, old)| Group {
                survivors: &group.survivors,
                old,
                new: &group.new,
            }))
        }
        Input::CompactWithLayout(groups) => {
            Remap::compact_with_layout(groups.iter().map(|group| Group {
                survivors: &group.survivors,
                old: &group.old,
                new: &group.new,
            }))
        }
        Input::Direct(entries) => Ok(Remap::direct(entries.iter().copied())),
        Input::Chained(inputs) => {
            inputs.iter().map(build_remap).process_results(|remaps| Remap::chained(remaps))
        }
        Input::WithRemovedFragments(inner, ids) => {
            Ok(Remap::with_removed_fragments(build_remap(inner)?, ids.clone()))
        }
    }
}

impl Subject for Remap {
    fn build(input: &Input) -> Result<Self, Refusal> {
        Ok(build_remap(input)?)
    }

    fn get(&self, address: Address) -> Outcome {
        match self.get(address.0) {
            Lookup::Unaffected => Outcome::Unaffected,
            Lookup::Deleted => Outcome::Deleted,
            Lookup::Moved(to) => Outcome::Moved(Address(to)),
        }
    }

    fn remap_in_place(&self, batch: &mut [Option<u64>]) {
        self.remap_in_place(batch);
    }

    fn remap_column(&self, addresses: &mut [u64]) -> Option<Vec<u64>> {
        Some(self.remap_column(addresses))
    }

    fn remap_set(&self, set: &RoaringTreemap) -> Option<RoaringTreemap> {
        Some(RoaringTreemap::from_bitmaps(self.remap_set(set.bitmaps())))
    }

    fn affected_fragments(&self) -> RoaringBitmap {
        self.affected_fragments()
    }

    fn fully_deleted_fragments(&self) -> Option<RoaringBitmap> {
        self.fully_deleted_fragments()
    }

    fn is_empty(&self) -> bool {
        self.is_empty()
    }

    fn promises_compactness(&self) -> bool {
        true
    }

    fn deep_size(&self) -> Option<usize> {
        Some(self.deep_size_of())
    }
}
