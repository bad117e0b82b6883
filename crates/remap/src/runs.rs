//! The runs of a Roaring bitmap.

use std::ops::Range;

use roaring::RoaringBitmap;

use super::serialized_runs::SerializedRuns;

/// Iterates over the runs of `bitmap` in ascending order.
pub(super) fn iter_runs(bitmap: &RoaringBitmap) -> impl Iterator<Item = Range<u64>> {
    let mut offsets = bitmap.iter();
    let runs = std::iter::from_fn(move || offsets.next_range());
    runs.map(|run| u64::from(*run.start())..u64::from(*run.end()) + 1)
}

/// Whether `bitmap` takes at least one byte per row. Searching for runs then costs more than it saves.
pub(super) fn is_scattered(bitmap: &RoaringBitmap) -> bool {
    bitmap.serialized_size() as u64 >= bitmap.len()
}

/// Calls `visit` with ascending, possibly adjacent ranges whose union is `bitmap`.
#[inline]
pub(super) fn for_each_range(bitmap: &RoaringBitmap, mut visit: impl FnMut(Range<u64>)) {
    if let Some(stored) = SerializedRuns::from_bitmap(bitmap) {
        stored.containers().for_each(|container| container.runs().for_each(&mut visit));
    } else {
        for_each_iterated_range(bitmap, visit);
    }
}

/// Like [`for_each_range`], for a bitmap that has array or bitset containers.
#[inline]
fn for_each_iterated_range(bitmap: &RoaringBitmap, mut visit: impl FnMut(Range<u64>)) {
    let containers = bitmap.statistics();
    if containers.n_array_containers == containers.n_containers {
        bitmap.iter().map(u64::from).for_each(|row| visit(row..row + 1));
    } else {
        iter_runs(bitmap).for_each(visit);
    }
}

/// Collects the `count` offsets below the maximum of `bitmap` that it does not contain.
pub(super) fn collect_gaps(bitmap: &RoaringBitmap, count: usize) -> Vec<u32> {
    let (mut gaps, mut next) = (Vec::with_capacity(count + 1), 0);
    let mut add_before = |gaps: &mut Vec<u32>, rows: Range<u64>| {
        gaps.extend(next as u32..rows.start as u32);
        next = rows.end;
    };
    let Some(stored) = SerializedRuns::from_bitmap(bitmap) else {
        for_each_iterated_range(bitmap, |run| add_before(&mut gaps, run));
        return gaps;
    };
    for container in stored.containers() {
        if container.has_only_single_gaps() {
            add_before(&mut gaps, container.span());
            // A gap follows each run but the last. The compiler vectorizes this loop.
            gaps.extend(container.runs().map(|run| run.end as u32));
            gaps.pop();
        } else {
            container.runs().for_each(|run| add_before(&mut gaps, run));
        }
    }
    gaps
}
