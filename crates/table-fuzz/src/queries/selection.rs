//! The rows that the filter and the search of a query select.

use itertools::Itertools;
use table::{
    Scan,
    backend::Handle,
    index::{Expected, Row},
};

use super::{PlannedQuery, Query, Read};
use crate::{
    arguments::KEY,
    model::{Applicable, SkipReason, Snapshot, TableRow},
};

/// A correct result has from `min_count` to `max_count` of `rows`.
pub struct Selection<'a> {
    pub snapshot: &'a Snapshot,
    pub handle: Handle,
    pub scan: Scan,
    /// In key order, or in distance order after a vector search.
    pub rows: Vec<SelectedRow<'a>>,
    pub min_count: usize,
    pub max_count: usize,
}

pub struct SelectedRow<'a> {
    pub source: &'a TableRow,
    pub projected: Row,
}

impl<'a> Selection<'a> {
    /// Applies the projection, the fragment restriction and the filter of `query`.
    pub fn from_query(query: &Query, snapshot: &'a Snapshot, handle: Handle) -> Applicable<Self> {
        let predicate =
            query.filter.as_ref().map(|filter| snapshot.resolve_filter(filter)).transpose()?;
        let projection =
            query.projection.iter().filter_map(|name| snapshot.get_lance_name(name).ok());
        let mut scan =
            snapshot.create_scan([KEY.to_owned()].into_iter().chain(projection).collect());
        scan.filter = predicate.as_ref().map(|predicate| predicate.render_sql());
        scan.options = query.options;
        if let Some(key) = query.fragment_of_row {
            scan.fragment =
                Some(snapshot.rows.get(&key).ok_or(SkipReason::RowsMissing)?.get_fragment());
        }
        let rows = snapshot
            .rows
            .values()
            .filter(|row| scan.fragment.is_none_or(|id| row.get_fragment() == id))
            .filter(|row| predicate.iter().all(|predicate| snapshot.is_selected(predicate, row)))
            .map(|source| SelectedRow {
                source,
                projected: snapshot.project_row(source, &scan.columns),
            })
            .collect_vec();
        Ok(Self { snapshot, handle, scan, min_count: rows.len(), max_count: rows.len(), rows })
    }

    /// Makes a correct result consist of exactly the current `rows`.
    pub fn require_all(&mut self) {
        (self.min_count, self.max_count) = (self.rows.len(), self.rows.len());
    }

    /// Plans a `read` that must return the selected rows.
    pub fn into_plan(self, read: Read) -> PlannedQuery {
        let rows = self.rows.into_iter().map(|row| row.projected).collect_vec();
        let expected = if self.min_count == rows.len() {
            Expected::exactly(rows)
        } else {
            Expected::Among { rows, min_count: self.min_count, max_count: self.max_count }
        };
        PlannedQuery { read, expected, scan: self.scan }
    }
}
