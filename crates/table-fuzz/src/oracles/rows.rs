//! A scan returns the rows of a state that the model allows.

use itertools::Itertools;
use table::{
    Scan,
    backend::{CREATED_AT, Handle, ROW_ADDRESS, ROW_ID, UPDATED_AT},
    index::{Expected, Row},
};

use super::{OracleResult, Symptom, Violation};
use crate::{
    model::{Snapshot, SystemValues},
    queries::Read,
};

/// Replaces a system value that is not an integer. No valid one is negative.
const INVALID_SYSTEM_VALUE: i64 = -1;

/// Creates the scan that this oracle checks: the table's columns, and then the system columns.
pub fn create_scan(snapshot: &Snapshot) -> Scan {
    let stored = snapshot.columns.iter().map(|column| column.field.name.clone());
    let system =
        [ROW_ADDRESS, ROW_ID, CREATED_AT, UPDATED_AT].map(|name| snapshot.get_lance_name(name));
    snapshot.create_scan(stored.chain(system.into_iter().flatten()).collect())
}

/// Rebuilds the result that [`create_scan`] had for `snapshot`.
pub fn reconstruct_scan(snapshot: &Snapshot) -> Vec<Row> {
    let columns = create_scan(snapshot).columns;
    let rows = snapshot.rows.values().sorted_by_key(|row| row.system_values.offset);
    rows.map(|row| snapshot.project_row(row, &columns)).collect()
}

/// Returns the `allowed` states that have the `scanned` rows, of which there is at least one.
pub fn find_matching_states<'a>(
    allowed: &'a [Snapshot],
    scanned: &[Row],
) -> OracleResult<Vec<&'a Snapshot>> {
    let column_count = allowed[0].columns.len();
    let actual = scanned.iter().map(|row| &row[..column_count]).sorted().collect_vec();
    let has_rows = |state: &&Snapshot| {
        state.rows.values().map(|row| &row.cells[..]).eq(actual.iter().copied())
    };
    let matching = allowed.iter().filter(has_rows).collect_vec();
    if !matching.is_empty() {
        return Ok(matching);
    }
    // Report the smallest projection that differs: the key, the key and one column, or all columns.
    let mut projections = vec![vec![0]];
    projections.extend((1..column_count).map(|position| vec![0, position]));
    projections.push((0..column_count).collect());
    for positions in projections {
        let names = positions
            .iter()
            .map(|&position| allowed[0].columns[position].field.name.clone())
            .collect_vec();
        let expected = Expected::OneOf(
            allowed.iter().map(|state| state.project_rows(&names)).dedup().collect(),
        );
        let project = |row: &&[_]| -> Row {
            positions.iter().map(|&position| Clone::clone(&row[position])).collect()
        };
        let projected = actual.iter().map(project).collect_vec();
        if let Some(mismatch) = expected.find_mismatch(&projected) {
            let symptom =
                if positions.len() == 1 { Symptom::Rows(mismatch) } else { Symptom::Values };
            let read = Read::from_scan(Handle::Reader, allowed[0].create_scan(names));
            return Err(Violation::from_read(symptom, read, expected, projected));
        }
    }
    unreachable!("rows that differ do so in the projection of all columns")
}

/// Returns `state` with the system values of its `scanned` rows.
pub fn observe_system_values(state: &Snapshot, scanned: &[Row]) -> Snapshot {
    let mut observed = state.clone();
    for (offset, row) in (0..).zip(scanned) {
        let mut values = row[state.columns.len()..]
            .iter()
            .map(|value| value.as_int().unwrap_or(INVALID_SYSTEM_VALUE));
        let mut take_next = || values.next().unwrap_or_default();
        let system_values = SystemValues {
            address: take_next(),
            row_id: take_next(),
            created_at: take_next(),
            updated_at: take_next(),
            offset,
        };
        let key = row[0].as_int().expect("the scan matches the state");
        observed.rows.entry(key).and_modify(|row| row.system_values = system_values);
    }
    observed
}
