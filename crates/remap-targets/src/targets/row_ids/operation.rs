//! The operations of a case. Any list of them is valid: a fragment is chosen modulo the number of
//! fragments, and ids that are in use and offsets that do not exist are skipped.

use engine::edit::{Edit, build_removal_edits, edit, list_removal_ranges};
use serde::{Deserialize, Serialize};

use super::wire::SegmentEncoding;
use crate::history::{Offsets, edit::lifted};

/// Consecutive row ids, as the first id and their count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct IdRun(pub u64, pub u32);

/// The ids of one segment of a new fragment.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewSegment {
    pub runs: Vec<IdRun>,
    pub constructor: SegmentConstructor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, arbitrary::Arbitrary)]
#[serde(rename_all = "snake_case")]
pub enum SegmentConstructor {
    Slice,
    Iterator,
    /// One range for each run.
    Ranges,
    /// Decodes this encoding, or an array if the encoding cannot hold the ids.
    Decode(SegmentEncoding),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, arbitrary::Arbitrary)]
#[serde(rename_all = "snake_case")]
pub enum IndexMethod {
    New,
    Reusing,
    ReusingFragments,
    Combining,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum LineageOperation {
    Append(Vec<NewSegment>),
    /// Appends a range of more than 2^20 ids and deletes its first row. Lance then searches the
    /// segments for each id, instead of merging them into one map. No operation changes it.
    AppendLarge {
        first_id: u64,
    },
    Delete {
        fragment: u16,
        offsets: Offsets,
        as_set: bool,
    },
    /// Moves live rows to a new fragment, in an order that `shuffle_seed` gives if it is not 0.
    Update {
        fragment: u16,
        offsets: Offsets,
        shuffle_seed: u32,
    },
    /// Updates `offsets`, or every row, in place.
    UpdateColumns {
        fragment: u16,
        offsets: Option<Offsets>,
        has_row_count: bool,
        is_spilled: bool,
    },
    /// Rewrites the live rows into fragments of `sizes`, and one more for the remaining rows. With
    /// `allow_incomplete`, the last size is one more than there are rows.
    Compact {
        fragments: Vec<u16>,
        sizes: Vec<u32>,
        by_id: bool,
        allow_incomplete: bool,
    },
    Reload {
        fragment: u16,
        reencodes: bool,
    },
    Remove {
        fragment: u16,
    },
    BuildIndex(IndexMethod),
}

/// Items of longer lists are only removed, not edited.
pub const MAX_EDITED_ITEMS: usize = 12;

impl NewSegment {
    pub fn count_ids(&self) -> u64 {
        self.runs.iter().map(|&IdRun(_, count)| u64::from(count)).sum()
    }

    fn build_edits(&self) -> Vec<Edit<Self>> {
        let mut edits =
            Vec::from_iter(build_removal_edits(self.runs.len(), |it: &mut Self| &mut it.runs));
        edits.push(edit(|it: &mut Self| it.constructor = SegmentConstructor::Slice));
        edits.push(edit(|it: &mut Self| it.runs.sort_by_key(|&IdRun(first, _)| first)));
        let lowest = self.runs.iter().map(|&IdRun(first, _)| first).min().unwrap_or(0);
        for distance in [lowest, lowest >> 33 << 33, lowest >> 16 << 16, lowest / 2] {
            edits.push(edit(move |it: &mut Self| {
                it.runs.iter_mut().for_each(|run| run.0 -= distance)
            }));
        }
        for (index, &IdRun(_, count)) in self.runs.iter().enumerate().take(MAX_EDITED_ITEMS) {
            for removed in [count / 2, count / 8, count.min(1)] {
                edits.push(edit(move |it: &mut Self| it.runs[index].1 -= removed));
                edits.push(edit(move |it: &mut Self| {
                    let IdRun(first, count) = it.runs[index];
                    it.runs[index] = IdRun(first.saturating_add(removed.into()), count - removed);
                }));
            }
        }
        edits
    }
}

impl LineageOperation {
    pub fn get_fragment_mut(&mut self) -> Option<&mut u16> {
        match self {
            Self::Delete { fragment, .. }
            | Self::Update { fragment, .. }
            | Self::UpdateColumns { fragment, .. }
            | Self::Reload { fragment, .. }
            | Self::Remove { fragment } => Some(fragment),
            _ => None,
        }
    }

    /// Describes the part of this operation that Lance's default writer never produces, if it has one.
    pub fn find_non_default_input(&self) -> Option<&'static str> {
        match self {
            Self::Append(segments) => match segments.as_slice() {
                [NewSegment { runs, .. }] if matches!(runs[..], [IdRun(_, 1..)]) => None,
                _ => Some("a new fragment whose ids are not one range"),
            },
            Self::Compact { by_id: true, .. } => Some("a deletion by id"),
            _ => None,
        }
    }

    fn get_offsets_mut(&mut self) -> Option<&mut Offsets> {
        match self {
            Self::Delete { offsets, .. } | Self::Update { offsets, .. } => Some(offsets),
            Self::UpdateColumns { offsets, .. } => offsets.as_mut(),
            _ => None,
        }
    }

    /// Returns edits that each simplify this operation.
    pub fn build_edits(&self) -> Vec<Edit<Self>> {
        let mut edits = vec![
            edit(|it: &mut Self| it.get_fragment_mut().into_iter().for_each(|index| *index = 0)),
            edit(Self::reset_options),
        ];
        let offset_end = self.clone().get_offsets_mut().map_or(0, |offsets| offsets.end());
        for removed in list_removal_ranges(offset_end as usize) {
            edits.push(edit(move |it: &mut Self| {
                if let Some(offsets) = it.get_offsets_mut() {
                    *offsets = offsets.without_rows(removed.start as u32..removed.end as u32);
                }
            }));
        }
        match self {
            Self::Append(segments) => {
                let mut list_edits = Vec::from_iter(build_removal_edits(segments.len(), |it| it));
                for (index, segment) in segments.iter().enumerate().take(MAX_EDITED_ITEMS) {
                    list_edits.extend(lifted(
                        segment.build_edits(),
                        move |it: &mut Vec<_>, change| {
                            change(&mut it[index]);
                        },
                    ));
                }
                edits.extend(lifted(list_edits, |it: &mut Self, change| {
                    if let Self::Append(segments) = it {
                        change(segments);
                    }
                }));
            }
            Self::Compact { fragments, sizes, .. } => {
                for removed in list_removal_ranges(fragments.len()) {
                    edits.push(edit(move |it: &mut Self| {
                        if let Self::Compact { fragments, .. } = it {
                            fragments.drain(removed.clone());
                        }
                    }));
                }
                for removed in list_removal_ranges(sizes.len()) {
                    edits.push(edit(move |it: &mut Self| {
                        if let Self::Compact { sizes, .. } = it {
                            sizes.drain(removed.clone());
                        }
                    }));
                }
            }
            _ => {}
        }
        edits
    }

    fn reset_options(&mut self) {
        match self {
            Self::Delete { as_set, .. } => *as_set = false,
            Self::Update { shuffle_seed, .. } => *shuffle_seed = 0,
            Self::UpdateColumns { has_row_count, is_spilled, .. } => {
                (*has_row_count, *is_spilled) = (true, false);
            }
            Self::Compact { allow_incomplete, .. } => *allow_incomplete = false,
            Self::Reload { reencodes, .. } => *reencodes = false,
            Self::BuildIndex(method) => *method = IndexMethod::New,
            Self::Append(_) | Self::AppendLarge { .. } | Self::Remove { .. } => {}
        }
    }
}
