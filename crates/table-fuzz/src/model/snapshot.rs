//! One version of a table.

use std::{collections::BTreeMap, rc::Rc};

use engine::address::Address;
use itertools::Itertools;
use table::{
    Scan,
    index::{Condition, Predicate, PredicateOp, Row, Value},
    types::{ColumnType, Field},
};

use super::{Applicable, Layout, SkipReason};
use crate::{
    arguments::{Filter, IndexDefinition, KEY, Key, Selector, SystemColumn, TableOptions},
    events::Event,
};

/// Orders the snapshots of a case across all branches.
pub type LogicalTime = usize;

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub table: TableOptions,
    /// The key column is the first.
    pub columns: Vec<Column>,
    pub rows: BTreeMap<Key, TableRow>,
    pub indexes: Vec<IndexState>,
    /// Under a tagged fragment reuse index, Lance keeps an index without coverage but does not list it.
    pub unlisted_indexes: Vec<IndexState>,
    pub layout: Layout,
    pub table_ref: TableRef,
    /// Lance's version number.
    pub version: u64,
    pub time: LogicalTime,
    /// The snapshot from which it takes its data.
    pub parent: Option<Rc<Snapshot>>,
    /// The name of the operation that created it.
    pub operation: Option<&'static str>,
    /// The events of the step that created it.
    pub events: Vec<Event>,
    /// The columns that this step changed or indexed. It is empty for a step on whole rows.
    pub written_columns: Vec<String>,
}

/// A table of a case, and one of its branches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TableRef {
    /// Table 0 is the one that the case creates. The others are its clones.
    pub table: usize,
    pub branch: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// The name by which steps refer to it, which a rename does not change.
    pub declared_name: String,
    /// Distinguishes it from a dropped column of the same name.
    pub added_at: LogicalTime,
    pub field: Field,
}

#[derive(Clone, Debug)]
pub struct TableRow {
    pub cells: Vec<Value>,
    pub system_values: SystemValues,
    /// What the step that created the snapshot did to this row.
    pub change: RowChange,
}

/// A row's values in the system columns. Only a table with stable row ids has the two versions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SystemValues {
    pub address: i64,
    pub row_id: i64,
    pub offset: i64,
    pub created_at: i64,
    pub updated_at: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowChange {
    Unchanged,
    /// The values are the same, but the transaction names no rows, so Lance may count it as updated.
    Rewritten,
    Updated,
    Inserted,
}

#[derive(Clone, Debug, PartialEq)]
pub struct IndexState {
    pub index: IndexDefinition,
    /// The time of the snapshot that it was built from.
    pub built_at: LogicalTime,
}

impl SystemValues {
    pub fn get_fragment(&self) -> u32 {
        Address(self.address as u64).fragment().0
    }

    pub fn get_offset_in_fragment(&self) -> u32 {
        Address(self.address as u64).offset()
    }

    pub fn get(&self, column: SystemColumn) -> i64 {
        match column {
            SystemColumn::Address => self.address,
            SystemColumn::RowId => self.row_id,
            SystemColumn::Offset => self.offset,
            SystemColumn::CreatedAt => self.created_at,
            SystemColumn::UpdatedAt => self.updated_at,
        }
    }
}

impl TableRow {
    pub fn get_fragment(&self) -> u32 {
        self.system_values.get_fragment()
    }
}

impl Snapshot {
    /// Creates a table without rows, with the key column and `fields`.
    pub fn create_empty(table: TableOptions, fields: &[Field]) -> Self {
        let key = Field { name: KEY.to_owned(), data_type: ColumnType::INT64, not_null: false };
        let to_column = |field: &Field| Column {
            declared_name: field.name.clone(),
            added_at: 0,
            field: field.clone(),
        };
        let columns = [&key].into_iter().chain(fields).map(to_column).collect();
        Self { table, columns, ..Self::default() }
    }

    pub fn get_column(&self, declared_name: &str) -> Applicable<&Column> {
        let mut columns = self.columns.iter();
        columns
            .find(|column| column.declared_name == declared_name)
            .ok_or(SkipReason::ColumnMissing)
    }

    pub fn get_columns(&self, declared_names: &[String]) -> Applicable<Vec<&Column>> {
        declared_names.iter().map(|name| self.get_column(name)).collect()
    }

    /// Finds the position in this snapshot of a `column` from any snapshot.
    pub fn find_position(&self, column: &Column) -> Option<usize> {
        self.columns.iter().position(|own| {
            own.declared_name == column.declared_name && own.added_at == column.added_at
        })
    }

    /// Whether its step wrote specific columns, of which `declared_name` is none.
    pub fn wrote_only_other_columns(&self, declared_name: &str) -> bool {
        !self.written_columns.is_empty()
            && !self.written_columns.iter().any(|name| name == declared_name)
    }

    /// Lists the values of a column in key order. A missing column has none.
    pub fn list_values(&self, declared_name: &str) -> impl Iterator<Item = &Value> {
        let position = self.columns.iter().position(|column| column.declared_name == declared_name);
        self.rows.values().filter_map(move |row| Some(&row.cells[position?]))
    }

    pub fn has_null_in(&self, declared_name: &str) -> bool {
        self.list_values(declared_name).contains(&Value::Null)
    }

    pub fn get_index(&self, name: &str) -> Applicable<&IndexState> {
        self.indexes.iter().find(|state| state.index.name == name).ok_or(SkipReason::IndexMissing)
    }

    pub fn list_indexes_on(&self, declared_name: &str) -> impl Iterator<Item = &IndexState> {
        self.indexes.iter().filter(move |state| state.index.column == declared_name)
    }

    pub fn is_indexed(&self, declared_name: &str) -> bool {
        self.list_indexes_on(declared_name).next().is_some()
    }

    pub fn is_fully_covered_by(&self, index: &str) -> bool {
        self.rows.values().all(|row| self.layout.is_fragment_covered(index, row.get_fragment()))
    }

    /// Returns the current name of a declared column or a system column.
    pub fn get_lance_name(&self, declared_name: &str) -> Applicable<String> {
        match SystemColumn::from_name(declared_name) {
            Some(column) if column.is_row_version() && !self.table.stable_row_ids => {
                Err(SkipReason::ColumnMissing)
            }
            Some(_) => Ok(declared_name.to_owned()),
            None => Ok(self.get_column(declared_name)?.field.name.clone()),
        }
    }

    pub fn get_cell(&self, row: &TableRow, lance_name: &str) -> Value {
        match self.columns.iter().position(|column| column.field.name == lance_name) {
            Some(position) => row.cells[position].clone(),
            None => SystemColumn::from_name(lance_name)
                .map_or(Value::Null, |column| row.system_values.get(column).into()),
        }
    }

    pub fn project_row(&self, row: &TableRow, lance_names: &[String]) -> Row {
        lance_names.iter().map(|name| self.get_cell(row, name)).collect()
    }

    pub fn project_rows(&self, lance_names: &[String]) -> Vec<Row> {
        self.rows.values().map(|row| self.project_row(row, lance_names)).collect()
    }

    /// Creates a scan of the columns `lance_names` that returns the bytes of blobs.
    pub fn create_scan(&self, lance_names: Vec<String>) -> Scan {
        let with_blobs = self.columns.iter().any(|Column { field, .. }| {
            field.data_type == ColumnType::BLOB && lance_names.contains(&field.name)
        });
        Scan { columns: lance_names, with_blobs, ..Scan::default() }
    }

    /// Translates `filter` to this snapshot's column names and row numbers.
    pub fn resolve_filter(&self, filter: &Filter) -> Applicable<Predicate> {
        filter.try_map(&|leaf| match leaf {
            Selector::Column { name, op } => {
                let Field { name, data_type, .. } = &self.get_column(name)?.field;
                Ok(Condition {
                    column: name.clone(),
                    path: data_type.get_column_path(),
                    op: op.clone(),
                })
            }
            Selector::SystemColumn { column, ids } => {
                let find_last_row =
                    |key| self.list_ancestors().find_map(|older| older.rows.get(&key));
                let rows = ids.clone().filter_map(find_last_row);
                let values =
                    rows.map(|row| row.system_values.get(*column).into()).unique().collect_vec();
                super::skip_if(values.is_empty(), SkipReason::RowsMissing)?;
                let name = self.get_lance_name(column.get_name())?;
                Ok(Condition::on_column(name, PredicateOp::In(values)))
            }
        })
    }

    pub fn is_selected(&self, predicate: &Predicate, row: &TableRow) -> bool {
        predicate.selects(&|name| self.get_cell(row, name))
    }

    pub fn select_keys(&self, predicate: &Predicate) -> Vec<Key> {
        let selected = self.rows.iter().filter(|(_, row)| self.is_selected(predicate, row));
        selected.map(|(&key, _)| key).collect()
    }

    pub fn count_changes(&self, change: RowChange) -> usize {
        self.rows.values().filter(|row| row.change == change).count()
    }

    pub fn count_keys_not_in(&self, other: &Self) -> usize {
        self.rows.keys().filter(|key| !other.rows.contains_key(key)).count()
    }
}
