//! Checks a remap's metadata: its fragment sets, its size, and whether it is empty.

use engine::{
    check::CheckResult,
    finding::{Finding, FindingValue, Property},
};
use roaring::RoaringBitmap;

use super::{RemapCheck, features::RankEncoding};
use crate::{
    history::{Form, Outcome, Version},
    subject::Subject,
};

/// A compact remap may be this many times larger than the smallest encoding of its survivors.
const MAX_SIZE_OVERHEAD_FACTOR: u64 = 16;
/// It may also take this many bytes per version, group, fragment and Roaring container.
const MAX_BYTES_PER_ITEM: u64 = 512;

/// The symptom of a `fully_deleted_fragments` that returns `None` although it must not.
pub const NO_RESULT_SYMPTOM: &str = "declines though no row survives";

impl RemapCheck<'_> {
    pub(super) fn compute_affected_fragments(&self) -> RoaringBitmap {
        let mut affected = Vec::new();
        for version in &self.history.0 {
            let old = version.groups().iter().flat_map(|group| &group.old);
            // A direct map has no entry for a fragment without rows.
            let known = old.filter(|old| old.rows > 0 || version.form() != Form::Direct);
            affected.extend(known.map(|old| old.id.0));
            affected.extend(version.entries().iter().map(|(from, _)| from.fragment().0));
        }
        affected.extend(self.history.removed_fragments().map(|id| id.0));
        affected.sort_unstable();
        affected.into_iter().collect()
    }

    /// A reported fragment must be an old or a removed fragment, and none of its rows may survive.
    /// A result may not omit a fragment that is deleted before any row has moved.
    pub(super) fn check_fully_deleted(&self, remap: &dyn Subject) -> CheckResult {
        let Some(reported) = remap.fully_deleted_fragments() else {
            let has_no_survivor = self.history.old_fragments().all(|old| old.survivors.is_empty());
            if has_no_survivor && remap.promises_compactness() && !self.has_direct_entries() {
                let expected = FindingValue::Fragments(
                    self.compute_affected_fragments().into_iter().collect(),
                );
                return Err(Finding::new(Property::FullyDeletedFragments, expected, "no result")
                    .with_symptom(NO_RESULT_SYMPTOM));
            }
            return Ok(());
        };
        let mut row_counts = rustc_hash::FxHashMap::default();
        for old in self.history.old_fragments() {
            row_counts.entry(old.id.0).or_insert(old.rows);
        }
        for id in self.history.removed_fragments() {
            row_counts.entry(id.0).or_insert(u32::MAX);
        }
        let mut expected: RoaringBitmap =
            reported.iter().filter(|id| row_counts.contains_key(id)).collect();
        for (address, &outcome) in
            self.queries.addresses.iter().zip(&self.expected_results.outcomes)
        {
            let id = address.fragment().0;
            if outcome != Outcome::Deleted
                && expected.contains(id)
                && address.offset() < row_counts[&id]
            {
                expected.remove(id);
            }
        }
        // Until a version moves a row, a fragment without survivors is certainly deleted.
        for version in self.history.0.iter().take_while(|version| version.entries().is_empty()) {
            expected.extend(version.removed_fragments().iter().map(|id| id.0));
            let mut moves_rows = false;
            for old in version.groups().iter().flat_map(|group| &group.old) {
                if !old.survivors.is_empty() {
                    moves_rows = true;
                } else if old.rows > 0 || version.form() != Form::Direct {
                    expected.insert(old.id.0);
                }
            }
            if moves_rows {
                break;
            }
        }
        check_fragment_set(Property::FullyDeletedFragments, &expected, &reported)
    }

    fn has_direct_entries(&self) -> bool {
        self.expected_results.direct_maps.iter().any(|entries| !entries.is_empty())
    }

    pub(super) fn check_compactness(
        &self,
        remap: &dyn Subject,
        size: usize,
        container_count: usize,
    ) -> CheckResult {
        let item_count = 1
            + self.history.0.len()
            + self.history.groups().count()
            + self.history.layouts().count();
        let mut max_size = MAX_BYTES_PER_ITEM * (item_count + container_count) as u64;
        if size as u64 <= max_size || !remap.promises_compactness() || self.has_direct_entries() {
            return Ok(());
        }
        for group in self.groups.iter().flatten() {
            let row_counts: rustc_hash::FxHashMap<_, _> = group.old.iter().copied().collect();
            for (id, survivors) in group.survivors.bitmaps() {
                let min_size = RankEncoding::compute_sparse_size(survivors)
                    .min(RankEncoding::compute_dense_size(row_counts[&id]))
                    .min(survivors.serialized_size() as u64);
                max_size += MAX_SIZE_OVERHEAD_FACTOR * min_size;
            }
        }
        if size as u64 > max_size {
            let expected = FindingValue::Bytes(max_size as usize);
            return Err(Finding::new(Property::CompactSize, expected, FindingValue::Bytes(size)));
        }
        Ok(())
    }

    pub(super) fn check_is_empty(&self, remap: &dyn Subject) -> CheckResult {
        let got = remap.is_empty();
        let is_wrong = if got {
            self.expected_results.outcomes.iter().any(|&outcome| outcome != Outcome::Unaffected)
        } else {
            let has_no_group =
                |version: &Version| version.form() == Form::Direct || version.groups().is_empty();
            let has_no_removal = self.history.removed_fragments().next().is_none();
            !self.has_direct_entries() && has_no_removal && self.history.0.iter().all(has_no_group)
        };
        if is_wrong {
            let finding =
                Finding::new(Property::IsEmpty, FindingValue::Flag(!got), FindingValue::Flag(got));
            return Err(finding.with_symptom(format!("{got} instead of {}", !got)));
        }
        Ok(())
    }
}

/// Checks that the fragment set `got` equals `expected`.
pub fn check_fragment_set(
    property: Property,
    expected: &RoaringBitmap,
    got: &RoaringBitmap,
) -> CheckResult {
    if expected == got {
        return Ok(());
    }
    let symptom =
        if got.is_subset(expected) { "a fragment is missing" } else { "a fragment too many" };
    let listed = |ids: &RoaringBitmap| FindingValue::Fragments(ids.iter().collect());
    Err(Finding::new(property, listed(expected), listed(got)).with_symptom(symptom))
}
