//! Boolean, limited and prefiltered searches. Their expected rows follow by set operations from
//! plain searches and unindexed filters.

use anyhow::Result;
use itertools::Itertools;
use roaring::RoaringTreemap;
use table::{
    Scan,
    index::TextQuery,
    multiset::Mismatch,
    scan::{Granularity, ScanOptions, ScanSearch},
};

use super::ReadShapeCheck;
use crate::{checks::SampleSearch, compare::ReadSession, metadata::index::AuditedIndex};

/// A term that no text is expected to have.
const ABSENT_TERM: &str = "qzxqzx";
/// The `limit` or `k` of a limited search.
const SMALL_LIMIT: usize = 2;
/// How often a prefiltered Boolean search runs if the table has unindexed or overlaid rows. In the
/// race that was measured, a run on a new handle failed with a probability of 0.65.
const RACE_ROUNDS: usize = 8;
/// The same on a larger table, where a new handle takes longer to load its indexes.
const LARGE_TABLE_RACE_ROUNDS: usize = 4;
const MAX_SMALL_TABLE_ROWS: u64 = 1 << 16;

pub struct Prefilter {
    pub sql: String,
    /// Whether a scalar index may serve it.
    pub is_indexed: bool,
    /// Whether that index leaves some fragments to a scan.
    pub has_unindexed_fragments: bool,
}

impl Prefilter {
    fn apply_to(&self, search: Scan) -> Scan {
        let options = ScanOptions { unindexed: !self.is_indexed, ..search.options };
        Scan { filter: Some(self.sql.clone()), options, ..search }
    }

    fn select_rows(&self, check: &mut ReadShapeCheck) -> Result<Option<RoaringTreemap>> {
        let query = Scan::from_filter(self.sql.clone()).to_reference();
        Ok(check.run_query(&query)?.map(RoaringTreemap::from_iter))
    }
}

/// Checks variations of the `search` on `index`, with `prefilter` if there is one.
pub fn check_search(
    check: &mut ReadShapeCheck,
    index: &AuditedIndex,
    search: &SampleSearch,
    prefilter: Option<&Prefilter>,
) -> Result<()> {
    match search {
        SampleSearch::Text { terms, excluded_term, granularity, is_per_element } => {
            let (granularity, is_per_element) = (*granularity, *is_per_element);
            TextSearch { index, terms, excluded_term, granularity, is_per_element }
                .check_variations(check, prefilter)
        }
        // The check of the index's contents has covered searches without a prefilter.
        SampleSearch::Vector { vector, row_ids } => match prefilter {
            Some(prefilter) => check_vector_search(check, index, vector, row_ids, prefilter),
            None => Ok(()),
        },
    }
}

struct TextSearch<'a> {
    index: &'a AuditedIndex,
    terms: &'a str,
    excluded_term: &'a str,
    granularity: Option<Granularity>,
    is_per_element: bool,
}

impl TextSearch<'_> {
    fn build_query(&self, query: TextQuery, prefilter: Option<&Prefilter>) -> Scan {
        let (column, granularity) = (self.index.get_column_path(), self.granularity);
        let scan = Scan::from_search(ScanSearch::Text { column, query, granularity });
        match prefilter {
            Some(prefilter) => prefilter.apply_to(scan),
            None => scan,
        }
    }

    fn build_match(&self, terms: &str, prefilter: Option<&Prefilter>) -> Scan {
        self.build_query(TextQuery::AnyWord(terms.to_owned()), prefilter)
    }

    fn check_variations(
        &self,
        check: &mut ReadShapeCheck,
        prefilter: Option<&Prefilter>,
    ) -> Result<()> {
        let Some(mut matches) = check.run_query(&self.build_match(self.terms, None))? else {
            return Ok(());
        };
        // Every term is a stop word.
        if matches.is_empty() {
            return Ok(());
        }
        let query = self.build_match(self.terms, prefilter);
        if let Some(prefilter) = prefilter {
            let Some(selected) = prefilter.select_rows(check)? else { return Ok(()) };
            matches.retain(|&row_id| selected.contains(row_id));
            check.compare_query(&query, matches.clone())?;
        }
        // A row id does not identify a list element, so set operations on rows do not apply.
        if self.is_per_element {
            return Ok(());
        }
        let limited = Scan { limit: Some(SMALL_LIMIT), ..query };
        let candidates = matches.iter().copied().collect();
        check_subset(check, &limited, &candidates, &candidates, SMALL_LIMIT)?;
        self.check_boolean_queries(check, &matches, prefilter)
    }

    /// Checks `MUST terms` with two `MUST_NOT` clauses: one that excludes rows, and one that does not.
    fn check_boolean_queries(
        &self,
        check: &mut ReadShapeCheck,
        matches: &[u64],
        prefilter: Option<&Prefilter>,
    ) -> Result<()> {
        let table = check.session.table;
        let may_race = prefilter.is_some_and(|prefilter| {
            prefilter.has_unindexed_fragments
                || !self.index.covers_all_fragments(table)
                || check.session.has_overlays()
        });
        let rounds = match check.session.get_row_count() {
            _ if !may_race => 1,
            ..=MAX_SMALL_TABLE_ROWS => RACE_ROUNDS,
            _ => LARGE_TABLE_RACE_ROUNDS,
        };
        for must_not in [ABSENT_TERM, self.excluded_term] {
            let Some(excluded) = check.run_query(&self.build_match(must_not, None))? else {
                continue;
            };
            let excluded = RoaringTreemap::from_iter(excluded);
            let expected =
                matches.iter().copied().filter(|&id| !excluded.contains(id)).collect_vec();
            let (must, must_not) = (self.terms.to_owned(), must_not.to_owned());
            let query = self.build_query(TextQuery::Boolean { must, must_not }, prefilter);
            for _ in 0..rounds {
                if check.result.has_evidence() {
                    return Ok(());
                }
                if may_race {
                    // With warm caches the prefilter is almost always ready in time.
                    check.session.reopen(ReadSession::CACHE_BYTES)?;
                }
                check.compare_query(&query, expected.clone())?;
                if may_race {
                    check.result.mark_as_race();
                }
            }
        }
        Ok(())
    }
}

/// `finite_rows` are the rows at a finite distance from `vector`.
fn check_vector_search(
    check: &mut ReadShapeCheck,
    index: &AuditedIndex,
    vector: &[f32],
    finite_rows: &RoaringTreemap,
    prefilter: &Prefilter,
) -> Result<()> {
    let Some(selected) = prefilter.select_rows(check)? else { return Ok(()) };
    let may_miss = index.kind.is_some_and(|kind| kind.get_accuracy().may_miss);
    let required = if may_miss { RoaringTreemap::new() } else { &selected & finite_rows };
    for k in [2 * selected.len() as usize + 1, SMALL_LIMIT] {
        let (column, metric) = (index.get_column_path(), Some(index.get_metric()));
        let search =
            ScanSearch::Nearest { column, vector: vector.into(), k, metric, refine: false };
        let query = prefilter.apply_to(Scan::from_search(search));
        check_subset(check, &query, &selected, &required, k)?;
        if check.result.has_evidence() {
            break;
        }
    }
    Ok(())
}

/// Checks that `query` returns at most `limit` distinct rows of `allowed`, and that it omits a row
/// of `required` only if it reaches `limit`.
fn check_subset(
    check: &mut ReadShapeCheck,
    query: &Scan,
    allowed: &RoaringTreemap,
    required: &RoaringTreemap,
    limit: usize,
) -> Result<()> {
    let Some(actual) = check.run_query(query)? else { return Ok(()) };
    let returned = RoaringTreemap::from_iter(actual.iter().copied()) & allowed;
    let omitted = required - &returned;
    let free_slots = limit.saturating_sub(actual.len());
    for row_id in omitted.iter().take(free_slots) {
        check.result.record_row(query, Mismatch::Missing, row_id);
    }
    check.result.compare_rows(query, returned.iter().take(limit).collect(), actual);
    Ok(())
}
