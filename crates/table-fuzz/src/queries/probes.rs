//! The probe queries by which a `check` step tests each index.

use itertools::Itertools;
use strum::VariantArray;
use table::{
    index::{Comparison, IndexFamily, IndexKind, PredicateOp, Search, TextQuery, Value},
    types::SHARED_WORDS,
};

use super::{Query, probe_values::ProbeValues};
use crate::{
    arguments::{Filter, FilterExt, KEY, SystemColumn},
    model::{IndexState, Snapshot},
};

/// The number of single values to look up where one query cannot take half of the values.
const SINGLE_VALUE_COUNT: usize = 2;
/// A `k` below the row count of most tables.
const SMALL_K: usize = 2;

/// Builds queries that detect a row that the index misses, duplicates or keeps under an old value.
/// Queries dominate the cost of a case, so there are few.
pub fn build_probe_queries(snapshot: &Snapshot, state: &IndexState) -> Vec<Query> {
    let (column, kind) = (&state.index.column, state.index.kind);
    let values = ProbeValues::collect(snapshot, state);
    let filter_by_each = |ops: Vec<PredicateOp>| {
        ops.into_iter().map(|op| Query::from_filter(Filter::on_column(column, op))).collect()
    };
    match kind.get_family() {
        IndexFamily::Comparison if matches!(kind, IndexKind::ZoneMap | IndexKind::BloomFilter) => {
            filter_by_each(probe_zones(&values, kind))
        }
        IndexFamily::Comparison => {
            // No step changes a key, so one half shows whether the addresses are right.
            let halves =
                values.split_in_halves().into_iter().take(if column == KEY { 1 } else { 2 });
            halves
                .filter_map(|half| match_any_value(column, &half))
                .map(Query::from_filter)
                .collect()
        }
        IndexFamily::LabelList => filter_by_each(probe_labels(&values)),
        IndexFamily::Substring => {
            let words = values.list_non_null().take(SINGLE_VALUE_COUNT).filter_map(get_first_word);
            filter_by_each(
                words.chain(SHARED_WORDS).map(|word| PredicateOp::Contains(word.into())).collect(),
            )
        }
        IndexFamily::Spatial => filter_by_each(probe_points(&values)),
        IndexFamily::FullText => probe_words(&values)
            .into_iter()
            .map(|query| Query::from_search(Search::Text { column: column.clone(), query }))
            .collect(),
        // The first `k` exceeds the row count, so that a surplus row is returned.
        IndexFamily::Vector => [2 * snapshot.rows.len() + 1, SMALL_K]
            .map(|k| {
                Query::from_search(Search::Nearest { column: column.clone(), k, refine: false })
            })
            .into(),
    }
}

/// Builds a query for every row and column, system columns included.
pub fn build_full_scan(snapshot: &Snapshot) -> Query {
    let stored = snapshot.columns.iter().skip(1).map(|column| column.declared_name.clone());
    let system = SystemColumn::VARIANTS.iter().map(|column| column.get_name().to_owned());
    Query { projection: stored.chain(system).collect(), ..Query::default() }
}

/// These indexes select whole zones, and nearly every zone has a value from either half.
fn probe_zones(values: &ProbeValues, kind: IndexKind) -> Vec<PredicateOp> {
    let singles = values.list_non_null().take(SINGLE_VALUE_COUNT);
    let mut ops =
        singles.map(|value| PredicateOp::Compare(Comparison::Eq, value.clone())).collect_vec();
    ops.extend(values.has_null().then_some(PredicateOp::IsNull));
    ops.extend(values.list_non_null().min().map(|minimum| match kind {
        IndexKind::BloomFilter => PredicateOp::In(values.list_non_null().cloned().collect()),
        _ => PredicateOp::Compare(Comparison::GtEq, minimum.clone()),
    }));
    ops
}

fn probe_labels(values: &ProbeValues) -> Vec<PredicateOp> {
    let mut ops = Vec::new();
    for half in values.split_in_halves() {
        let labels = half
            .iter()
            .filter_map(|value| value.as_list())
            .flatten()
            .unique()
            .cloned()
            .collect_vec();
        if !labels.is_empty() {
            ops.push(PredicateOp::HasAny(labels));
        }
    }
    ops
}

fn probe_points(values: &ProbeValues) -> Vec<PredicateOp> {
    let get_x = |point: &Value| Some(point.get_field("x")?.as_float()? as i64);
    let coordinates = values.list_non_null().filter_map(get_x).collect_vec();
    let singles = coordinates.iter().take(SINGLE_VALUE_COUNT);
    let mut ops = singles.map(|&x| PredicateOp::InXRange { from: x, to: x }).collect_vec();
    ops.extend(coordinates.iter().max().map(|&to| PredicateOp::InXRange { from: 0, to }));
    ops.extend(values.has_null().then_some(PredicateOp::IsNull));
    ops
}

fn probe_words(values: &ProbeValues) -> Vec<TextQuery> {
    let mut queries = Vec::new();
    for half in values.split_in_halves() {
        let words = half.into_iter().filter_map(get_first_word).join(" ");
        if !words.is_empty() {
            queries.push(TextQuery::AnyWord(words));
        }
    }
    let texts = values.list_non_null().take(SINGLE_VALUE_COUNT).filter_map(Value::as_text);
    queries.extend(texts.map(|text| TextQuery::Phrase(text.to_owned())));
    queries
}

fn get_first_word(value: &Value) -> Option<&str> {
    value.as_text()?.split(' ').next()
}

/// Builds a filter for the rows that have one of `values`, which may include null.
fn match_any_value(column: &str, values: &[&Value]) -> Option<Filter> {
    let non_null =
        values.iter().copied().filter(|value| **value != Value::Null).cloned().collect_vec();
    let has_null = non_null.len() < values.len();
    let mut ops = match &non_null[..] {
        [] => Vec::new(),
        [value] => vec![PredicateOp::Compare(Comparison::Eq, value.clone())],
        _ => vec![PredicateOp::In(non_null)],
    };
    ops.extend(has_null.then_some(PredicateOp::IsNull));
    let filters = ops.into_iter().map(|op| Filter::on_column(column, op));
    filters.reduce(|left, right| Filter::Or(left.into(), right.into()))
}
