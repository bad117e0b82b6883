//! The table states in which a known bug occurs, and the calls that activate it.
//!
//! The fuzzer derives [`Fact`]s from its model and the audit from a user's table. Both evaluate
//! the same [`Precondition`]s, which are part of the records in `known-bugs/`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::index::{IndexFamily, IndexKind};

/// The facts about a table, and about at most one of its indexes.
pub type Facts = BTreeSet<Fact>;

/// A fact about a table version or one of its indexes. The serialized names are stable ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    /// The table's file version is `legacy`.
    LegacyFormat,
    /// The table has stable row ids.
    StableRowIds,
    /// A fragment has a data overlay.
    Overlays,
    /// The version belongs to a branch or a shallow clone.
    BranchOrClone,
    /// The table has a tagged fragment reuse index.
    TaggedReuseIndex,
    /// The table has a blob column.
    BlobColumn,
    /// The table has a JSON column.
    JsonColumn,
    /// The table has a point column.
    PointColumn,
    /// The table has a struct column.
    StructColumn,
    /// The table has a vector column.
    VectorColumn,
    /// The table has an index whose matches Lance rechecks: see [`is_inexact`].
    HasInexactIndex,

    /// The index serves filters.
    ScalarIndex,
    /// The index serves vector searches.
    VectorIndex,
    /// The index has more than one segment.
    MultipleSegments,
    /// The vector index has more than one partition.
    MultiplePartitions,
    /// The indexed column is a list, a struct, a field of a struct or a point.
    NestedColumn,
    /// A live row is in a fragment that the index does not cover.
    UnindexedRows,
    /// The indexed column is null in a live row that the index covers.
    NullsInIndexedRows,
    /// The indexed column is null in a live row that the index does not cover.
    NullsInUnindexedRows,
    /// The index covers no live row whose value is not null.
    NoIndexedValues,
    /// A row has been deleted or rewritten since it was indexed.
    DeletedIndexedRows,
    /// A deferred compaction has moved indexed rows, and the index has not been remapped.
    PendingRemap,
    /// A data file of an indexed fragment has been rewritten in place.
    RewrittenInPlace,
    /// The indexed column has been overlaid since the index was built.
    OverlaidColumn,
    /// The index has this kind.
    #[serde(untagged)]
    Index(IndexKind),
}

impl Fact {
    /// Returns the facts that follow from the `kind` of an index.
    pub fn from_index_kind(kind: IndexKind) -> Facts {
        let mut facts = Facts::from([Self::Index(kind)]);
        match kind.get_family() {
            IndexFamily::Vector => facts.extend([Self::VectorIndex]),
            IndexFamily::FullText => {}
            _ => facts.extend([Self::ScalarIndex]),
        }
        facts
    }
}

/// Returns whether an index of this `kind` returns candidate rows, which Lance filters again.
pub fn is_inexact(kind: IndexKind) -> bool {
    use IndexKind::{BloomFilter, Fm, Ngram, Rtree, ZoneMap};
    matches!(kind, ZoneMap | BloomFilter | Ngram | Rtree | Fm)
}

/// A condition on [`Facts`]. The default holds for every table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Precondition {
    /// Each of these must hold.
    pub all: Facts,
    /// One of these must hold, unless the set is empty.
    pub any: Facts,
}

impl Precondition {
    pub fn is_satisfied_by(&self, facts: &Facts) -> bool {
        self.all.is_subset(facts) && (self.any.is_empty() || !self.any.is_disjoint(facts))
    }
}

/// The call that activates a bug in a table that satisfies its precondition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    /// A query of this class, or a write that selects its rows by one.
    Query(QueryClass),
    /// A routine maintenance call.
    Maintenance(MaintenanceCall),
    /// A write, a schema change or the creation of an index.
    Write,
    /// A commit through a stale handle, or of work that was prepared on an older version.
    ConcurrentWrite,
    /// A compaction task that Lance's planner does not produce.
    ManualTask,
}

/// The queries that activate a bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum QueryClass {
    #[strum(to_string = "a filter")]
    Filter,
    #[strum(to_string = "a query that uses the index")]
    Indexed,
    #[strum(to_string = "a negated filter")]
    Negation,
    #[strum(to_string = "a filter with two `IN` lists on one column")]
    InLists,
    #[strum(to_string = "pagination by `limit` and `offset`")]
    Pages,
    #[strum(to_string = "a Boolean text search")]
    BooleanSearch,
    #[strum(to_string = "a prefiltered text search")]
    PrefilteredSearch,
    #[strum(to_string = "a search with a limit")]
    LimitedSearch,
    #[strum(to_string = "a query that uses row ids, addresses or versions")]
    SystemColumns,
    #[strum(to_string = "`take_blobs`")]
    TakeBlobs,
}

/// A routine maintenance call.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
pub enum MaintenanceCall {
    #[strum(to_string = "a default compaction")]
    Compaction,
    #[strum(to_string = "a deferred compaction")]
    DeferredCompaction,
    #[strum(to_string = "`optimize_indices`")]
    OptimizeIndices,
    #[strum(to_string = "`optimize_indices` without merging")]
    OptimizeWithoutMerging,
    #[strum(to_string = "`optimize_indices` with a row limit")]
    OptimizeWithRowLimit,
    #[strum(to_string = "a cleanup of the fragment reuse index")]
    ReuseIndexCleanup,
}

impl MaintenanceCall {
    /// Returns the facts about an index after this call, given the `facts` before it.
    pub fn predict_facts(self, facts: &Facts) -> Facts {
        let mut predicted = facts.clone();
        match self {
            Self::Compaction => {
                predicted.remove(&Fact::Overlays);
            }
            Self::DeferredCompaction => {
                predicted.remove(&Fact::Overlays);
                if !facts.contains(&Fact::StableRowIds) {
                    predicted.insert(Fact::PendingRemap);
                }
            }
            Self::OptimizeIndices | Self::OptimizeWithoutMerging | Self::OptimizeWithRowLimit => {
                if predicted.remove(&Fact::UnindexedRows) && self != Self::OptimizeIndices {
                    predicted.insert(Fact::MultipleSegments);
                }
                if predicted.remove(&Fact::NullsInUnindexedRows) {
                    predicted.insert(Fact::NullsInIndexedRows);
                }
            }
            Self::ReuseIndexCleanup => {}
        }
        predicted
    }
}

/// When a variant of a known bug occurs. It deserializes from the variant's `conditions`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Exposure {
    #[serde(default)]
    pub precondition: Precondition,
    pub activation: Activation,
}

impl Exposure {
    /// Returns whether a table with these `facts` is one `call` from the bug: `call` activates
    /// it, or establishes the precondition under which a query does.
    pub fn follows_from(&self, call: MaintenanceCall, facts: &Facts) -> bool {
        let holds_now = self.precondition.is_satisfied_by(facts);
        match self.activation {
            Activation::Maintenance(activating_call) => activating_call == call && holds_now,
            Activation::Query(_) => {
                !holds_now && self.precondition.is_satisfied_by(&call.predict_facts(facts))
            }
            Activation::Write | Activation::ConcurrentWrite | Activation::ManualTask => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn optimization_exposes_an_fm_index_to_nulls_in_unindexed_rows() {
        let exposure: Exposure = serde_json::from_value(json!({
            "precondition": { "all": ["fm", "nulls_in_indexed_rows"] },
            "activation": { "query": "negation" },
        }))
        .unwrap();
        let mut facts = Fact::from_index_kind(IndexKind::Fm);
        assert!(!exposure.follows_from(MaintenanceCall::OptimizeIndices, &facts));
        facts.extend([Fact::UnindexedRows, Fact::NullsInUnindexedRows]);
        assert!(exposure.follows_from(MaintenanceCall::OptimizeIndices, &facts));
        assert!(!exposure.follows_from(MaintenanceCall::Compaction, &facts));
    }
}
