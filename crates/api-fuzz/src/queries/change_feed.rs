//! Reads the changes between two versions, which must agree with the stable row ids of both.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};

use crate::{
    data::RowSet,
    model::{ObservedState, prelude::*},
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChangeFeedRead {
    pub method: ChangeKind,
    /// How many commits before the latest the range begins.
    pub age: usize,
    /// Whether it passes both ends of the range.
    pub names_range: bool,
}

choice_enum! {
    pub enum ChangeKind {
        InsertedRows,
        UpdatedRows,
        DeletedRowIds,
    }
}

impl CallDefinition for ChangeFeedRead {
    const WEIGHT: u32 = 2;

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        Some(Self {
            method: generator.choose_variant(),
            age: generator.draw_in(1..=3),
            names_range: generator.draw_percent(50),
        })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (begin, end) = (&**context.get_table().get_earlier(self.age), context.state);
        if !begin.has_stable_row_ids || !end.has_stable_row_ids || begin.version >= end.version {
            return None;
        }
        let list_missing = |from: &ObservedState, other: &ObservedState| {
            from.row_ids
                .iter()
                .filter(|id| !other.row_ids.contains(id))
                .cloned()
                .collect::<Vec<_>>()
        };
        let (method, row_ids, relation) = match self.method {
            ChangeKind::InsertedRows => {
                ("get_inserted_rows", list_missing(end, begin), RowRelation::SameRows)
            }
            ChangeKind::DeletedRowIds => {
                ("get_deleted_row_ids", list_missing(begin, end), RowRelation::SameRows)
            }
            ChangeKind::UpdatedRows if begin.contents.schema != end.contents.schema => return None,
            // A write that stores the same value may count as an update too.
            ChangeKind::UpdatedRows => {
                let old_rows = || begin.row_ids.iter().zip(&begin.contents.rows);
                let rows = end.row_ids.iter().zip(&end.contents.rows);
                let changed = rows.filter(|(id, row)| {
                    old_rows().any(|(old_id, old_row)| old_id == *id && old_row != *row)
                });
                (
                    "get_updated_rows",
                    changed.map(|(id, _)| id.clone()).collect(),
                    RowRelation::Superset,
                )
            }
        };
        let range = if self.names_range {
            format!("begin_version={}, end_version={}", begin.version, end.version)
        } else {
            format!("compared_against={}", begin.version)
        };
        Some(StepPlan::Derived {
            expression: format!(
                "{}.delta({range}).{method}().read_all().select([\"_rowid\"])",
                context.handle
            ),
            expected: RowSet {
                schema: Arc::new(Schema::new(vec![Field::new("_rowid", DataType::UInt64, true)])),
                rows: row_ids.into_iter().map(|id| vec![id]).collect(),
            },
            relation,
        })
    }
}
