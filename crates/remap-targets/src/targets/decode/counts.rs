//! The consistency of decoded partition counts. Reproducers copy these items, so this file must not
//! import from this crate.

use lance_core::utils::stable_partition::{CountsMatrix, SweepTranslator};

/// Whether `counts` encodes to `bytes`, never decreases, and accounts for every row as either live in
/// a destination or deleted.
pub fn are_counts_consistent(counts: &CountsMatrix, bytes: &[u8]) -> bool {
    let labels = || (0..counts.num_destinations()).map(|label| label as u16);
    let blocks = || 0..counts.num_blocks();
    let deleted_counts = Vec::from_iter(blocks().map(|block| counts.deleted_through(block)));
    let is_monotonic = labels().all(|label| {
        let prefix_counts = blocks().map(|block| counts.count_before(block, label));
        prefix_counts.chain([counts.total(label)]).is_sorted()
    });
    let live_row_count: u64 = labels().map(|label| u64::from(counts.total(label))).sum();
    counts.encode() == bytes
        && is_monotonic
        && counts.total_live_rows() <= counts.total_rows()
        && live_row_count == counts.total_live_rows()
        && deleted_counts.is_sorted()
        && deleted_counts.last().unwrap_or(&0) + counts.total_live_rows() == counts.total_rows()
        && SweepTranslator::new(counts, counts.num_blocks().saturating_sub(1)).is_ok()
}
