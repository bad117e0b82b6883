//! Filters for queries and writes.

use itertools::Itertools;
use strum::VariantArray;
use table::{
    index::{Comparison, IndexFamily, PredicateOp},
    types::{ColumnType, Operands, SHARED_WORDS},
};

use super::{CaseGenerator, Probability::*, rows::CLASS_COUNT};
use crate::arguments::{Filter, FilterExt, KEY, Key, Selector, SystemColumn};

pub const MAX_FILTER_DEPTH: usize = 2;

#[derive(Clone, Copy)]
enum NodeKind {
    Condition,
    Not,
    And,
    Or,
    IsUnknown,
}

const NODE_WEIGHTS: [(NodeKind, usize); 5] = [
    (NodeKind::Condition, 5),
    (NodeKind::Not, 4),
    (NodeKind::And, 2),
    (NodeKind::Or, 2),
    (NodeKind::IsUnknown, 1),
];

const SYSTEM_COLUMN_WEIGHTS: [(SystemColumn, usize); 5] = [
    (SystemColumn::RowId, 3),
    (SystemColumn::Address, 3),
    (SystemColumn::Offset, 2),
    (SystemColumn::CreatedAt, 1),
    (SystemColumn::UpdatedAt, 1),
];

impl<Sequence> CaseGenerator<Sequence> {
    /// Generates a filter for a write, which usually selects some rows but not all.
    pub fn generate_write_filter(&mut self) -> Filter {
        let filter = if self.choices.draw_bool(FiveEighths) {
            Filter::from_keys(self.generate_keys())
        } else {
            let depth = self.choices.choose(&[0, MAX_FILTER_DEPTH]);
            self.generate_filter(depth)
        };
        let is_selective =
            (1..self.get_snapshot().rows.len()).contains(&self.count_selected_rows(&filter));
        // The generator's snapshots have no system values, so it cannot evaluate those filters.
        if is_selective || !filter.list_system_columns().is_empty() || self.choices.draw_bool(Low) {
            return filter;
        }
        let divisor = self.choices.draw_in(2..=5);
        let remainder = self.choices.draw_below(divisor) as i64;
        Filter::on_column(KEY, PredicateOp::Remainder { divisor: divisor as i64, remainder })
    }

    /// Generates a filter, and returns it or its negation, whichever selects more rows.
    pub(super) fn generate_broad_filter(&mut self) -> Filter {
        let filter = self.generate_filter(1);
        let negation = Filter::Not(filter.clone().into());
        if self.count_selected_rows(&negation) > self.count_selected_rows(&filter) {
            negation
        } else {
            filter
        }
    }

    pub fn generate_filter_without_system_columns(&mut self) -> Filter {
        self.generate_node(1, false)
    }

    pub(super) fn generate_filter(&mut self, max_depth: usize) -> Filter {
        self.generate_node(max_depth, true)
    }

    /// Generates a class that a row probably has or had in `column`.
    pub(super) fn generate_probable_class(&mut self, column: &str) -> u16 {
        let key = self.choices.draw_below(self.next_key as usize + 1) as Key;
        if column == KEY {
            return key as u16;
        }
        let initial = self.default_fill.get_class(key, column).unwrap_or(self.last_class);
        let arbitrary = self.choices.draw_below(CLASS_COUNT) as u16;
        self.choices.choose_weighted(&[(initial, 4), (self.last_class, 2), (arbitrary, 1)])
    }

    fn count_selected_rows(&self, filter: &Filter) -> usize {
        let snapshot = self.get_snapshot();
        snapshot
            .resolve_filter(filter)
            .map_or(0, |predicate| snapshot.select_keys(&predicate).len())
    }

    fn generate_node(&mut self, max_depth: usize, with_system_columns: bool) -> Filter {
        let kind = if max_depth == 0 {
            NodeKind::Condition
        } else {
            self.choices.choose_weighted(&NODE_WEIGHTS)
        };
        let mut generate_child =
            || Box::new(self.generate_node(max_depth - 1, with_system_columns));
        match kind {
            NodeKind::Not => Filter::Not(generate_child()),
            NodeKind::IsUnknown => Filter::IsUnknown(generate_child()),
            NodeKind::And => Filter::And(generate_child(), generate_child()),
            NodeKind::Or => Filter::Or(generate_child(), generate_child()),
            NodeKind::Condition if with_system_columns && self.choices.draw_bool(Low) => {
                let column = self.choices.choose_weighted(&SYSTEM_COLUMN_WEIGHTS);
                Filter::Condition(Selector::SystemColumn { column, ids: self.generate_keys() })
            }
            NodeKind::Condition => self.generate_condition(),
        }
    }

    fn generate_condition(&mut self) -> Filter {
        let is_filterable =
            |column_type: ColumnType| column_type.accepts_condition(&PredicateOp::IsNull);
        let chosen = self
            .choose_column(is_filterable)
            .ok()
            .filter(|_| self.choices.draw_bool(ThreeQuarters));
        let column = chosen.unwrap_or(KEY.to_owned());
        let [class, first_bound, second_bound] =
            std::array::from_fn(|_| self.generate_probable_class(&column));
        let operands = Operands {
            class,
            low_class: first_bound.min(second_bound),
            high_class: first_bound.max(second_bound),
            comparison: self.choices.choose(Comparison::VARIANTS),
            with_null: self.choices.draw_bool(Low),
            shared_word: self.choices.choose(&SHARED_WORDS),
        };
        let snapshot = self.get_snapshot();
        let column_type =
            snapshot.get_column(&column).map_or(ColumnType::INT64, |column| column.field.data_type);
        let mut ops = column_type.list_conditions(&operands);
        // Prefer a condition that an index on the column serves.
        let families = snapshot
            .list_indexes_on(&column)
            .map(|state| state.index.kind.get_family())
            .collect_vec();
        match self.choices.choose_any(families).filter(|_| self.choices.draw_bool(ThreeQuarters)) {
            Some(IndexFamily::Substring) => ops.retain(|op| matches!(op, PredicateOp::Contains(_))),
            Some(IndexFamily::Comparison) => {
                ops.retain(|op| !matches!(op, PredicateOp::Contains(_)))
            }
            _ => {}
        }
        ops.push(PredicateOp::IsNull);
        Filter::on_column(&column, self.choices.choose(&ops))
    }
}
