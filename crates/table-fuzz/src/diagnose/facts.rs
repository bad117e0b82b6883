//! Derives the facts that preconditions test from a version of the model.

use std::collections::BTreeSet;

use itertools::Itertools;
use table::{
    index::{IndexKind, PredicateOp},
    precondition::{Fact, Facts, is_inexact},
    types::{Field, FileVersion},
};

use crate::{
    arguments::{Filter, FilterExt, Key, TableOptions},
    events::Event,
    model::{IndexState, LogicalTime, RowChange, Snapshot, TableRef, TableRow},
};

/// The names of the column types that have a fact, and that fact.
const COLUMN_FACTS: [(&str, Fact); 5] = [
    ("blob", Fact::BlobColumn),
    ("json", Fact::JsonColumn),
    ("point", Fact::PointColumn),
    ("struct", Fact::StructColumn),
    ("vector", Fact::VectorColumn),
];
/// The names of the column types that have child fields.
const NESTED_TYPES: [&str; 3] = ["labels", "point", "struct"];

/// Returns the facts about the table alone, and about the table with each of `indexes`.
pub fn list_states(version: &Snapshot, indexes: &[&IndexState]) -> BTreeSet<Facts> {
    let table_facts = list_table_facts(version);
    let with_index = |state: &&IndexState| &table_facts | &list_index_facts(version, state);
    indexes.iter().map(with_index).chain([table_facts.clone()]).collect()
}

/// Returns the facts that follow from a table's `options`, `fields` and `index_kinds`.
pub fn list_declared_facts<'a>(
    options: TableOptions,
    fields: impl IntoIterator<Item = &'a Field>,
    index_kinds: impl IntoIterator<Item = IndexKind>,
) -> Facts {
    let type_names = fields.into_iter().map(|field| field.data_type.to_string()).collect_vec();
    let has_type = |name: &str| type_names.iter().any(|actual| actual == name);
    let mut facts = select_facts(COLUMN_FACTS.map(|(name, fact)| (fact, has_type(name))));
    facts.extend(select_facts([
        (Fact::LegacyFormat, options.file_version == Some(FileVersion::Legacy)),
        (Fact::StableRowIds, options.stable_row_ids),
        (Fact::HasInexactIndex, index_kinds.into_iter().any(is_inexact)),
    ]));
    facts
}

/// Returns whether `fact` follows from [`list_declared_facts`] or [`Fact::from_index_kind`].
pub fn is_declared(fact: Fact) -> bool {
    use Fact::{HasInexactIndex, Index, LegacyFormat, ScalarIndex, StableRowIds, VectorIndex};
    COLUMN_FACTS.iter().any(|&(_, column_fact)| column_fact == fact)
        || matches!(
            fact,
            LegacyFormat | StableRowIds | HasInexactIndex | ScalarIndex | VectorIndex | Index(_)
        )
}

/// Returns the keys of the rows in which a filter on `column` reads a null.
pub fn list_null_keys(version: &Snapshot, column: &str) -> Vec<Key> {
    let predicate = version.resolve_filter(&Filter::on_column(column, PredicateOp::IsNull));
    predicate.map(|predicate| version.select_keys(&predicate)).unwrap_or_default()
}

/// Counts the deletions and updates of rows in the ancestors of `version` that are newer than `time`.
pub fn count_removed_rows(version: &Snapshot, time: LogicalTime) -> usize {
    let mut count = 0;
    for (newer, older) in version.list_ancestors().tuple_windows() {
        if newer.time > time {
            let is_kept = |row: &TableRow| row.change == RowChange::Unchanged;
            count +=
                older.rows.keys().filter(|key| !newer.rows.get(key).is_some_and(is_kept)).count();
        }
    }
    count
}

fn list_table_facts(version: &Snapshot) -> Facts {
    let fields = version.columns.iter().map(|column| &column.field);
    let kinds = version.indexes.iter().map(|state| state.index.kind);
    let mut facts = list_declared_facts(version.table, fields, kinds);
    facts.extend(select_facts([
        (Fact::Overlays, version.has_had(Event::Overlay)),
        (Fact::BranchOrClone, version.table_ref != TableRef::default()),
        (Fact::TaggedReuseIndex, version.has_had(Event::TaggedReuseIndex)),
    ]));
    facts
}

fn list_index_facts(version: &Snapshot, state: &IndexState) -> Facts {
    let index = &state.index;
    let is_indexed = |key: &Key| {
        version
            .layout
            .is_fragment_covered(&index.name, version.rows[key].system_values.get_fragment())
    };
    let null_keys = list_null_keys(version, &index.column);
    let indexed_count = version.rows.keys().filter(|key| is_indexed(key)).count();
    let indexed_null_count = null_keys.iter().filter(|key| is_indexed(key)).count();
    let is_nested = version
        .get_column(&index.column)
        .is_ok_and(|column| NESTED_TYPES.contains(&&*column.field.data_type.to_string()));
    let since_build =
        || version.list_ancestors().take_while(|ancestor| ancestor.time > state.built_at);
    let overlays_column = |ancestor: &Snapshot| {
        ancestor.events.contains(&Event::Overlay)
            && !ancestor.wrote_only_other_columns(&index.column)
    };
    let remaps_index = |ancestor: &Snapshot| {
        ancestor.events.contains(&Event::RemapIndex)
            && ancestor.written_columns.contains(&index.column)
    };
    let mut since_remap = since_build().take_while(|ancestor| !remaps_index(ancestor));
    let mut facts = Fact::from_index_kind(index.kind);
    facts.extend(select_facts([
        (Fact::MultipleSegments, version.layout.list_segments(&index.name).count() > 1),
        (Fact::MultiplePartitions, index.extra_partitions > 0),
        (Fact::NestedColumn, is_nested),
        (Fact::UnindexedRows, indexed_count < version.rows.len()),
        (Fact::NullsInIndexedRows, indexed_null_count > 0),
        (Fact::NullsInUnindexedRows, indexed_null_count < null_keys.len()),
        (Fact::NoIndexedValues, indexed_null_count == indexed_count),
        (Fact::DeletedIndexedRows, count_removed_rows(version, state.built_at) > 0),
        (Fact::PendingRemap, since_remap.any(|it| it.events.contains(&Event::DeferredCompaction))),
        (
            Fact::RewrittenInPlace,
            since_build().any(|it| it.events.contains(&Event::InPlaceRewrite)),
        ),
        (Fact::OverlaidColumn, since_build().any(overlays_column)),
    ]));
    facts
}

/// Returns the facts among `candidates` that are paired with `true`.
fn select_facts(candidates: impl IntoIterator<Item = (Fact, bool)>) -> Facts {
    candidates.into_iter().filter_map(|(fact, holds)| holds.then_some(fact)).collect()
}
