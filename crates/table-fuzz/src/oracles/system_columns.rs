//! Rows have distinct addresses, keep their stable ids, and have the correct row versions.

use std::collections::{BTreeSet, HashSet};

use table::{
    backend::{CREATED_AT, ROW_ADDRESS, ROW_ID, UPDATED_AT},
    index::{Expected, Row},
};

use super::{OracleResult, Symptom, Violation};
use crate::{
    arguments::KEY,
    model::{RowChange, Snapshot},
};

/// `predicted` has the system values from before the step.
pub fn check_system_columns(
    predicted: &Snapshot,
    observed: &Snapshot,
    assigned_row_ids: &BTreeSet<i64>,
) -> OracleResult {
    let (mut addresses, mut row_ids) = (HashSet::new(), HashSet::new());
    let version = observed.version as i64;
    for ((&key, before), after) in predicted.rows.iter().zip(observed.rows.values()) {
        let (change, old, new) = (before.change, before.system_values, after.system_values);
        let is_inserted = change == RowChange::Inserted;
        let fail = |symptom, column, expect: fn(Row) -> Expected, value: i64| {
            Err(Violation::from_scan(
                symptom,
                observed,
                &[KEY, column],
                expect(vec![key.into(), value.into()]),
            ))
        };
        if !addresses.insert(new.address) {
            return fail(Symptom::DuplicateAddress, ROW_ADDRESS, Expected::Excluding, new.address);
        }
        if !observed.table.stable_row_ids {
            if new.row_id != new.address {
                return fail(Symptom::RowIdNotAddress, ROW_ID, Expected::Including, new.address);
            }
            continue;
        }
        if !is_inserted && new.row_id != old.row_id {
            return fail(Symptom::ChangedRowId, ROW_ID, Expected::Including, old.row_id);
        }
        if !row_ids.insert(new.row_id) || is_inserted && assigned_row_ids.contains(&new.row_id) {
            return fail(Symptom::ReusedRowId, ROW_ID, Expected::Excluding, new.row_id);
        }
        let created_at = if is_inserted { version } else { old.created_at };
        if new.created_at != created_at {
            return fail(Symptom::WrongCreatedVersion, CREATED_AT, Expected::Including, created_at);
        }
        match change {
            RowChange::Inserted | RowChange::Updated if new.updated_at != version => {
                return fail(
                    Symptom::StaleUpdatedVersion,
                    UPDATED_AT,
                    Expected::Including,
                    version,
                );
            }
            RowChange::Rewritten if new.updated_at == version => {}
            RowChange::Rewritten | RowChange::Unchanged if new.updated_at != old.updated_at => {
                return fail(
                    Symptom::ChangedUpdatedVersion,
                    UPDATED_AT,
                    Expected::Excluding,
                    new.updated_at,
                );
            }
            _ => {}
        }
    }
    Ok(())
}
