//! The filter structures that known bugs depend on.

use itertools::Itertools;
use serde::Deserialize;
use table::index::{Comparison, Predicate, PredicateOp};

use crate::arguments::{Filter, Selector};

/// A structure within a filter. The serialized names are stable ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum FilterPattern {
    /// A substring test under `NOT` or `IS NULL`.
    NegatedSubstring,
    /// Several `IN` lists on one column. An equality counts as a list, since DataFusion merges both.
    MultipleInLists,
}

impl FilterPattern {
    /// Returns the columns on which `filter` has this structure.
    pub fn find_columns(self, filter: &Filter) -> Vec<&str> {
        match self {
            Self::NegatedSubstring => {
                let is_substring = |op: &PredicateOp| {
                    matches!(op, PredicateOp::Contains(_) | PredicateOp::StartsWith(_))
                };
                let negations = filter
                    .list_nodes()
                    .into_iter()
                    .filter(|node| matches!(node, Predicate::Not(_) | Predicate::IsUnknown(_)));
                negations
                    .flat_map(|node| list_tested_columns(node, is_substring))
                    .unique()
                    .collect()
            }
            Self::MultipleInLists => {
                let is_list = |op: &PredicateOp| {
                    matches!(
                        op,
                        PredicateOp::In(_)
                            | PredicateOp::Compare(Comparison::Eq | Comparison::NotEq, _)
                    )
                };
                list_tested_columns(filter, is_list).into_iter().duplicates().collect()
            }
        }
    }
}

/// Returns the column of each leaf of `filter` whose operator satisfies `is_selected`.
fn list_tested_columns(filter: &Filter, is_selected: impl Fn(&PredicateOp) -> bool) -> Vec<&str> {
    let columns = filter.list_leaves().filter_map(|leaf| match leaf {
        Selector::Column { name, op: test } if is_selected(test) => Some(name.as_str()),
        _ => None,
    });
    columns.collect()
}
