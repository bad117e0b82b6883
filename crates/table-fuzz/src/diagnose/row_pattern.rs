//! Classifies the rows that a result has wrong.
//!
//! A rerun cannot separate a known bug from another bug with the same trigger. The wrong rows
//! usually can: each known bug affects only a specific set of rows.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::Deserialize;
use strum::VariantArray;
use table::{
    index::{Expected, Row, Search},
    scan::RowNumbering,
};

use super::facts;
use crate::{
    arguments::{FilterExt, Key},
    events::Event,
    model::{RowChange, Snapshot},
    queries::{Query, QueryShape},
};

/// A property of a wrong result. The serialized names are stable ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum RowPattern {
    /// Each wrong row is null in a column of the filter.
    Null,
    /// Each wrong row has been overlaid.
    Overlaid,
    /// Each wrong row has been updated in some way.
    Updated,
    /// Each wrong row is, or was, in a fragment with an overlay or an in-place rewrite.
    InPatchedFragment,
    /// Each wrong row has been moved by a compaction.
    Compacted,
    /// Each wrong row was inserted by the last commit.
    Inserted,
    /// Each wrong row was inserted or updated by the last commit.
    Written,
    /// Each wrong row was inserted or updated after an index on the queried column was built.
    NewerThanIndex,
    /// Before the last commit, each wrong row was outside an index on the queried column.
    Unindexed,
    /// The result has the expected number of rows, all of which satisfy the query.
    Overlapping,
    /// The result is short of its limit by at most the number of deleted index entries.
    DisplacedByDeletedRows,
}

/// Returns the patterns of `got`, which `query` returned in `version` instead of `expected`.
pub fn list_matches(
    version: &Snapshot,
    query: &Query,
    expected: &Expected,
    got: &[Row],
) -> BTreeSet<RowPattern> {
    let result = WrongResult { version, query, expected, got };
    RowPattern::VARIANTS.iter().copied().filter(|&pattern| result.matches(pattern)).collect()
}

struct WrongResult<'a> {
    version: &'a Snapshot,
    query: &'a Query,
    expected: &'a Expected,
    got: &'a [Row],
}

impl WrongResult<'_> {
    fn matches(&self, pattern: RowPattern) -> bool {
        let version = self.version;
        let with_event =
            |event| version.list_ancestors().filter(move |it| it.events.contains(&event));
        let affected_keys: BTreeSet<Key> = match pattern {
            RowPattern::Overlapping => return self.has_only_overlaps(),
            RowPattern::DisplacedByDeletedRows => return self.is_displaced_by_deleted_rows(),
            RowPattern::Null => {
                let columns = self.query.filter.iter().flat_map(FilterExt::list_columns);
                columns.flat_map(|column| facts::list_null_keys(version, column)).collect()
            }
            RowPattern::Overlaid => {
                with_event(Event::Overlay).flat_map(list_updated_keys).collect()
            }
            RowPattern::Updated => version.list_ancestors().flat_map(list_updated_keys).collect(),
            RowPattern::InPatchedFragment => list_keys_in_patched_fragments(version),
            RowPattern::Compacted => {
                with_event(Event::Compaction).flat_map(list_moved_keys).collect()
            }
            RowPattern::Inserted => list_keys(version, |change| change == RowChange::Inserted),
            RowPattern::Written => list_keys(version, |change| change != RowChange::Unchanged),
            RowPattern::Unindexed => self.list_unindexed_keys(),
            RowPattern::NewerThanIndex => {
                let build_time = self.get_index_build_time();
                let newer = version.list_ancestors().take_while(|it| Some(it.time) > build_time);
                newer
                    .flat_map(|it| list_keys(it, |change| change != RowChange::Unchanged))
                    .collect()
            }
        };
        let wrong_rows = self.list_wrong_rows();
        let is_affected = |row| self.get_key(row).is_some_and(|key| affected_keys.contains(&key));
        !wrong_rows.is_empty() && wrong_rows.into_iter().all(is_affected)
    }

    /// Returns the unexpected and duplicate rows or, if there is none, the missing rows. With a
    /// limit, an unexpected row displaces a correct one, which is not itself wrong.
    fn list_wrong_rows(&self) -> Vec<&Row> {
        match self.expected {
            Expected::OneOf(lists) => {
                let differences = lists.iter().map(|rows| {
                    let excess = subtract_rows(self.got, rows);
                    if excess.is_empty() { subtract_rows(rows, self.got) } else { excess }
                });
                differences.min_by_key(Vec::len).unwrap_or_default()
            }
            Expected::Among { rows, .. } => subtract_rows(self.got, rows),
            Expected::Including(row) | Expected::Excluding(row) => vec![row],
        }
    }

    /// Returns the key of the table row that the result `row` stands for.
    fn get_key(&self, row: &Row) -> Option<Key> {
        let first_value = row.first()?.as_int()?;
        match self.query.shape {
            QueryShape::Count => None,
            QueryShape::TakeBlobs(numbering, _) => {
                let found = self.version.rows.iter().find(|(_, row)| {
                    first_value
                        == match numbering {
                            RowNumbering::RowId => row.system_values.row_id,
                            RowNumbering::Address => row.system_values.address,
                            RowNumbering::Position => row.system_values.offset,
                        }
                });
                found.map(|(&key, _)| key)
            }
            _ => Some(first_value),
        }
    }

    fn has_only_overlaps(&self) -> bool {
        let Expected::OneOf(lists) = self.expected else { return false };
        let overlaps = |rows: &Vec<Row>| {
            rows.len() == self.got.len() && self.got.iter().all(|row| rows.contains(row))
        };
        lists.iter().any(overlaps)
    }

    fn is_displaced_by_deleted_rows(&self) -> bool {
        let limit = match (&self.query.search, &self.query.shape) {
            (Some(Search::Nearest { k, .. }), _) => *k,
            (Some(_), QueryShape::Limit(limit)) => *limit,
            _ => return false,
        };
        self.get_index_build_time().is_some_and(|build_time| {
            self.got.len() + facts::count_removed_rows(self.version, build_time) >= limit
        })
    }

    fn list_unindexed_keys(&self) -> BTreeSet<Key> {
        let before = self.version.parent.as_deref().unwrap_or(self.version);
        let mut keys = BTreeSet::new();
        for column in self.query.list_selecting_columns() {
            for state in before.list_indexes_on(column) {
                let rows = before.rows.iter().filter(|(_, row)| {
                    !before.layout.is_fragment_covered(&state.index.name, row.get_fragment())
                });
                keys.extend(rows.map(|(&key, _)| key));
            }
        }
        keys
    }

    /// Returns when the oldest index on a queried column was built.
    fn get_index_build_time(&self) -> Option<usize> {
        let indexes = self
            .query
            .list_selecting_columns()
            .into_iter()
            .flat_map(|column| self.version.list_indexes_on(column));
        indexes.map(|state| state.built_at).min()
    }
}

/// Returns the multiset difference of `rows` and `subtrahend`.
fn subtract_rows<'a>(rows: &'a [Row], subtrahend: &[Row]) -> Vec<&'a Row> {
    let mut remaining_counts = subtrahend.iter().counts();
    let mut difference = Vec::new();
    for row in rows {
        match remaining_counts.get_mut(row) {
            Some(count) if *count > 0 => *count -= 1,
            _ => difference.push(row),
        }
    }
    difference
}

/// Returns the keys of the rows whose change in `version` satisfies `is_selected`.
fn list_keys(version: &Snapshot, is_selected: impl Fn(RowChange) -> bool) -> BTreeSet<Key> {
    version.rows.iter().filter(|(_, row)| is_selected(row.change)).map(|(&key, _)| key).collect()
}

fn list_updated_keys(version: &Snapshot) -> BTreeSet<Key> {
    list_keys(version, |change| matches!(change, RowChange::Updated | RowChange::Rewritten))
}

fn list_moved_keys(version: &Snapshot) -> BTreeSet<Key> {
    let get_address =
        |version: &Snapshot, key: &Key| version.rows.get(key).map(|row| row.system_values.address);
    let parent = version.parent.as_deref().unwrap_or(version);
    let keys = version.rows.keys().copied();
    keys.filter(|key| get_address(version, key) != get_address(parent, key)).collect()
}

/// Follows patched rows through the lineage, adding the rows that share a fragment with them.
fn list_keys_in_patched_fragments(version: &Snapshot) -> BTreeSet<Key> {
    let mut keys = BTreeSet::new();
    for ancestor in version.list_ancestors().collect_vec().into_iter().rev() {
        if ancestor
            .events
            .iter()
            .any(|event| matches!(event, Event::Overlay | Event::InPlaceRewrite))
        {
            keys.extend(list_updated_keys(ancestor));
        }
        let rows = keys.iter().filter_map(|key| ancestor.rows.get(key));
        let fragments: BTreeSet<_> = rows.map(|row| row.system_values.get_fragment()).collect();
        for (&key, row) in &ancestor.rows {
            if fragments.contains(&row.system_values.get_fragment()) {
                keys.insert(key);
            }
        }
    }
    keys
}
