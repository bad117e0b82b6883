//! Compares rows, schemas and whole states.

use arrow_schema::{DataType, Field, FieldRef, Fields};
use table::{
    index::Row,
    multiset::{Mismatch, list_mismatches},
};

use super::{session::render_scan, symptom::FailedCheck};
use crate::{
    data::{
        Family, FieldPath, NullPolicy, RowSet, find_field, python::render_schema, retain_fields,
    },
    model::{ObservedState, RowChange, RowRelation, WriteFrame},
};

pub fn has_relation(actual: &[Row], relation: RowRelation, expected: &[Row]) -> bool {
    let list_kinds = || {
        list_mismatches(expected.iter().collect(), actual.iter().collect())
            .into_iter()
            .map(|(kind, _)| kind)
    };
    match relation {
        RowRelation::SameOrder => actual == expected,
        RowRelation::SameRows => list_kinds().next().is_none(),
        RowRelation::Subset => list_kinds().all(|kind| kind == Mismatch::Missing),
        RowRelation::Superset => list_kinds().all(|kind| kind != Mismatch::Missing),
    }
}

pub fn compare_rows(
    expression: &str,
    actual: RowSet,
    relation: RowRelation,
    expected: RowSet,
) -> Option<FailedCheck> {
    (!has_relation(&actual.rows, relation, &expected.rows)).then(|| FailedCheck::Rows {
        expression: expression.to_owned(),
        expected: vec![expected],
        relation,
        actual,
    })
}

/// Returns `fields` with only their names, types and nullability. Both layouts of a blob become
/// bytes, because a write in file version 2.2 upgrades the older one.
pub fn strip_metadata(fields: &[FieldRef]) -> Fields {
    retain_fields(fields, &|_, field: Field| {
        let is_blob = Family::of(&field) == Family::Blob;
        let data_type = if is_blob { DataType::LargeBinary } else { field.data_type().clone() };
        Some(Field::new(field.name(), data_type, field.is_nullable()))
    })
}

/// Returns the first difference of `actual`, which the handle `expression` has read, from `expected`.
pub fn compare_states(
    expression: &str,
    actual: &ObservedState,
    expected: &ObservedState,
) -> Option<FailedCheck> {
    if strip_metadata(actual.get_fields()) != strip_metadata(expected.get_fields()) {
        return Some(FailedCheck::Equal {
            expression: format!("{expression}.schema"),
            // Reading it back turns metadata into extension types, as in a table's schema.
            expected: format!(
                "pa.ipc.read_schema({}.serialize())",
                render_schema(&expected.contents.schema)
            ),
            actual: render_schema(&actual.contents.schema),
        });
    }
    if actual.metadata != expected.metadata {
        return Some(FailedCheck::Equal {
            expression: format!("get_metadata({expression})"),
            expected: expected.metadata.render_python(),
            actual: actual.metadata.render_python(),
        });
    }
    let scan = render_scan(expression, actual);
    compare_rows(&scan, actual.contents.clone(), RowRelation::SameRows, expected.contents.clone())
}

/// Returns those of `fields` that `other` has too, without those at or below `excluded`.
pub fn list_common_fields(
    fields: &[FieldRef],
    other: &[FieldRef],
    excluded: &[FieldPath],
) -> Fields {
    retain_fields(fields, &|path, field| {
        let is_common = find_field(other, path).is_some();
        (is_common && !excluded.iter().any(|it| path.starts_with(it))).then_some(field)
    })
}

/// Checks that only what `frame` names differs between `before` and `after`.
pub fn check_frame(
    expression: &str,
    before: &ObservedState,
    after: &ObservedState,
    frame: &WriteFrame,
) -> Option<FailedCheck> {
    let relation = match frame.rows {
        RowChange::None => RowRelation::SameRows,
        RowChange::Insertion => RowRelation::Superset,
        RowChange::Deletion => RowRelation::Subset,
        RowChange::Any => return None,
    };
    let fields = list_common_fields(before.get_fields(), after.get_fields(), &frame.columns);
    compare_rows(
        &render_scan(expression, after),
        after.contents.project(&fields),
        relation,
        before.contents.project(&fields),
    )
}

/// Checks that `after` has the rows `written`.
pub fn check_written_rows(
    expression: &str,
    after: &ObservedState,
    written: &RowSet,
) -> Option<FailedCheck> {
    // The legacy format stores an empty string as a null.
    if after.get_null_policy() == NullPolicy::None {
        return None;
    }
    let fields = list_common_fields(written.schema.fields(), after.get_fields(), &[]);
    compare_rows(
        &render_scan(expression, after),
        after.contents.project(&fields),
        RowRelation::Superset,
        written.project(&fields),
    )
}
