//! Scans, with an optional limit and sort order.

use table::{Scan, scan::SortKey};

use super::{PlannedQuery, Read, selection::Selection};
use crate::{
    arguments::{Filter, FilterExt, KEY, SystemColumn},
    model::{ErrorRule, Releases},
};

/// `TakeOperation` in Lance's `scanner.rs` documents `_rowoffset` only for `=`, `IN` and
/// disjunctions of them.
const ROW_OFFSET_UNAVAILABLE: ErrorRule =
    ErrorRule::with_message("Column _rowoffset does not exist", Releases::All);

/// Returns the error that is allowed if `filter` uses `_rowoffset` other than as a plain lookup.
pub fn get_row_offset_rule(filter: &Filter, is_prefilter: bool) -> Option<ErrorRule> {
    let is_lookup = matches!(filter, Filter::Condition(_)) && !is_prefilter;
    (!is_lookup && filter.list_system_columns().contains(&SystemColumn::Offset))
        .then_some(ROW_OFFSET_UNAVAILABLE)
}

pub fn plan_rows(selection: Selection) -> PlannedQuery {
    let read = Read::from_scan(selection.handle, selection.scan.clone());
    selection.into_plan(read)
}

/// SQL lets a limit without an order keep any of the rows.
pub fn plan_limit(mut selection: Selection, limit: usize) -> PlannedQuery {
    selection.min_count = selection.min_count.min(limit);
    selection.max_count = selection.max_count.min(limit);
    let read =
        Read::from_scan(selection.handle, Scan { limit: Some(limit), ..selection.scan.clone() });
    selection.into_plan(read)
}

pub fn plan_top_keys(mut selection: Selection, limit: usize) -> PlannedQuery {
    selection.rows.reverse();
    selection.rows.truncate(limit);
    selection.require_all();
    let order_by = Some(SortKey::descending(KEY));
    let read = Read::from_scan(
        selection.handle,
        Scan { limit: Some(limit), order_by, ..selection.scan.clone() },
    );
    selection.into_plan(read)
}
