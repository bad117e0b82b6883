//! Checks that the pages of a query, by `limit` and `offset`, add up to its unpaged result.

use anyhow::Result;
use itertools::Itertools;
use table::Scan;

use super::ReadShapeCheck;
use crate::{
    compare::ReadCall,
    metadata::index::{format_column_path, is_fixed_width},
};

/// The largest result that is paginated. Its row ids are held in memory.
pub const MAX_PAGINATED_ROWS: u64 = 1 << 22;
/// Successive rounds split the result into these numbers of pages.
const PAGE_COUNTS: [usize; 2] = [3, 8];
/// The number of rounds if the plan merges its inputs in completion order. In the races that were
/// measured, a round failed with a probability of at least 0.3.
const RACE_ROUNDS: usize = 40;
const MIN_RACE_ROUNDS: usize = 4;
/// Rounds beyond the minimum stop when their results add up to this many rows.
const MAX_TOTAL_ROWS: usize = 1 << 18;

/// Paginates `query`, whose unpaged result is `expected`.
pub fn check_pagination(check: &mut ReadShapeCheck, query: &Scan, expected: &[u64]) -> Result<()> {
    let row_count = expected.len();
    if row_count < 2 || check.result.has_evidence() {
        return Ok(());
    }
    // A query for row ids alone reads no data file, and then rarely loses a race.
    let scan = Scan { columns: Vec::from_iter(choose_column(check)), ..query.clone() };
    let may_race = check.session.explain(&scan).contains("UnionExec");
    let rounds = match may_race {
        true => (MAX_TOTAL_ROWS / row_count).clamp(MIN_RACE_ROUNDS, RACE_ROUNDS),
        false => (MAX_TOTAL_ROWS / row_count).clamp(1, PAGE_COUNTS.len()),
    };
    for &page_count in PAGE_COUNTS.iter().cycle().take(rounds) {
        let page_size = row_count.div_ceil(page_count);
        let build_page =
            |offset| Scan { limit: Some(page_size), offset: Some(offset), ..scan.clone() };
        let pages = (0..row_count).step_by(page_size).map(build_page).collect_vec();
        let call = &ReadCall::Pages { scan: scan.clone(), page_size, row_count };
        let actual = check.session.collect_all_row_ids(&pages)?;
        let Some(actual) = check.unwrap_read(call, actual) else { break };
        check.result.compare_rows(call, expected.to_vec(), actual);
        if check.result.has_evidence() {
            if may_race {
                check.result.mark_as_race();
            }
            break;
        }
    }
    Ok(())
}

/// Chooses a column that is cheap to read.
fn choose_column(check: &ReadShapeCheck) -> Option<String> {
    let fields = check.session.table.manifest.fields.iter();
    let columns = fields.filter(|field| field.parent_id < 0);
    let column =
        columns.min_by_key(|field| (!is_fixed_width(&field.logical_type), field.is_blob()))?;
    Some(format_column_path(&[&column.name]))
}
