//! Chooses among the existing columns and indexes.

use itertools::Itertools;
use table::types::ColumnType;

use super::{CaseGenerator, Probability::*};
use crate::{
    arguments::IndexDefinition,
    model::{Applicable, SkipReason},
};

impl<Sequence> CaseGenerator<Sequence> {
    /// Chooses a column other than the key whose type `is_eligible`, and prefers an indexed one.
    pub fn choose_column(
        &mut self,
        is_eligible: impl Fn(ColumnType) -> bool,
    ) -> Applicable<String> {
        let eligible = self.list_columns(is_eligible);
        let indexed =
            eligible.iter().filter(|name| self.get_snapshot().is_indexed(name)).collect_vec();
        let indexed =
            self.choices.choose_any(indexed).filter(|_| self.choices.draw_bool(ThreeQuarters));
        let last = eligible.iter().find(|name| Some(*name) == self.last_column.as_ref());
        let chosen = last
            .filter(|_| self.choices.draw_bool(Quarter))
            .or(indexed)
            .or_else(|| self.choices.choose_any(&eligible))
            .ok_or(SkipReason::ColumnMissing)?;
        Ok(self.last_column.insert(chosen.clone()).clone())
    }

    /// Returns `first`, usually with every other eligible indexed column, so that one step tests all
    /// their indexes.
    pub fn extend_columns(
        &mut self,
        first: String,
        is_eligible: impl Fn(ColumnType) -> bool,
    ) -> Vec<String> {
        let mut columns = Vec::new();
        if self.choices.draw_bool(ThreeQuarters) {
            columns = self.list_columns(is_eligible);
            columns.retain(|name| *name != first && self.get_snapshot().is_indexed(name));
        }
        columns.insert(0, first);
        columns
    }

    /// Returns the last column if a step added it, since it then has its own data files.
    pub fn get_added_column(&self) -> Option<String> {
        let last = self.get_snapshot().columns.last().filter(|column| column.added_at > 0);
        last.map(|column| column.declared_name.clone())
    }

    /// Chooses one of the case's index definitions, and prefers one that the table lacks.
    pub fn choose_index_definition(&mut self) -> Applicable<IndexDefinition> {
        let is_missing =
            |index: &&IndexDefinition| self.get_snapshot().get_index(&index.name).is_err();
        let missing = self.indexes.iter().filter(is_missing).cloned().collect_vec();
        self.choices
            .choose_any(missing)
            .filter(|_| self.choices.draw_bool(ThreeQuarters))
            .or_else(|| self.choices.choose_any(self.indexes.clone()))
            .ok_or(SkipReason::IndexMissing)
    }

    pub fn choose_index_name(&mut self) -> Applicable<String> {
        let names =
            self.get_snapshot().indexes.iter().map(|state| state.index.name.clone()).collect_vec();
        self.choices.choose_any(names).ok_or(SkipReason::IndexMissing)
    }

    fn list_columns(&self, is_eligible: impl Fn(ColumnType) -> bool) -> Vec<String> {
        let columns = self.get_snapshot().columns.iter().skip(1);
        columns
            .filter(|column| is_eligible(column.field.data_type))
            .map(|column| column.declared_name.clone())
            .collect()
    }
}
