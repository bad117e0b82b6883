//! Chooses the rows whose values go into sample filters and searches.

use engine::address::Address;
use roaring::{RoaringBitmap, RoaringTreemap};

use super::IndexCheck;

/// The limit on sampled fragments, for indexed and for unindexed fragments each.
const MAX_SAMPLED_FRAGMENTS: u64 = 64;
const MAX_SAMPLED_OVERLAID_ROWS: usize = 64;

/// Samples one row per fragment, and overlaid rows. Lance reads indexed, unindexed and overlaid
/// rows by different paths, so a sample query must select some of each.
pub struct RowSampler {
    pending_fragments: RoaringBitmap,
    pending_addresses: RoaringTreemap,
}

impl RowSampler {
    pub fn new(check: &IndexCheck) -> Self {
        let indexed = &check.index.covered_fragments;
        let fragment_ids = check.session.table.fragments.iter().map(|fragment| fragment.id);
        let unindexed = RoaringBitmap::from_iter(fragment_ids) - indexed;
        let mut pending_fragments = RoaringBitmap::new();
        for ids in [indexed, &unindexed] {
            let step = ids.len().div_ceil(MAX_SAMPLED_FRAGMENTS).max(1);
            pending_fragments.extend(ids.iter().step_by(step as usize));
        }
        let overlaid = check.session.list_overlaid_addresses();
        let pending_addresses = overlaid.into_iter().take(MAX_SAMPLED_OVERLAID_ROWS).collect();
        Self { pending_fragments, pending_addresses }
    }

    /// Returns whether a row of this fragment may still be sampled.
    pub fn is_pending(&self, fragment_id: u32) -> bool {
        self.pending_fragments.contains(fragment_id)
            || self.pending_addresses.bitmaps().any(|(id, _)| id == fragment_id)
    }

    /// Returns whether to sample the row at `address`, and counts it as sampled if so.
    pub fn select(&mut self, address: u64) -> bool {
        self.pending_addresses.remove(address)
            || self.pending_fragments.remove(Address(address).fragment().0)
    }
}
