//! Checks the encodings that Lance chooses against the size estimates that it documents.

use engine::{
    check::CheckResult,
    finding::{Finding, Property},
};

use super::{
    driver::{
        HEADER_BYTES, RANGE_BYTES, REENCODE_HOLE_BYTES, SLICE_HOLE_BYTES, estimate_reencode_size,
        estimate_slice_size, measure_folded_gap,
    },
    wire::list_runs,
};

/// `reencode` chooses an encoding for each chunk of this many ids. A wider gap starts a new piece.
const CHUNK_ID_COUNT: u64 = 1 << 16;

/// Returns the smallest estimate for the sorted `ids` as one segment.
fn estimate_min_size(ids: &[u64], hole_bytes: u64) -> u64 {
    let (span, count) = (ids[ids.len() - 1] - ids[0] + 1, ids.len() as u64);
    match span - count {
        0 => RANGE_BYTES,
        holes => {
            HEADER_BYTES + holes.saturating_mul(hole_bytes).min(span.div_ceil(8)).min(2 * count)
        }
    }
}

/// Returns the size that `reencode` may need for the sorted `ids`.
fn compute_reencode_limit(ids: &[u64]) -> u64 {
    let (mut max_size, mut previous_end) = (0, None);
    for chunk in ids.chunk_by(|id, next| id / CHUNK_ID_COUNT == next / CHUNK_ID_COUNT) {
        // A piece starts with a segment of one id, unless its encoding is not a range.
        let starts_piece = previous_end.is_some_and(|end| chunk[0] - end > CHUNK_ID_COUNT);
        let separator_size = if starts_piece { HEADER_BYTES } else { 0 };
        let range_size = separator_size + RANGE_BYTES * list_runs(chunk).len() as u64;
        max_size += match estimate_min_size(chunk, REENCODE_HOLE_BYTES) {
            RANGE_BYTES => range_size,
            size => size.min(range_size),
        };
        previous_end = Some(chunk[chunk.len() - 1] + 1);
    }
    max_size
}

/// Checks the encodings of `ids`, which are sorted.
pub fn check_encoding_sizes(ids: &[u64]) -> CheckResult {
    if ids.last().is_none_or(|&highest| highest == u64::MAX) {
        return Ok(());
    }
    check_limit(
        "estimate_slice_size",
        estimate_slice_size(ids),
        estimate_min_size(ids, SLICE_HOLE_BYTES),
    )?;
    check_limit(
        "estimate_reencode_size",
        estimate_reencode_size(ids),
        compute_reencode_limit(ids),
    )?;
    // A folded segment that spans a gap between pieces makes the index merge every fragment in the gap.
    check_limit("measure_folded_gap", measure_folded_gap(ids), CHUNK_ID_COUNT)
}

/// `function` is the name of the driver's function that has returned `value`.
fn check_limit(function: &str, value: u64, limit: u64) -> CheckResult {
    if value <= limit {
        return Ok(());
    }
    Err(Finding::new(Property::CompactSize, limit.to_string(), value.to_string())
        .with_symptom(function))
}

/// Renders the check that has reported `finding` on `ids`.
pub fn render_assertion(ids: &[u64], finding: &Finding) -> String {
    format!("assert!({}(&{ids:?}) <= {});", finding.cause.symptom, finding.expected)
}
