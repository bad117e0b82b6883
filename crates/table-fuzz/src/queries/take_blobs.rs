//! `take_blobs`.

use itertools::Itertools;
use table::{
    backend::{Call, ResultShape},
    index::{Expected, Value},
    scan::RowNumbering,
    types::ColumnType,
};

use super::{PlannedQuery, Read, selection::Selection};
use crate::{
    arguments::{Key, SystemColumn},
    model::{Applicable, SkipReason, skip_if},
};

const READ_BLOBS: &str = "\
def read_blobs(ds, column, parameter, numbers):
    blobs = [blob.read() for blob in ds.take_blobs(column, **{parameter: numbers})]
    return pa.table({\"number\": numbers, \"blob\": pa.array(blobs, pa.large_binary())})";

pub fn plan_take_blobs(
    selection: Selection,
    keys: &[Key],
    numbering: RowNumbering,
) -> Applicable<PlannedQuery> {
    let Selection { snapshot, handle, scan, .. } = selection;
    let mut fields = snapshot.columns.iter().map(|column| &column.field);
    let field = fields
        .find(|field| field.data_type == ColumnType::BLOB)
        .ok_or(SkipReason::ColumnMissing)?;
    let (parameter, system_column) = match numbering {
        RowNumbering::RowId => ("ids", SystemColumn::RowId),
        RowNumbering::Address => ("addresses", SystemColumn::Address),
        RowNumbering::Position => ("indices", SystemColumn::Offset),
    };
    let mut rows = Vec::new();
    for row in keys.iter().filter_map(|key| snapshot.rows.get(key)) {
        rows.push(vec![
            Value::Int(row.system_values.get(system_column)),
            snapshot.get_cell(row, &field.name),
        ]);
    }
    skip_if(rows.is_empty(), SkipReason::RowsMissing)?;
    let call = Call::function("read_blobs", READ_BLOBS)
        .with_argument(handle)
        .with_argument(&field.name)
        .with_argument(parameter)
        .with_argument(rows.iter().map(|row| row[0].clone()).collect_vec());
    let shape = ResultShape::Table(vec!["number".to_owned(), "blob".to_owned()]);
    Ok(PlannedQuery { read: Read { call, shape }, expected: Expected::exactly(rows), scan })
}
