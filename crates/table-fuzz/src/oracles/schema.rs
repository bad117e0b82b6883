//! A table has the model's columns, and a scan returns them with their Arrow types and nullability.

use arrow_schema::Schema;
use itertools::Itertools;
use table::{
    backend::{Argument, Call, Handle, ResultShape},
    index::{Expected, Value},
};

use super::{OracleResult, Symptom, Violation};
use crate::{
    model::{Column, Snapshot},
    queries::{Read, metadata},
};

const MATCHES_FIELD: &str = "\
def matches_field(result, expected):
    actual = result.schema.field(expected.name)
    return actual.type == expected.type and actual.nullable == expected.nullable";

pub fn check_columns(observed: &Snapshot) -> OracleResult {
    let expected = observed.columns.iter().map(|column| &column.field.name).collect_vec();
    let actual = observed.layout.columns.iter().collect_vec();
    if actual == expected {
        return Ok(());
    }
    let to_rows = |names: Vec<&String>| {
        (0..)
            .zip(names)
            .map(|(position, name)| vec![Value::Int(position), name.as_str().into()])
            .collect()
    };
    let expected = Expected::exactly(to_rows(expected));
    Err(Violation::from_read(
        Symptom::WrongColumns,
        metadata::list_columns(),
        expected,
        to_rows(actual),
    ))
}

/// Checks the `schema` of a scan of every column of `observed`.
pub fn check_fields(observed: &Snapshot, schema: &Schema) -> OracleResult {
    for (Column { field, .. }, actual) in observed.columns.iter().zip(schema.fields()) {
        let expected = field.to_arrow();
        if actual.data_type().equals_datatype(expected.data_type())
            && actual.is_nullable() == expected.is_nullable()
        {
            continue;
        }
        let scan = Read::from_scan(Handle::Reader, observed.create_scan(vec![field.name.clone()]));
        let call = Call::function("matches_field", MATCHES_FIELD)
            .with_argument(scan.call)
            .with_argument(Argument::Field(field.clone()));
        let nullability = if actual.is_nullable() { "nullable" } else { "not null" };
        let description = format!("{}: {}, {nullability}", field.name, actual.data_type());
        return Err(Violation::from_read(
            Symptom::WrongField,
            Read { call, shape: ResultShape::Scalar },
            Expected::exactly(vec![vec![true.into()]]),
            vec![vec![description.into()]],
        ));
    }
    Ok(())
}
