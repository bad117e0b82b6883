//! `count_rows`.

use table::{
    backend::{Call, ResultShape},
    index::{Expected, Value},
};

use super::{PlannedQuery, Read, selection::Selection};

pub fn plan_count(selection: Selection) -> PlannedQuery {
    let mut call = Call::on(selection.handle, "count_rows");
    if let Some(filter) = &selection.scan.filter {
        call = call.with_argument(filter);
    }
    let expected = Expected::exactly(vec![vec![Value::Int(selection.rows.len() as i64)]]);
    PlannedQuery { read: Read { call, shape: ResultShape::Scalar }, expected, scan: selection.scan }
}
