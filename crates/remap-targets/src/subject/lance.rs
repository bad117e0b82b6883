//! Lance's `RowAddrRemap`: compact, direct and chained.

use itertools::Itertools;
use lance_core::{
    deepsize::DeepSizeOf,
    utils::row_addr_remap::{GroupInput, GroupInputWithLayout, RowAddrRemap},
};
use roaring::RoaringBitmap;

use super::{Input, Refusal, Subject};
use crate::history::{Address, Outcome};

/// Lance's remap as a subject.
#[derive(Debug)]
pub struct Lance(pub RowAddrRemap);

fn build_remap(input: &Input) -> lance_core::Result<RowAddrRemap> {
    match input {
        Input::Compact(groups) => RowAddrRemap::compact(groups.iter().map(|group| GroupInput {
            rewritten_old_row_addrs: group.survivors.clone(),
            old_frag_ids: group.old.iter().map(|&(id, _)| id).collect(),
            new_frags: group.new.clone(),
        })),
        Input::CompactWithLayout(groups) => {
            RowAddrRemap::compact_with_layout(groups.iter().map(|group| GroupInputWithLayout {
                rewritten_old_row_addrs: group.survivors.clone(),
                old_frags: group.old.clone(),
                new_frags: group.new.clone(),
            }))
        }
        Input::Direct(entries) => Ok(RowAddrRemap::direct(entries.iter().copied().collect())),
        Input::Chained(inputs) => {
            let remaps: Vec<_> = inputs.iter().map(build_remap).try_collect()?;
            Ok(RowAddrRemap::chained(remaps))
        }
        Input::WithRemovedFragments(inner, ids) => {
            Ok(RowAddrRemap::with_removed_fragments(build_remap(inner)?.into(), ids.clone()))
        }
    }
}

impl Subject for Lance {
    fn build(input: &Input) -> Result<Self, Refusal> {
        Ok(Self(build_remap(input)?))
    }

    fn get(&self, address: Address) -> Outcome {
        self.0.get(address.0).into()
    }

    fn remap_in_place(&self, batch: &mut [Option<u64>]) {
        self.0.remap_in_place(batch);
    }

    fn affected_fragments(&self) -> RoaringBitmap {
        self.0.affected_fragments()
    }

    fn fully_deleted_fragments(&self) -> Option<RoaringBitmap> {
        self.0.fully_deleted_fragments()
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn equals_built_from(&self, input: &Input) -> Option<bool> {
        Some(self.0 == build_remap(input).ok()?)
    }

    fn promises_compactness(&self) -> bool {
        true
    }

    fn deep_size(&self) -> Option<usize> {
        Some(self.0.deep_size_of())
    }
}
