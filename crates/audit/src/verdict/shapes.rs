//! Runs the query shapes of `reads` on the indexes whose contents are correct.

use std::mem;

use anyhow::Result;
use itertools::Itertools;
use table::{Scan, precondition::is_inexact};

use super::{CheckExtent, CheckStatus, CheckVerdict};
use crate::{
    compare::ReadSession,
    metadata::index::AuditedIndex,
    reads::{self, Prefilter, ReadShapeCheck, ServedFilter},
};

/// The limit on pairs of indexes whose filters are combined.
const MAX_INDEX_PAIRS: usize = 16;
/// A filter that selects more rows is combined or used as a prefilter only for lack of another.
const MAX_COMBINED_ROWS: u64 = 1 << 16;

/// Updates the `verdicts` of `indexes`. `column_filters` are valid filters on any columns.
pub fn check_query_shapes(
    session: &mut ReadSession,
    indexes: &[AuditedIndex],
    verdicts: &mut [CheckVerdict],
    column_filters: Vec<String>,
) -> Result<()> {
    let is_unindexed = |sql: &&String| {
        let plan = session.explain(&Scan::from_filter(sql.to_string()));
        !indexes.iter().any(|index| index.is_in_plan(&plan))
    };
    let unindexed_filter =
        column_filters.iter().find(is_unindexed).or(column_filters.first()).cloned();
    let mut checker = ShapeChecker { session, indexes, verdicts };
    let (mut filters, mut null_tests) = (Vec::new(), Vec::new());
    for position in 0..indexes.len() {
        let CombinableFilters { broadest, null_test } = checker.check_filters(position)?;
        filters.extend(broadest.map(|filter| (position, filter)));
        null_tests.extend(null_test.map(|filter| (position, filter)));
    }
    checker.check_filter_pairs(&filters)?;
    // Any index may serve `unindexed_filter` if every column has one.
    let has_inexact_index = indexes.iter().any(is_inexact_index);
    let indexed_filters = filters.iter().chain(&null_tests);
    for ((position, filter), other) in indexed_filters.cartesian_product(&unindexed_filter) {
        checker.run_check(*position, None, |check| {
            reads::check_filter_pair(check, &filter.sql, other, has_inexact_index)
        })?;
    }

    let table = checker.session.table;
    let mut prefilters = vec![(None, None)];
    prefilters.extend(unindexed_filter.map(|sql| {
        (None, Some(Prefilter { sql, is_indexed: false, has_unindexed_fragments: false }))
    }));
    for (position, ServedFilter { sql, .. }) in filters {
        let has_unindexed_fragments = !indexes[position].covers_all_fragments(table);
        let prefilter = Prefilter { sql, is_indexed: true, has_unindexed_fragments };
        prefilters.push((Some(position), Some(prefilter)));
    }
    for (position, index) in indexes.iter().enumerate() {
        let Some(search) = checker.verdicts[position].profile.sample_search.take() else {
            continue;
        };
        for (filter_position, prefilter) in &prefilters {
            checker.run_check(position, *filter_position, |check| {
                reads::check_search(check, index, &search, prefilter.as_ref())
            })?;
        }
    }
    Ok(())
}

fn is_inexact_index(index: &AuditedIndex) -> bool {
    index.kind.is_some_and(is_inexact)
}

/// The filters of one index that are combined with other filters.
#[derive(Default)]
struct CombinableFilters {
    broadest: Option<ServedFilter>,
    /// `IS NULL` has its own query plan, even if it selects no row.
    null_test: Option<ServedFilter>,
}

struct ShapeChecker<'a, 'b> {
    session: &'a mut ReadSession<'b>,
    indexes: &'a [AuditedIndex],
    verdicts: &'a mut [CheckVerdict],
}

impl ShapeChecker<'_, '_> {
    fn is_in_use(&self, position: usize) -> bool {
        let status = &self.verdicts[position].status;
        matches!(status, CheckStatus::Healthy { .. } | CheckStatus::NotChecked { .. })
    }

    /// Runs `check_shape` unless an index in it is already corrupt, and attributes a wrong result to
    /// the index at `position`. The query also uses the index at `other_position`.
    fn run_check(
        &mut self,
        position: usize,
        other_position: Option<usize>,
        check_shape: impl FnOnce(&mut ReadShapeCheck) -> Result<()>,
    ) -> Result<()> {
        if !other_position.into_iter().chain([position]).all(|it| self.is_in_use(it)) {
            return Ok(());
        }
        let mut check = ReadShapeCheck::new(self.session);
        check_shape(&mut check)?;
        let result = check.result;
        if result.has_evidence() || result.incomplete_reason.is_some() {
            if let Some(other) = other_position {
                self.verdicts[other].is_implicated |= result.has_evidence();
            }
            let verdict = CheckVerdict::from_result(self.session, result, CheckExtent::Sampled)?;
            let profile = mem::take(&mut self.verdicts[position].profile);
            self.verdicts[position] = CheckVerdict { profile, ..verdict };
        }
        Ok(())
    }

    /// Counts and paginates the filters of one index.
    fn check_filters(&mut self, position: usize) -> Result<CombinableFilters> {
        if !self.is_in_use(position) {
            return Ok(CombinableFilters::default());
        }
        let candidates = &self.verdicts[position].profile.sample_filters;
        let mut filters =
            reads::find_served_filters(self.session, &self.indexes[position], candidates)?;
        let is_combinable = |filter: &&ServedFilter| filter.row_count <= MAX_COMBINED_ROWS;
        let is_null_test = |filter: &&ServedFilter| filter.sql.ends_with(" IS NULL");
        let null_test = filters.iter().filter(is_combinable).find(is_null_test).cloned();
        filters.retain(|filter| filter.row_count > 0);
        for filter in &filters {
            self.run_check(position, None, |check| reads::check_served_filter(check, filter))?;
        }
        let broadest = filters.iter().find(is_combinable).or(filters.last()).cloned();
        Ok(CombinableFilters { broadest, null_test })
    }

    /// `filters` has the position of each index with its filter.
    fn check_filter_pairs(&mut self, filters: &[(usize, ServedFilter)]) -> Result<()> {
        let mut pairs = filters.iter().array_combinations().collect_vec();
        // Indexes that cover different fragments make Lance mix index lookups with scans. Among the
        // other pairs, adjacent ones come first, so that each index is in a pair.
        pairs.sort_by_key(|[(left, _), (right, _)]| {
            let is_same =
                self.indexes[*left].covered_fragments == self.indexes[*right].covered_fragments;
            (is_same, right - left)
        });
        for [(position, left), (other_position, right)] in pairs.into_iter().take(MAX_INDEX_PAIRS) {
            let has_inexact_index =
                [position, other_position].iter().any(|&&it| is_inexact_index(&self.indexes[it]));
            self.run_check(*position, Some(*other_position), |check| {
                reads::check_filter_pair(check, &left.sql, &right.sql, has_inexact_index)
            })?;
        }
        Ok(())
    }
}
