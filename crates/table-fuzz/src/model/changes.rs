//! The changes to a snapshot from which operations build their predictions.

use itertools::Itertools;
use table::{
    index::{IndexFamily, Predicate, Value},
    types::{Batch, CellContext},
};

use super::{
    Applicable, Column, IndexState, LogicalTime, RowChange, SkipReason, Snapshot, SystemValues,
    TableRow, skip_if,
};
use crate::arguments::{FillPattern, IndexDefinition, KEY, Key};

/// The snapshots that bear on the result of an operation.
#[derive(Clone, Copy)]
pub struct View<'a> {
    /// The snapshot of its handle, which defines names and types.
    pub handle: &'a Snapshot,
    /// The snapshot on top of which it is committed.
    pub latest: &'a Snapshot,
    /// The snapshot in which it selects rows: that of its handle, or the latest after a retry.
    pub selection: &'a Snapshot,
    pub time: LogicalTime,
}

impl<'a> View<'a> {
    /// Returns the view of an operation that no other commit overtakes.
    pub fn without_concurrency(snapshot: &'a Snapshot, time: LogicalTime) -> Self {
        Self { handle: snapshot, latest: snapshot, selection: snapshot, time }
    }
}

impl Snapshot {
    /// Returns a copy in which every row counts as unchanged.
    pub fn create_successor(&self) -> Self {
        let mut successor = self.clone();
        for row in successor.rows.values_mut() {
            row.change = RowChange::Unchanged;
        }
        successor
    }

    pub fn create_cell(&self, column: &Column, key: Key, fill: FillPattern) -> Value {
        if column.field.name == KEY {
            return key.into();
        }
        let context = CellContext { key, file_version: self.table.file_version };
        column.field.create_value(fill.get_class(key, &column.declared_name), context)
    }

    /// Creates new rows for `keys`.
    pub fn create_batch(
        &self,
        columns: &[&Column],
        keys: impl Iterator<Item = Key>,
        fill: FillPattern,
    ) -> Batch {
        let create_row =
            |key| columns.iter().map(|column| self.create_cell(column, key, fill)).collect();
        Batch { fields: list_fields(columns), rows: keys.map(create_row).collect() }
    }

    /// Copies the existing rows with these `keys`.
    pub fn copy_batch(&self, columns: &[&Column], keys: impl Iterator<Item = Key>) -> Batch {
        let names = columns.iter().map(|column| column.field.name.clone()).collect_vec();
        let rows = keys.map(|key| self.project_row(&self.rows[&key], &names)).collect();
        Batch { fields: list_fields(columns), rows }
    }

    /// Adds a row that has values in the `written` columns of `handle`, and nulls in the others.
    pub fn insert_row(
        &mut self,
        key: Key,
        written: &[&Column],
        fill: FillPattern,
        handle: &Self,
    ) -> Applicable {
        skip_if(self.rows.contains_key(&key), SkipReason::DuplicateKey)?;
        let is_omitted_required = |column| !written.contains(&column) && column.field.not_null;
        skip_if(handle.columns.iter().any(is_omitted_required), SkipReason::NullNotStorable)?;
        let mut cells = Vec::new();
        for (position, column) in self.columns.iter().enumerate() {
            cells.push(
                match written.iter().find(|source| self.find_position(source) == Some(position)) {
                    Some(source) => handle.create_cell(source, key, fill),
                    None if column.field.supports_null(self.table.file_version) => Value::Null,
                    None => return Err(SkipReason::NullNotStorable),
                },
            );
        }
        let row =
            TableRow { cells, system_values: SystemValues::default(), change: RowChange::Inserted };
        self.rows.insert(key, row);
        Ok(())
    }

    /// Updates the `columns` of `handle` in a row. A row or column that is gone is ignored.
    pub fn update_row(&mut self, key: Key, columns: &[&Column], fill: FillPattern, handle: &Self) {
        let positions = columns.iter().map(|column| self.find_position(column)).collect_vec();
        let Some(row) = self.rows.get_mut(&key) else { return };
        row.change = RowChange::Updated;
        for (column, position) in columns.iter().zip(positions) {
            if let Some(position) = position {
                row.cells[position] = handle.create_cell(column, key, fill);
            }
        }
    }

    /// Adds or replaces `index`, as built from the snapshot `source`.
    pub fn add_index(&mut self, index: &IndexDefinition, source: &Self) -> Applicable {
        let (column, family) = (source.get_column(&index.column)?, index.kind.get_family());
        let is_incompatible = |IndexState { index: other, .. }: &IndexState| {
            let is_equivalent = other.column == index.column && other.kind.get_family() == family;
            // A search names only its column, so it could use either of two indexes there.
            let is_searched = matches!(family, IndexFamily::FullText | IndexFamily::Vector);
            if other.name == index.name { !is_equivalent } else { is_equivalent && is_searched }
        };
        skip_if(
            self.indexes.iter().chain(&source.indexes).any(is_incompatible)
                || !column.field.data_type.supports_index(index.kind),
            SkipReason::IndexNotApplicable,
        )?;
        let has_values = source.list_values(&index.column).any(|value| *value != Value::Null);
        skip_if(family == IndexFamily::Vector && !has_values, SkipReason::RowsMissing)?;
        // An index cannot outlive a concurrent drop of its column.
        if self.find_position(column).is_some() {
            self.remove_indexes(|other| other.name == index.name);
            self.indexes.push(IndexState { index: index.clone(), built_at: source.time });
        }
        Ok(())
    }

    pub fn remove_indexes(&mut self, is_removed: impl Fn(&IndexDefinition) -> bool) {
        self.indexes.retain(|state| !is_removed(&state.index));
        self.unlisted_indexes.retain(|state| !is_removed(&state.index));
    }

    /// Whether a commit between this snapshot and `latest` has changed the row `key` so that
    /// `predicate` no longer selects it. Names and system columns keep their meaning from here.
    pub fn is_deselected_in(&self, latest: &Self, key: Key, predicate: &Predicate) -> bool {
        let Some(latest_row) = latest.rows.get(&key) else { return false };
        let mut row = self.rows[&key].clone();
        for (cell, column) in row.cells.iter_mut().zip(&self.columns) {
            if let Some(position) = latest.find_position(column) {
                cell.clone_from(&latest_row.cells[position]);
            }
        }
        !self.is_selected(predicate, &row)
    }
}

fn list_fields(columns: &[&Column]) -> Vec<table::types::Field> {
    columns.iter().map(|column| column.field.clone()).collect()
}
