//! Runs a case and leaves its corrupt indexes in place, so that a test can audit the result.

use table::{
    backend::{Backend, Handle},
    index::Predicate,
    scan::ScanOptions,
};

use super::step::Executor;
use crate::{
    case::Dataset,
    diagnose::localize::TableProbe,
    model::{Snapshot, TableRef},
    operations::Operation,
    queries::{Query, probes},
};

/// The model's verdict on the latest version of a branch or clone.
pub struct BranchVerdict {
    pub table_ref: TableRef,
    /// Whether the rows are still the model's. Otherwise it can check no query.
    pub matches_model: bool,
    /// The probe queries and their negations that fail through an index.
    pub failing_probes: Vec<Query>,
    /// Those that also fail without any index.
    pub failing_unindexed_probes: Vec<Query>,
    /// The case's own queries that fail. They may page, limit, count or combine.
    pub failing_queries: Vec<Query>,
}

pub fn build_audit_fixture(case: &Dataset, backend: &mut dyn Backend) -> Vec<BranchVerdict> {
    let queries: Vec<_> = case
        .steps
        .iter()
        .filter_map(|step| step.operation.get_arguments().query.cloned())
        .collect();
    let mut case = case.clone();
    case.steps.retain(|step| !matches!(step.operation, Operation::Check(_) | Operation::Query(_)));
    let mut executor = Executor::new(&case, backend);
    executor.execute_steps(&case, false);
    let matches_model = !executor.must_stop();
    let snapshots: Vec<_> =
        executor.session.branches.iter().map(|branch| branch.latest.clone()).collect();
    let mut verdicts = Vec::new();
    for snapshot in snapshots {
        let is_open = matches_model && executor.open_version(&snapshot);
        let mut is_failing = |query: &Query| {
            is_open && executor.find_query_failure(query, &snapshot, Handle::Reader).is_some()
        };
        let failing_queries = queries.iter().filter(|query| is_failing(query)).cloned().collect();
        let mut failing_probes = list_probes(&snapshot);
        failing_probes.retain(&mut is_failing);
        let fails_without_index = |query: &mut Query| {
            let options = ScanOptions { unindexed: true, ..query.options };
            query.search.is_none() && is_failing(&Query { options, ..query.clone() })
        };
        let failing_unindexed_probes = failing_probes.extract_if(.., fails_without_index).collect();
        let table_ref = snapshot.table_ref.clone();
        verdicts.push(BranchVerdict {
            table_ref,
            matches_model,
            failing_probes,
            failing_unindexed_probes,
            failing_queries,
        });
    }
    verdicts
}

/// Lists the probe queries of each index, and the negation of its first.
fn list_probes(snapshot: &Snapshot) -> Vec<Query> {
    let mut queries = Vec::new();
    for state in &snapshot.indexes {
        let probes = probes::build_probe_queries(snapshot, state);
        let first_filter = probes.first().and_then(|query| query.filter.clone());
        queries.extend(probes);
        queries
            .extend(first_filter.map(|filter| Query::from_filter(Predicate::Not(filter.into()))));
    }
    queries
}
