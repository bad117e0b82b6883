//! Takes by position and by row id.

use itertools::Itertools;
use table::{
    backend::{Call, ResultShape},
    index::{Expected, Value},
};

use super::{PlannedQuery, Read, selection::Selection};
use crate::{
    arguments::{Key, SystemColumn},
    model::{Applicable, SkipReason, skip_if},
};

/// Plans a take of the rows with these `keys`, by their values in the system column `numbering`.
pub fn plan_take(
    selection: Selection,
    keys: &[Key],
    numbering: SystemColumn,
) -> Applicable<PlannedQuery> {
    let Selection { snapshot, handle, scan, .. } = selection;
    let rows = keys.iter().filter_map(|key| snapshot.rows.get(key)).collect_vec();
    skip_if(rows.is_empty(), SkipReason::RowsMissing)?;
    // A take returns the descriptors of blobs, which the model does not predict.
    skip_if(scan.with_blobs, SkipReason::ChangeNotApplicable)?;
    let method = if numbering == SystemColumn::RowId { "_take_rows" } else { "take" };
    let numbers = rows.iter().map(|row| Value::Int(row.system_values.get(numbering))).collect_vec();
    let call = Call::on(handle, method).with_argument(numbers).with_argument(scan.columns.clone());
    let expected = Expected::exactly(
        rows.iter().map(|row| snapshot.project_row(row, &scan.columns)).collect(),
    );
    Ok(PlannedQuery {
        read: Read { call, shape: ResultShape::Table(scan.columns.clone()) },
        expected,
        scan,
    })
}
