//! Paginates, counts and combines the filters that scalar indexes serve.

use std::cmp::Reverse;

use anyhow::Result;
use table::Scan;

use super::{
    ReadShapeCheck,
    pagination::{MAX_PAGINATED_ROWS, check_pagination},
};
use crate::{compare::ReadSession, metadata::index::AuditedIndex};

/// Before this major release, the pages of a disjunction with an inexact index can overlap on any
/// table. That is a bug of the reader, for which the table gets the warning about pagination.
const INEXACT_DISJUNCTION_PAGES_RELEASE: u64 = 15;

/// A filter that an index serves.
#[derive(Clone)]
pub struct ServedFilter {
    pub sql: String,
    pub row_count: u64,
}

/// Returns the `candidates` that `index` serves, the broadest first.
pub fn find_served_filters(
    session: &mut ReadSession,
    index: &AuditedIndex,
    candidates: &[String],
) -> Result<Vec<ServedFilter>> {
    let mut filters = Vec::new();
    for sql in candidates {
        let query = Scan::from_filter(sql.clone());
        if index.is_in_plan(&session.explain(&query))
            && let Ok(checksum) = session.compute_checksum(&query)?
            && checksum.row_count <= MAX_PAGINATED_ROWS
        {
            filters.push(ServedFilter { sql: sql.clone(), row_count: checksum.row_count });
        }
    }
    filters.sort_by_key(|filter| Reverse(filter.row_count));
    Ok(filters)
}

/// Checks the count and the pages of `filter`, whose unpaged result has been verified.
pub fn check_served_filter(check: &mut ReadShapeCheck, filter: &ServedFilter) -> Result<()> {
    let query = Scan::from_filter(filter.sql.clone());
    let Some(row_ids) = check.run_query(&query)? else { return Ok(()) };
    check.check_count(Some(&filter.sql), filter.row_count);
    check_pagination(check, &query, &row_ids)
}

/// Checks the conjunction and the disjunction of two filters, of which indexes serve one or both.
pub fn check_filter_pair(
    check: &mut ReadShapeCheck,
    left: &str,
    right: &str,
    has_inexact_index: bool,
) -> Result<()> {
    for operator in ["AND", "OR"] {
        let sql = format!("({left}) {operator} ({right})");
        let query = Scan::from_filter(sql.clone());
        let Some(expected) = check.run_query(&query.to_reference())? else { continue };
        check.compare_query(&query, expected.clone())?;
        check.check_count(Some(&sql), expected.len() as u64);
        let is_always_wrong = operator == "OR"
            && has_inexact_index
            && check.session.is_reader_older_than(INEXACT_DISJUNCTION_PAGES_RELEASE);
        if !is_always_wrong {
            check_pagination(check, &query, &expected)?;
        }
        if check.result.has_evidence() {
            break;
        }
    }
    Ok(())
}
