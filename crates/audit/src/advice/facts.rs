//! Derives from a table the facts on which the preconditions of known bugs are evaluated.

use table::{
    backend::inspect::Overview,
    index::IndexKind,
    precondition::{Fact, Facts, is_inexact},
};

use crate::{
    checks::IndexProfile,
    metadata::index::{AuditedIndex, find_reuse_index},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Lookback {
    CurrentState,
    /// Adds the facts that may have held before the latest maintenance calls.
    PossiblePast,
}

fn select_facts(candidates: impl IntoIterator<Item = (Fact, bool)>) -> Facts {
    candidates.into_iter().filter_map(|(fact, holds)| holds.then_some(fact)).collect()
}

pub fn collect_table_facts(table: &Overview, indexes: &[AuditedIndex]) -> Facts {
    let manifest = &table.manifest;
    let has_type = |name: &str| manifest.fields.iter().any(|field| field.logical_type == name);
    let mut kinds = indexes.iter().filter_map(|index| index.kind);
    let is_clone = manifest.bases.iter().any(|base| base.is_table);
    select_facts([
        (Fact::LegacyFormat, manifest.is_legacy_format()),
        (Fact::StableRowIds, manifest.has_stable_row_ids()),
        (Fact::Overlays, table.fragments.iter().any(|fragment| fragment.has_overlays)),
        (Fact::BranchOrClone, manifest.branch.is_some() || is_clone),
        (Fact::TaggedReuseIndex, manifest.has_tagged_reuse_index()),
        (Fact::BlobColumn, manifest.fields.iter().any(|field| field.is_blob())),
        (Fact::JsonColumn, has_type("json")),
        // Known bugs with points need an RTree index, so other point columns do not matter.
        (Fact::PointColumn, kinds.clone().any(|kind| kind == IndexKind::Rtree)),
        (Fact::StructColumn, has_type("struct")),
        (Fact::VectorColumn, manifest.fields.iter().any(|field| field.is_vector())),
        (Fact::HasInexactIndex, kinds.any(is_inexact)),
    ])
}

pub fn collect_index_facts(
    table: &Overview,
    index: &AuditedIndex,
    profile: &IndexProfile,
    lookback: Lookback,
) -> Facts {
    let (covered, uncovered): (Vec<_>, Vec<_>) =
        table.fragments.iter().partition(|it| index.covered_fragments.contains(it.id));
    let mut claimed_ids = index.segments.iter().flat_map(|segment| &segment.info.fragments);
    let has_removed_fragment = claimed_ids.any(|&id| !index.covered_fragments.contains(id));
    let reuse_version = find_reuse_index(table).and_then(|it| Some(it.segments.first()?.version));
    let is_behind = |version| index.segments.iter().any(|segment| segment.info.version <= version);
    let nulls = profile.nulls;
    // A rewrite in place removes the fragment from the index, and usually adds a data file.
    let is_rewritten = profile.has_lost_coverage || uncovered.iter().any(|it| it.data_files > 1);
    let nested_types = ["list", "large_list", "struct"];
    let is_nested = index.field_path.len() > 1
        || nested_types.iter().any(|name| index.get_logical_type().starts_with(name));

    let mut facts = select_facts([
        (Fact::MultipleSegments, index.segments.len() > 1),
        (Fact::MultiplePartitions, index.count_partitions().is_some_and(|count| count > 1)),
        (Fact::NestedColumn, is_nested),
        (Fact::UnindexedRows, uncovered.iter().any(|fragment| fragment.live_rows > 0)),
        (Fact::NullsInIndexedRows, nulls.has_indexed_nulls),
        (Fact::NullsInUnindexedRows, nulls.has_unindexed_nulls),
        (Fact::NoIndexedValues, !nulls.has_indexed_values),
        (
            Fact::DeletedIndexedRows,
            has_removed_fragment || covered.iter().any(|it| it.has_deletions),
        ),
        (Fact::PendingRemap, reuse_version.is_some_and(is_behind)),
        (Fact::RewrittenInPlace, is_rewritten),
        (Fact::OverlaidColumn, covered.iter().any(|fragment| fragment.has_overlays)),
    ]);
    facts.extend(index.kind.into_iter().flat_map(Fact::from_index_kind));
    if lookback == Lookback::PossiblePast {
        facts.extend(select_facts([
            (Fact::UnindexedRows, true),
            (Fact::DeletedIndexedRows, true),
            (Fact::PendingRemap, reuse_version.is_some()),
            (Fact::RewrittenInPlace, covered.iter().any(|fragment| fragment.data_files > 1)),
        ]));
    }
    facts
}
