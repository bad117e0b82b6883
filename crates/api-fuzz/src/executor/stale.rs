//! Checks that a write through a stale handle equals one of the serial orders.

use arrow_schema::Fields;
use itertools::Itertools;
use table::index::Row;

use super::{
    compare::{compare_states, has_relation, list_common_fields},
    reference::{REFERENCE, ReferenceKind},
    run::{BoundStep, CaseExecutor},
    symptom::FailedCheck,
};
use crate::{
    data::{list_primary_key, retain_fields},
    model::{CommitReplay, ObservedState, RowRelation, WriteFrame},
};

/// With more commits in between, their own orders would have to be permuted too.
const MAX_REPLAYED_COMMITS: usize = 3;

impl CaseExecutor<'_> {
    /// Returns the failed check if no position of `bound` among the later commits gives `actual`.
    pub fn check_serial_orders(
        &mut self,
        bound: &BoundStep,
        frame: &WriteFrame,
        actual: &ObservedState,
    ) -> Option<FailedCheck> {
        let table = &self.tables[bound.table_index];
        let expression = table.render_open(None);
        let later = &table.history[bound.commit_index + 1..];
        let mut states = vec![bound.state.clone()];
        let (mut sources, mut is_key_protected) = (Vec::new(), frame.joins_on_primary_key);
        for commit in later {
            match &commit.replay {
                CommitReplay::Nothing => *states.last_mut()? = commit.state.clone(),
                CommitReplay::Source { source, joins_on_primary_key } => {
                    is_key_protected &= joins_on_primary_key;
                    states.push(commit.state.clone());
                    sources.push(source.clone());
                }
                // The write may come before the restore, which undoes it.
                CommitReplay::Reset if compare_states("", actual, table.get_latest()).is_none() => {
                    return None;
                }
                CommitReplay::Reset => (states, sources) = (vec![commit.state.clone()], Vec::new()),
            }
        }
        if sources.len() > MAX_REPLAYED_COMMITS || frame.is_blind && !sources.is_empty() {
            self.skip("too many orders to compare");
            return None;
        }
        let latest = states.last()?.clone();
        let (mut serial_results, mut isolated_fields) = (Vec::new(), None);
        for (position, state) in states.iter().enumerate().rev() {
            if self.write_reference(bound, state, ReferenceKind::Plain)?.is_err() {
                continue;
            }
            if position == 0 && !sources.is_empty() {
                let result = self.session.observe(REFERENCE).ok()?.state;
                let repeats_key = count_repeated_keys(actual) + count_repeated_keys(state)
                    > count_repeated_keys(&latest) + count_repeated_keys(&result);
                isolated_fields = find_isolated_fields(state, &result, &latest, actual)
                    .filter(|_| !(is_key_protected && repeats_key));
            }
            if sources[position..].iter().all(|source| self.session.run_write(source).is_ok()) {
                let expected = self.session.observe(REFERENCE).ok()?.state;
                serial_results.push((compare_states(&expression, actual, &expected)?, expected));
            }
        }
        // A serial order that agrees on those fields must agree on the others too.
        if let Some(fields) = isolated_fields {
            let rows = actual.contents.project(&fields).rows;
            let has_same_rows = |expected: &ObservedState| {
                list_common_fields(&fields, expected.get_fields(), &[]) != fields
                    || has_relation(
                        &rows,
                        RowRelation::SameRows,
                        &expected.contents.project(&fields).rows,
                    )
            };
            if !serial_results.iter().any(|(_, expected)| has_same_rows(expected)) {
                return None;
            }
        }
        let checks = serial_results.into_iter().map(|(check, _)| check);
        // If the rows differ in every order, the reproducer accepts each of them.
        checks.reduce(|mut first, other| {
            if let (FailedCheck::Rows { expected, .. }, FailedCheck::Rows { expected: more, .. }) =
                (&mut first, other)
            {
                expected.extend(more);
            }
            first
        })
    }
}

/// Returns the fields that all four states have, if on those `actual` is `latest` with the rows removed
/// and added that turn `base` into `result`.
///
/// Lance lets two writes to different rows both commit, even where each would have changed the other's
/// selection.
fn find_isolated_fields(
    base: &ObservedState,
    result: &ObservedState,
    latest: &ObservedState,
    actual: &ObservedState,
) -> Option<Fields> {
    let mut fields = actual.contents.schema.fields().clone();
    for state in [base, result, latest] {
        fields = list_common_fields(&fields, state.get_fields(), &[]);
    }
    let concatenate = |first: &ObservedState, second: &ObservedState| -> Vec<Row> {
        [first.contents.project(&fields).rows, second.contents.project(&fields).rows].concat()
    };
    let is_isolated = has_relation(
        &concatenate(actual, base),
        RowRelation::SameRows,
        &concatenate(latest, result),
    );
    is_isolated.then_some(fields)
}

/// Counts the rows whose declared primary key an earlier row has too.
fn count_repeated_keys(state: &ObservedState) -> usize {
    let keys = list_primary_key(state.get_fields());
    let fields = retain_fields(state.get_fields(), &|path, field| {
        keys.iter().any(|key| key.starts_with(path)).then_some(field)
    });
    let rows = state.contents.project(&fields).rows;
    if keys.is_empty() { 0 } else { rows.len() - rows.iter().unique().count() }
}
