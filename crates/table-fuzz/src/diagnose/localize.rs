//! Reduces a failing query to the simplest query that fails, the indexes that serve it, and the
//! first version in which it fails.

use engine::finding::Finding;
use itertools::Itertools;
use strum::VariantArray;
use table::{
    backend::{Assertion, Failure, Handle, ROW_OFFSET, Transcript},
    index::Row,
    multiset::Mismatch,
    scan::ScanOptions,
};

use super::{
    Diagnosis,
    filter_pattern::FilterPattern,
    symptoms::{self, PendingFinding},
    tag::Tag,
};
use crate::{
    events::{Event, ReadFeature},
    model::{IndexState, Snapshot},
    oracles::Symptom,
    queries::Query,
};

/// Read access to the table under test through a handle with empty caches.
pub trait TableProbe {
    /// Opens the handle at `version`. Returns `false` if that fails, as it does after cleanup.
    fn open_version(&mut self, version: &Snapshot) -> bool;
    /// Runs `query` on the open handle. Returns `None` if it passes or does not apply to `version`.
    fn run_query(&mut self, query: &Query, version: &Snapshot) -> Option<QueryFailure>;
    /// Returns Lance's plan for `query` on the open handle.
    fn explain_plan(&mut self, query: &Query, version: &Snapshot) -> Option<String>;
    /// Returns the calls that reproduce the last request on `handle`.
    fn get_transcript(&self, handle: Handle, assertion: Option<Assertion>) -> Transcript;
    /// Returns whether the backend has crashed or been killed.
    fn has_backend_exited(&self) -> bool;
}

/// How a query failed.
pub enum QueryFailure {
    WrongResult { mismatch: Mismatch, assertion: Assertion, got: Vec<Row> },
    Error(Failure),
}

impl QueryFailure {
    fn has_same_kind(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::WrongResult { .. }, Self::WrongResult { .. }) => true,
            // A simpler query must not turn a new error into a known one.
            (Self::Error(first), Self::Error(second)) => {
                symptoms::normalize_error(&first.message)
                    == symptoms::normalize_error(&second.message)
            }
            _ => false,
        }
    }

    fn get_assertion(&self) -> Option<Assertion> {
        if let Self::WrongResult { assertion, .. } = self { Some(assertion.clone()) } else { None }
    }

    fn to_finding(&self, to_symptom: impl Fn(Mismatch) -> Symptom) -> Box<Finding> {
        match self {
            Self::WrongResult { mismatch, assertion, got } => {
                symptoms::describe_wrong_result(to_symptom(*mismatch), assertion, got)
            }
            Self::Error(failure) => symptoms::describe_failure("query", failure),
        }
    }
}

/// The result of [`localize_query_failure`].
pub struct Localization {
    pub pending: PendingFinding,
    /// The names of the indexes that fail basic queries, and would make every later step fail.
    pub damaged_indexes: Vec<String>,
}

/// Localizes the `failure` of `query`, which was the last request on `handle`.
pub fn localize_query_failure(
    probe: &mut impl TableProbe,
    query: &Query,
    version: &Snapshot,
    handle: Handle,
    mut failure: QueryFailure,
) -> Localization {
    let mut transcript = probe.get_transcript(handle, failure.get_assertion());
    let mut query = query.clone();
    let mut is_persistent = false;
    let mut candidates = vec![query.clone()].into_iter();
    while let Some(candidate) = candidates.next() {
        if let Some(repeated) = reproduce_failure(probe, &candidate, version, &failure) {
            transcript = probe.get_transcript(Handle::Reader, repeated.get_assertion());
            candidates = candidate.shrink().into_iter();
            (query, failure, is_persistent) = (candidate, repeated, true);
        }
    }
    let mut suspects = find_serving_indexes(probe, &query, version);
    let unindexed =
        Query { options: ScanOptions { unindexed: true, ..query.options }, ..query.clone() };
    if query.search.is_none()
        && !suspects.is_empty()
        && reproduce_failure(probe, &unindexed, version, &failure).is_some()
    {
        suspects.clear();
    }
    let mut diagnosis = if is_persistent {
        diagnose_first_failure(probe, version, &suspects, |probe, earlier| {
            probe.run_query(&query, earlier).is_some_and(|other| other.has_same_kind(&failure))
        })
    } else {
        Diagnosis::new(version, &suspects)
    };
    diagnosis.states_after.extend(Diagnosis::new(version, &suspects).states_after);
    diagnosis
        .extend((!is_persistent && !probe.has_backend_exited()).then_some(Tag::WarmHandleOnly));
    let features = query.list_read_features();
    diagnosis.extend(features.iter().copied().map(Tag::Read));
    if let Some(filter) = &query.filter {
        let patterns = FilterPattern::VARIANTS.iter().copied();
        diagnosis.filter_patterns =
            patterns.filter(|pattern| !pattern.find_columns(filter).is_empty()).collect();
    }
    if let QueryFailure::WrongResult { assertion, got, .. } = &failure {
        diagnosis.add_wrong_result(version, &query, assertion, got);
    }
    let is_plain_scan = Query { projection: Vec::new(), ..query.clone() } == Query::default()
        && !query.projection.iter().any(|name| name == ROW_OFFSET);
    let finding = failure.to_finding(|mismatch| match () {
        () if !suspects.is_empty() => Symptom::Index(mismatch),
        () if is_plain_scan && is_persistent => Symptom::ChangedVersion,
        () => Symptom::Read(mismatch),
    });
    if !is_persistent || !features.iter().copied().all(ReadFeature::is_common) {
        suspects.clear();
    }
    Localization {
        pending: PendingFinding { finding, diagnosis, transcript },
        damaged_indexes: suspects.iter().map(|state| state.index.name.clone()).collect(),
    }
}

/// Runs `query` on a fresh handle, and returns its failure if that has the kind of `expected`.
fn reproduce_failure(
    probe: &mut impl TableProbe,
    query: &Query,
    version: &Snapshot,
    expected: &QueryFailure,
) -> Option<QueryFailure> {
    if !probe.open_version(version) {
        return None;
    }
    probe.run_query(query, version).filter(|failure| failure.has_same_kind(expected))
}

/// Returns the indexes in the plan of `query`, or all applicable ones if Lance gives no plan.
fn find_serving_indexes<'v>(
    probe: &mut impl TableProbe,
    query: &Query,
    version: &'v Snapshot,
) -> Vec<&'v IndexState> {
    let candidates = query
        .list_selecting_columns()
        .into_iter()
        .unique()
        .flat_map(|column| version.list_indexes_on(column));
    let plan = if probe.open_version(version) { probe.explain_plan(query, version) } else { None };
    candidates
        .filter(|state| {
            plan.iter().all(|plan| state.index.kind.is_in_plan(&state.index.name, plan))
        })
        .collect()
}

/// Returns the diagnosis of the oldest version in the contiguous range, ending at `version`, in which
/// `is_failing` holds.
pub fn diagnose_first_failure<P: TableProbe>(
    probe: &mut P,
    version: &Snapshot,
    suspects: &[&IndexState],
    mut is_failing: impl FnMut(&mut P, &Snapshot) -> bool,
) -> Diagnosis {
    let mut first = version;
    while let Some(earlier) =
        first.parent.as_deref().filter(|_| !first.events.contains(&Event::Recreate))
    {
        if !suspects.iter().all(|state| earlier.indexes.contains(state)) {
            break;
        }
        let is_open = probe.open_version(earlier);
        if is_open && is_failing(probe, earlier) {
            first = earlier;
        } else if !is_open || first.events.contains(&Event::DropIndex) && !suspects.is_empty() {
            // `earlier` was cleaned up, or its plan used another index. Any step since the
            // suspects were built may have introduced the failure.
            let mut diagnosis = Diagnosis::new(first, suspects);
            for ancestor in first.list_ancestors().skip(1) {
                diagnosis.merge(Diagnosis::new(ancestor, suspects));
            }
            return diagnosis;
        } else {
            break;
        }
    }
    Diagnosis::new(first, suspects)
}
