//! Migrates the JSON of a saved case from format 1 to format 2.
//!
//! Format 1 names each column after its index, has one held handle, and checks every index after every
//! operation.

use std::{collections::BTreeSet, ops::Range};

use serde::Deserialize;
use serde_json::{Value as Json, json};

/// A new row's class is its key modulo this number, and the last class is null.
const CLASS_COUNT: u16 = 4;
const ALL_SEGMENTS: usize = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CaseV1 {
    ids: Range<i64>,
    per_fragment: usize,
    #[serde(default)]
    warm: bool,
    operations: Vec<OperationV1>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum ColumnV1 {
    Id,
    Btree,
    Bitmap,
    Zonemap,
    Bloom,
    Labels,
    Ngram,
    Fm,
    Text,
    Vector,
    Hnsw,
    Plain,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum FilterV1 {
    Ids(Range<i64>),
    Every { nth: i64, from: i64 },
    Class { column: ColumnV1, class: u16 },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CompactionV1 {
    target_rows: usize,
    deferred: bool,
    compact_remap: bool,
    binary_copy: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum OperationV1 {
    Append {
        ids: Range<i64>,
        per_fragment: usize,
    },
    Overwrite {
        ids: Range<i64>,
        per_fragment: usize,
    },
    Delete(FilterV1),
    Update {
        filter: FilterV1,
        column: ColumnV1,
        class: u16,
    },
    MergeInsert {
        ids: Range<i64>,
        only: Option<ColumnV1>,
        class: u16,
        insert: bool,
    },
    Hold,
    Restore,
    Reopen,
    CreateIndex {
        column: ColumnV1,
        small_pages: bool,
    },
    DropIndex(ColumnV1),
    OptimizeIndices {
        merge: bool,
    },
    RemapIndex(ColumnV1),
    CleanHistory,
    DrainHistory,
    Compact(CompactionV1),
    Plan(CompactionV1),
    PlanByHand {
        compaction: CompactionV1,
        positions: Vec<usize>,
    },
    ExecutePlan,
    CommitPlan {
        only_last: bool,
        #[serde(default)]
        reversed: bool,
    },
    Stale(Box<OperationV1>),
}

#[derive(Default)]
struct CaseConverter {
    /// The table has the columns that its operations name.
    columns: BTreeSet<ColumnV1>,
    indexed_columns: BTreeSet<ColumnV1>,
    /// The actor that made the table's only plan.
    plan_owner: u8,
}

pub fn migrate_to_format2(case: Json) -> serde_json::Result<Json> {
    let case = CaseV1::deserialize(case)?;
    let mut converter =
        CaseConverter { columns: [ColumnV1::Plain].into(), ..CaseConverter::default() };
    let mut steps = Vec::new();
    // The held handle never moved, so each use of it becomes an actor that opens where it was held.
    let (mut hold_index, mut last_actor) = (0, 0_u8);
    for operation in case.operations {
        let mut actor = 0;
        if matches!(operation, OperationV1::Stale(_) | OperationV1::Restore) {
            last_actor = last_actor.saturating_add(1);
            actor = last_actor;
            steps.insert(hold_index, json!({ "actor": actor, "do": { "open": {} } }));
        }
        match converter.convert_operation(operation, actor) {
            None => hold_index = steps.len(),
            Some(operation) => steps.extend([
                json!({ "actor": actor, "do": operation }),
                json!({ "do": { "check": { "warm": case.warm } } }),
            ]),
        }
    }
    // Format 2 rejects a step on an index that no step creates, which format 1 skipped.
    let is_created = |name: &Json| {
        converter.indexed_columns.iter().any(|column| *name == column.get_index_name())
    };
    steps.retain(|step| {
        ["drop_index", "remap_index"].iter().filter_map(|key| step["do"].get(key)).all(is_created)
    });
    let columns = converter.columns.iter().filter(|&&column| column != ColumnV1::Id).map(|column| {
        // Vectors were never null.
        json!({ "name": column.to_string(), "type": column.get_type(), "not_null": column.get_type() == "vector" })
    });
    Ok(
        json!({ "columns": Vec::from_iter(columns), "rows": convert_rows(case.ids, case.per_fragment), "steps": steps }),
    )
}

impl CaseConverter {
    fn declare_column(&mut self, column: ColumnV1) -> String {
        self.columns.insert(column);
        column.to_string()
    }

    /// Returns `None` for `hold`, which becomes no step of its own.
    fn convert_operation(&mut self, operation: OperationV1, actor: u8) -> Option<Json> {
        use OperationV1::*;
        if matches!(operation, Plan(_) | PlanByHand { .. }) {
            self.plan_owner = actor;
        }
        Some(match operation {
            Stale(inner) => return self.convert_operation(*inner, actor),
            Hold => return None,
            Append { ids, per_fragment } => {
                json!({ "append": { "rows": convert_rows(ids, per_fragment) } })
            }
            Overwrite { ids, per_fragment } => {
                json!({ "overwrite": convert_rows(ids, per_fragment) })
            }
            Delete(filter) => json!({ "delete": self.convert_filter(filter) }),
            Update { filter, column, class } => json!({ "update": {
                "filter": self.convert_filter(filter),
                "column": self.declare_column(column),
                "class": convert_class(class),
            } }),
            MergeInsert { ids, only, class, insert } => json!({ "merge_insert": {
                "ids": ids,
                "fill": { "same": convert_class(class) },
                "only": only.map(|column| self.declare_column(column)),
                "clauses": { "matched": "update", "insert": insert },
            } }),
            Restore => json!("restore"),
            Reopen => json!({ "open": { "new_session": true } }),
            CreateIndex { column, small_pages } => {
                self.indexed_columns.insert(column);
                json!({ "create_index": {
                    "name": column.get_index_name(),
                    "column": self.declare_column(column),
                    "kind": column.get_index_kind(),
                    "small_pages": small_pages,
                    "more_partitions": usize::from(column.get_type() == "vector"),
                } })
            }
            DropIndex(column) => json!({ "drop_index": column.get_index_name() }),
            OptimizeIndices { merge } => {
                json!({ "optimize_indices": { "merge": if merge { ALL_SEGMENTS } else { 0 } } })
            }
            RemapIndex(column) => json!({ "remap_index": column.get_index_name() }),
            CleanHistory => json!("clean_history"),
            DrainHistory => json!("drain_history"),
            Compact(options) => json!({ "compact": convert_compaction(options) }),
            Plan(options) => json!({ "plan": { "options": convert_compaction(options) } }),
            PlanByHand { compaction, positions } => {
                json!({ "plan": { "options": convert_compaction(compaction), "by_hand": positions } })
            }
            ExecutePlan => json!({ "execute_plan": { "of": self.plan_owner } }),
            CommitPlan { only_last, reversed } => {
                json!({ "commit_plan": { "of": self.plan_owner, "only_last": only_last, "reversed": reversed } })
            }
        })
    }

    fn convert_filter(&mut self, filter: FilterV1) -> Json {
        let (column, test) = match filter {
            FilterV1::Ids(ids) => {
                (ColumnV1::Id, json!({ "between": [ids.start, ids.end.saturating_sub(1)] }))
            }
            FilterV1::Every { nth, from } => {
                (ColumnV1::Id, json!({ "remainder": { "divisor": nth, "is": from } }))
            }
            FilterV1::Class { column, class } => (
                column,
                match (convert_class(class), column.get_type()) {
                    (None, _) => json!("is_null"),
                    (Some(class), "labels") => {
                        json!({ "has_any": [table::types::create_word(class)] })
                    }
                    (Some(class), "text") => {
                        json!({ "contains": table::types::create_word(class) })
                    }
                    (Some(class), _) => json!({ "compare": ["equal", class] }),
                },
            ),
        };
        json!({ "is": { "column": { "name": self.declare_column(column), "test": test } } })
    }
}

fn convert_class(class: u16) -> Option<u16> {
    Some(class).filter(|&class| class != CLASS_COUNT - 1)
}

fn convert_rows(ids: Range<i64>, per_fragment: usize) -> Json {
    json!({ "ids": ids, "per_fragment": per_fragment, "fill": { "cycle": CLASS_COUNT } })
}

fn convert_compaction(
    CompactionV1 { target_rows, deferred, compact_remap, binary_copy }: CompactionV1,
) -> Json {
    json!({
        "target_rows": target_rows,
        "any_deletion": true,
        "deferred": deferred,
        "compact_remap": compact_remap,
        "binary_copy": binary_copy,
    })
}

impl ColumnV1 {
    fn get_index_name(self) -> String {
        format!("{self}_index")
    }

    fn get_index_kind(self) -> &'static str {
        match self {
            Self::Id | Self::Btree | Self::Plain => "btree",
            Self::Bitmap => "bitmap",
            Self::Zonemap => "zone_map",
            Self::Bloom => "bloom_filter",
            Self::Labels => "label_list",
            Self::Ngram => "ngram",
            Self::Fm => "fm",
            Self::Text => "inverted",
            Self::Vector => "ivf_flat",
            Self::Hnsw => "ivf_hnsw_flat",
        }
    }

    fn get_type(self) -> &'static str {
        match self {
            Self::Labels => "labels",
            Self::Ngram | Self::Fm | Self::Text => "text",
            Self::Vector | Self::Hnsw => "vector",
            Self::Id | Self::Btree | Self::Bitmap | Self::Zonemap | Self::Bloom | Self::Plain => {
                "int64"
            }
        }
    }
}
