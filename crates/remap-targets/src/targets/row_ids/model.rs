//! The model of stable row ids: each fragment is a plain list of rows.

use std::{collections::BTreeSet, ops::Range};

use itertools::Itertools;
use rand::{SeedableRng, seq::SliceRandom};

use super::{
    driver::{IndexConstructor, SequenceSource, Step},
    operation::{IdRun, IndexMethod, LineageOperation, NewSegment, SegmentConstructor},
    wire,
};
use crate::history::{Offsets, recipe::Random};

/// The rows of a large fragment. Lance merges up to 2^20 ids into a map.
pub const LARGE_ROW_COUNT: u64 = (1 << 20) + 1;

#[derive(Clone, Copy)]
pub struct ModelRow {
    pub id: u64,
    pub created_version: u64,
    pub updated_version: u64,
    pub is_deleted: bool,
}

#[derive(Clone, Default)]
pub struct ModelFragment {
    pub id: u32,
    /// Empty in a large fragment.
    pub rows: Vec<ModelRow>,
    /// The ids of a large fragment, whose first row is deleted.
    pub large_ids: Option<Range<u64>>,
    /// Whether Lance's sequence may have a segment without ids.
    pub may_have_empty_segment: bool,
}

#[derive(Default)]
pub struct LineageModel {
    pub fragments: Vec<ModelFragment>,
    /// Every id that a fragment other than a large one has ever had.
    pub used_ids: BTreeSet<u64>,
    pub large_ranges: Vec<Range<u64>>,
    pub version: u64,
    next_fragment_id: u32,
}

/// The calls that an operation makes.
#[derive(Default)]
pub struct ResolvedOperation {
    pub steps: Vec<Step>,
    /// The indexes of the fragments that it has changed or created.
    pub changed_fragments: Vec<usize>,
    /// Whether it reads a fragment that may have a segment without ids.
    pub reads_empty_segment: bool,
}

impl ModelFragment {
    pub fn list_ids(&self) -> Vec<u64> {
        self.rows.iter().map(|row| row.id).collect()
    }

    /// Lists the members of `offsets` that are below the row count.
    fn list_existing(&self, offsets: &Offsets) -> Vec<u32> {
        let row_count = self.rows.len() as u32;
        offsets.runs().iter().flat_map(|run| run.start..run.end.min(row_count)).collect()
    }

    fn delete_rows(&mut self, offsets: &[u32], fragment: usize, as_set: bool) -> Step {
        for &offset in offsets {
            self.rows[offset as usize].is_deleted = true;
        }
        let deleted = self.rows.iter().positions(|row| row.is_deleted);
        Step::Delete { fragment, offsets: deleted.map(|offset| offset as u32).collect(), as_set }
    }
}

impl LineageModel {
    pub fn new(first_fragment_id: u32) -> Self {
        Self { next_fragment_id: first_fragment_id, ..Self::default() }
    }

    /// Appends a fragment, and returns its id.
    fn push_fragment(&mut self, fragment: ModelFragment) -> u32 {
        let id = self.next_fragment_id;
        self.fragments.push(ModelFragment { id, ..fragment });
        self.next_fragment_id += 1;
        id
    }

    /// Returns the index of the fragment that `choice` selects among those that are not large.
    fn choose_fragment(&self, choice: u16) -> Option<usize> {
        let candidates = self.fragments.iter().positions(|it| it.large_ids.is_none()).collect_vec();
        Some(candidates[usize::from(choice).checked_rem(candidates.len())?])
    }

    /// Applies `operation`. It has no step if there is no fragment that it can change.
    pub fn apply(&mut self, operation: &LineageOperation) -> ResolvedOperation {
        self.version += 1;
        let first_new_id = self.next_fragment_id;
        let mut resolved = ResolvedOperation::default();
        match *operation {
            LineageOperation::Append(ref segments) => resolved.steps.push(self.append(segments)),
            LineageOperation::AppendLarge { first_id } => {
                resolved.steps = self.append_large(first_id)
            }
            LineageOperation::Compact { ref fragments, ref sizes, by_id, allow_incomplete } => {
                let indexes = fragments.iter().filter_map(|&choice| self.choose_fragment(choice));
                resolved = self.compact(indexes.unique().collect(), sizes, by_id, allow_incomplete);
            }
            LineageOperation::Remove { fragment } => {
                if let Some(fragment) = usize::from(fragment).checked_rem(self.fragments.len()) {
                    self.fragments.remove(fragment);
                    resolved.steps.push(Step::Remove { fragment });
                }
            }
            LineageOperation::BuildIndex(method) => {
                resolved.steps.push(Step::BuildIndex(match method {
                    IndexMethod::New => IndexConstructor::New,
                    IndexMethod::Reusing => IndexConstructor::NewReusing,
                    IndexMethod::ReusingFragments => IndexConstructor::TryReuseFragments,
                    IndexMethod::Combining => IndexConstructor::TryCombine,
                }))
            }
            LineageOperation::Delete { fragment, .. }
            | LineageOperation::Update { fragment, .. }
            | LineageOperation::UpdateColumns { fragment, .. }
            | LineageOperation::Reload { fragment, .. } => {
                if let Some(index) = self.choose_fragment(fragment) {
                    resolved.steps = self.change_fragment(index, operation);
                    resolved.changed_fragments.push(index);
                }
            }
        }
        let is_new = |it: &ModelFragment| it.id >= first_new_id && it.large_ids.is_none();
        resolved.changed_fragments.extend(self.fragments.iter().positions(is_new));
        resolved
    }

    /// Lists the ids of `runs` that are not in use, and marks them as used.
    fn allocate_ids(&mut self, runs: &[IdRun]) -> Vec<u64> {
        let ids =
            runs.iter().flat_map(|&IdRun(first, count)| (first..=u64::MAX).take(count as usize));
        let unreserved = ids.filter(|id| !self.large_ranges.iter().any(|range| range.contains(id)));
        unreserved.filter(|&id| self.used_ids.insert(id)).collect()
    }

    fn append(&mut self, segments: &[NewSegment]) -> Step {
        let (mut fragment, mut sources) = (ModelFragment::default(), Vec::new());
        let version = self.version;
        for segment in segments {
            let ids = self.allocate_ids(&segment.runs);
            fragment.may_have_empty_segment |= ids.is_empty();
            fragment.rows.extend(ids.iter().map(|&id| ModelRow {
                id,
                created_version: version,
                updated_version: version,
                is_deleted: false,
            }));
            match segment.constructor {
                SegmentConstructor::Ranges if !ids.contains(&u64::MAX) => {
                    sources
                        .extend(wire::list_runs(&ids).into_iter().map(SequenceSource::FromRange));
                }
                SegmentConstructor::Iterator => sources.push(SequenceSource::FromIter(ids)),
                SegmentConstructor::Decode(encoding) => {
                    sources.push(SequenceSource::Encoded(wire::encode_ids(&ids, encoding)));
                }
                _ => sources.push(SequenceSource::FromSlice(ids)),
            }
        }
        let row_count = fragment.rows.len() as u64;
        Step::Append { id: self.push_fragment(fragment), sources, row_count, version }
    }

    fn append_large(&mut self, first_id: u64) -> Vec<Step> {
        let Some(end) = first_id.checked_add(LARGE_ROW_COUNT) else { return Vec::new() };
        let overlaps = |other: &Range<u64>| other.start < end && first_id < other.end;
        if self.used_ids.range(first_id..end).next().is_some()
            || self.large_ranges.iter().any(overlaps)
        {
            return Vec::new();
        }
        self.large_ranges.push(first_id..end);
        let fragment = self.fragments.len();
        let id = self
            .push_fragment(ModelFragment { large_ids: Some(first_id..end), ..Default::default() });
        let sources = vec![SequenceSource::FromRange(first_id..end)];
        vec![
            Step::Append { id, sources, row_count: LARGE_ROW_COUNT, version: self.version },
            Step::Delete { fragment, offsets: vec![0], as_set: false },
        ]
    }

    fn change_fragment(&mut self, fragment: usize, operation: &LineageOperation) -> Vec<Step> {
        let version = self.version;
        let changed = &mut self.fragments[fragment];
        match *operation {
            LineageOperation::Delete { ref offsets, as_set, .. } => {
                vec![changed.delete_rows(&changed.list_existing(offsets), fragment, as_set)]
            }
            LineageOperation::Update { ref offsets, shuffle_seed, .. } => {
                let mut offsets = changed.list_existing(offsets);
                offsets.retain(|&offset| !changed.rows[offset as usize].is_deleted);
                if shuffle_seed != 0 {
                    offsets.shuffle(&mut Random::seed_from_u64(shuffle_seed.into()));
                }
                let update_row = |&offset: &u32| ModelRow {
                    updated_version: version,
                    ..changed.rows[offset as usize]
                };
                let rows = offsets.iter().map(update_row).collect();
                let deletion = changed.delete_rows(&offsets, fragment, false);
                let id = self.push_fragment(ModelFragment { rows, ..Default::default() });
                vec![Step::CopyRows { fragment, offsets, id, version }, deletion]
            }
            LineageOperation::UpdateColumns { ref offsets, has_row_count, is_spilled, .. } => {
                let all_rows = Offsets::from(0..u32::MAX);
                let existing = changed.list_existing(offsets.as_ref().unwrap_or(&all_rows));
                let mut existing = existing.into_iter().map(|offset| offset as usize).collect_vec();
                for &offset in &existing {
                    changed.rows[offset].updated_version = version;
                }
                // Lance ignores an offset past the end.
                existing.push(changed.rows.len());
                let offsets = offsets.is_some().then_some(existing);
                vec![Step::UpdateColumns { fragment, offsets, version, has_row_count, is_spilled }]
            }
            LineageOperation::Reload { reencodes, .. } => {
                vec![Step::Reload { fragment, reencodes }]
            }
            _ => unreachable!("`operation` changes one fragment"),
        }
    }

    fn compact(
        &mut self,
        fragments: Vec<usize>,
        requested_sizes: &[u32],
        by_id: bool,
        allow_incomplete: bool,
    ) -> ResolvedOperation {
        let old = fragments.iter().map(|&index| self.fragments[index].clone()).collect_vec();
        self.fragments.retain(|fragment| old.iter().all(|old| old.id != fragment.id));
        let live_rows = old.iter().flat_map(|old| &old.rows).filter(|row| !row.is_deleted);
        let live_rows = live_rows.copied().collect_vec();
        let first_id = self.next_fragment_id;
        let (mut remaining_rows, mut sizes) = (live_rows.as_slice(), Vec::new());
        for &size in requested_sizes.iter().chain(&[u32::MAX]) {
            if remaining_rows.is_empty() {
                break;
            }
            let rows;
            (rows, remaining_rows) =
                remaining_rows.split_at(remaining_rows.len().min(size as usize));
            sizes.push(rows.len() as u64);
            self.push_fragment(ModelFragment { rows: rows.to_vec(), ..Default::default() });
        }
        if let Some(last) = sizes.last_mut() {
            *last += u64::from(allow_incomplete);
        }
        // `mask` removes empty segments, and `delete` keeps them.
        let may_become_empty = |old: &ModelFragment| {
            old.may_have_empty_segment || old.rows.last().is_some_and(|row| row.is_deleted)
        };
        ResolvedOperation {
            reads_empty_segment: by_id && old.iter().any(may_become_empty),
            steps: vec![Step::Compact { fragments, sizes, first_id, by_id, allow_incomplete }],
            changed_fragments: Vec::new(),
        }
    }
}
