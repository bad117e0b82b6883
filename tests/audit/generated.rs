//! Tests the audit on the tables that the fuzzer's cases leave behind. The model is the oracle.
//!
//! `AUDIT_TABLES` sets the number of cases, `AUDIT_SEED` their seed and `AUDIT_LANCE` the release.
//! `AUDIT_FROM` skips the cases before that index, and `AUDIT_KEEP` keeps the last table.

use std::{collections::BTreeMap, env, fmt::Display, path::Path};

use audit::{
    SMALL_TABLE_ROWS,
    report::{CheckStatus, FailingQuery, IndexReport, QueryOutcome, TableReport, VersionReport},
};
use engine::{case::Case, exit::Exit, input::derive_input, log_status};
use itertools::Itertools;
use remap_fuzz::{FROZEN_LANCE_VERSION, known_bugs::get_known_cases};
use serde_json::Value;
use table::python::render_string;
use table_fuzz::{
    Dataset,
    audit_fixture::BranchVerdict,
    events::{Event, ReadFeature},
    queries::Query,
};

use crate::fixture::{AuditFixture, parse_case};

/// The large-table algorithm also runs on each corrupt table, and on one in this many others.
const LARGE_TABLE_INTERVAL: u64 = 8;
/// Of the cases that are unlikely to corrupt a table, one in this many is run.
const LOW_RISK_INTERVAL: usize = 12;

/// Returns whether `case` has a pair of steps by which a known bug corrupts a table.
fn is_high_risk(case: &Dataset) -> bool {
    let events = case.steps.iter().flat_map(|step| step.operation.list_events()).collect_vec();
    let follows = |first, second| events.iter().skip_while(|&&it| it != first).contains(&second);
    follows(Event::DeferredCompaction, Event::EagerCompaction)
        || follows(Event::PartialMerge, Event::OptimizeWithoutMerge)
        || follows(Event::UpdateColumns, Event::OptimizeWithoutMerge)
}

fn get_setting(name: &str, default: &str) -> String {
    env::var(name).unwrap_or(default.to_owned())
}

/// Returns whether the audit documents that it does not run `query`: it uses a system column.
fn uses_system_columns(query: &Query) -> bool {
    use ReadFeature::{ByAddress, ByOffset, ByRowId, ByVersion};
    query.projection.iter().any(|name| name.starts_with("_row"))
        || query
            .list_read_features()
            .iter()
            .any(|it| matches!(it, ByOffset | ByRowId | ByAddress | ByVersion))
}

/// Returns whether `query` triggers a bug that the reader has on any table, and `version` warns of it.
fn is_covered_by_warning(query: &Query, version: &VersionReport) -> bool {
    let features = query.list_read_features();
    version.warnings.iter().any(|warning| match &*warning.bug.id {
        "K28" => {
            format!("{:?}", query.filter).matches("In(").count() > 1
                && features.contains(&ReadFeature::Negation)
        }
        "K70" => features.contains(&ReadFeature::Prefilter) && query.options.batch_size == Some(1),
        _ => false,
    })
}

struct AuditComparison {
    fixture: AuditFixture,
    case_index: u64,
    counts: BTreeMap<&'static str, u64>,
    errors: Vec<String>,
}

impl AuditComparison {
    fn new(fixture: AuditFixture) -> Self {
        Self { fixture, case_index: 0, counts: BTreeMap::new(), errors: Vec::new() }
    }

    fn increment(&mut self, counter: &'static str) {
        *self.counts.entry(counter).or_default() += 1;
    }

    fn log_event(&mut self, counter: &'static str, detail: impl Display) {
        self.increment(counter);
        log_status!("case {}: {counter}: {detail}", self.case_index);
    }

    fn record_error(&mut self, counter: &'static str, detail: impl Display) {
        self.log_event(counter, detail);
        self.errors.push(format!("case {}: {counter}", self.case_index));
    }

    fn run_case(&mut self, case: &Dataset) {
        let Some(tables) = self.fixture.write_tables(case) else {
            return self.increment("cases that crashed Python");
        };
        for table in tables.iter().filter(|table| Path::new(&table.uri).exists()) {
            self.check_table(&table.uri, &table.branches);
        }
    }

    fn check_table(&mut self, uri: &str, branches: &[BranchVerdict]) {
        self.increment("tables");
        let report = match self.fixture.audit_table(uri, SMALL_TABLE_ROWS) {
            Ok(report) => report,
            Err(error) if branches.iter().all(|branch| branch.matches_model) => {
                return self.record_error("rejected", format!("{error:#}"));
            }
            Err(_) => return self.increment("unreadable for the model too"),
        };
        for branch in branches {
            self.check_verdict(branch, &report);
        }
        let status = report.get_exit_status();
        match status {
            Exit::NothingNew => self.increment("healthy"),
            Exit::Finding => self.increment("corrupt"),
            Exit::Incomplete => self.log_event("incomplete", &report),
            Exit::Failed => {
                let errors = report.iter_versions().flat_map(VersionReport::list_errors).join("; ");
                self.log_event("with unreadable files", errors);
            }
        }
        if status == Exit::Finding || self.case_index.is_multiple_of(LARGE_TABLE_INTERVAL) {
            self.compare_algorithms(uri, &report);
        }
        if matches!(status, Exit::Finding | Exit::Failed) {
            self.check_repairs(uri, &report);
        }
    }

    /// A branch on which the model has seen a wrong result must not pass.
    fn check_verdict(&mut self, branch: &BranchVerdict, report: &TableReport) {
        let version = report.iter_versions().find(|it| it.branch == branch.table_ref.branch);
        let status = version.map(VersionReport::get_exit_status);
        let (system_reads, special_reads): (Vec<_>, Vec<_>) =
            branch.failing_queries.iter().partition(|query| uses_system_columns(query));
        let is_reader_bug =
            |query: &Query| version.is_some_and(|it| is_covered_by_warning(query, it));
        let special_reads = special_reads.into_iter().filter(|query| !is_reader_bug(query));
        let mut wrong_queries = branch
            .failing_probes
            .iter()
            .chain(&branch.failing_unindexed_probes)
            .chain(special_reads);
        match (wrong_queries.next(), status) {
            (Some(_), Some(Exit::Finding | Exit::Failed)) => {}
            (Some(query), _) => self.record_error("missed", format!("{query:?}\n{report}")),
            (None, Some(Exit::Failed)) if branch.matches_model => {
                self.log_event("unreadable, though the model's queries succeed", report);
            }
            (None, Some(Exit::NothingNew)) if !system_reads.is_empty() => {
                self.increment("healthy, with a wrong read of a system column");
            }
            (None, _) => {}
        }
    }

    /// The comparison of index files must find what a query for each key finds.
    fn compare_algorithms(&mut self, uri: &str, by_queries: &TableReport) {
        self.increment("audited by both algorithms");
        let by_files = self.fixture.audit_table(uri, 0).expect("the first audit succeeded");
        let list_corruption = |report: &TableReport| {
            let checks = report.iter_versions().flat_map(VersionReport::iter_checks);
            let describe = |status: &CheckStatus| match status {
                CheckStatus::Corrupt { affected_rows, .. } => Some(format!("{affected_rows:?}")),
                _ => None,
            };
            checks.map(|check| describe(&check.status)).collect_vec()
        };
        let (files, queries) = (list_corruption(&by_files), list_corruption(by_queries));
        if !files.iter().map(Option::is_some).eq(queries.iter().map(Option::is_some)) {
            self.record_error("the algorithms disagree", format!("{by_queries}{by_files}"));
        } else if files != queries && !by_files.to_string().contains("at least") {
            self.log_event("the algorithms count differently", format!("{by_queries}{by_files}"));
        }
    }

    /// Runs a printed `statement` on a new handle, and returns the value that it assigns to `reply`.
    fn execute_statement(
        &mut self,
        uri: &str,
        version: &VersionReport,
        statement: &str,
    ) -> Result<Value, String> {
        let mut dataset = format!("lance.dataset({})", render_string(uri));
        if let Some(branch) = &version.branch {
            dataset += &format!(".checkout_version(({}, None))", render_string(branch));
        }
        self.fixture.evaluate_python(&format!("dataset = {dataset}\n{statement}"))
    }

    /// Returns the sorted row ids and distances of a scan, or the `repr` of another result.
    fn run_printed_query(
        &mut self,
        uri: &str,
        version: &VersionReport,
        query: &FailingQuery,
    ) -> Result<Value, String> {
        let statement = format!(
            "result = {}\n\
             is_scan = isinstance(result, pa.Table) and '_rowid' in result.column_names\n\
             reply = sorted([row['_rowid'], row.get('_distance')] for row in result.to_pylist()) \
             if is_scan else repr(result)",
            query.source
        );
        self.execute_statement(uri, version, &statement)
    }

    /// Runs the call that `choose_call` takes from each index, and audits the table again.
    fn apply_repairs(
        &mut self,
        uri: &str,
        report: &TableReport,
        choose_call: fn(&IndexReport) -> Option<&String>,
    ) -> TableReport {
        for version in report.iter_versions() {
            for call in version.indexes.iter().filter_map(choose_call) {
                if let Err(message) = self.execute_statement(uri, version, call) {
                    self.record_error("a repair fails", format!("{call}: {message}"));
                }
            }
        }
        self.fixture.audit_table(uri, SMALL_TABLE_ROWS).expect("the first audit succeeded")
    }

    /// Each printed query must be wrong as reported, and its result must change with the repair.
    fn check_repairs(&mut self, uri: &str, report: &TableReport) {
        let mut queries = Vec::new();
        // Wrong unindexed reads have no repair call, and a race has no repeatable result.
        for version in report.iter_versions().filter(|version| !version.has_corrupt_reads()) {
            let failing = version.iter_checks().filter_map(|check| check.failing_query.as_ref());
            for query in failing.filter(|query| !query.is_race) {
                queries.push((version, query, self.run_printed_query(uri, version, query)));
            }
        }
        let is_repaired = |report: &TableReport| {
            report.iter_versions().all(|version| {
                version.get_exit_status() == Exit::NothingNew
                    || version.error.is_some()
                    || version.has_corrupt_reads()
            })
        };
        let mut after = self.apply_repairs(uri, report, |index| index.repair.as_ref());
        if after.get_exit_status() == Exit::Incomplete {
            self.increment("incomplete after the repair");
        } else if !is_repaired(&after) {
            self.log_event("needed the fallback repair", format!("{report}{after}"));
            after = self.apply_repairs(uri, &after, |it| {
                it.fallback_repair.as_ref().or(it.repair.as_ref())
            });
            if !is_repaired(&after) {
                self.record_error("not healthy after the repair", after);
            }
        }
        for (version, query, before) in queries {
            if !matches_outcome(&before, &query.outcome) {
                self.record_error("a printed query is correct", format!("{before:?}\n{report}"));
            } else if self.run_printed_query(uri, version, query) == before {
                self.record_error("a repair changes no result", report);
            }
        }
    }
}

fn matches_outcome(result: &Result<Value, String>, outcome: &QueryOutcome) -> bool {
    let rows = result.iter().filter_map(Value::as_array).flatten();
    let count_row = |row_id: u64| rows.clone().filter(|row| row[0] == row_id).count();
    match *outcome {
        QueryOutcome::MissingRow(row_id) => result.is_ok() && count_row(row_id) == 0,
        QueryOutcome::WrongRow(row_id) => count_row(row_id) > 0,
        QueryOutcome::DuplicateRow(row_id) => count_row(row_id) > 1,
        QueryOutcome::WrongCount { actual, .. } => *result == Ok(actual.to_string().into()),
        QueryOutcome::Failure(_) => result.is_err(),
    }
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "long, and the same as in the default build")]
fn the_audit_agrees_with_the_model_and_its_repairs_work() {
    let fixture = AuditFixture::start(&get_setting("AUDIT_LANCE", FROZEN_LANCE_VERSION));
    let [seed, first_index, case_count] =
        [("AUDIT_SEED", "1"), ("AUDIT_FROM", "0"), ("AUDIT_TABLES", "60")]
            .map(|(name, default)| get_setting(name, default).parse().unwrap());
    let mut comparison = AuditComparison::new(fixture);
    let cases = (0..).map(|index| Dataset::generate(&derive_input(seed, Dataset::TARGET, index)));
    let cases = cases
        .enumerate()
        .filter(|(index, case)| is_high_risk(case) || index.is_multiple_of(LOW_RISK_INTERVAL));
    for (case_index, (_, case)) in (0..case_count).zip(cases).skip(first_index as usize) {
        comparison.case_index = case_index;
        comparison.run_case(&case);
        let done_count = case_index + 1;
        if done_count.is_multiple_of(100) || done_count == case_count {
            log_status!("after {done_count} cases: {:?}", comparison.counts);
        }
    }
    if env::var_os("AUDIT_KEEP").is_some() {
        std::mem::forget(comparison.fixture);
    }
    assert_eq!(comparison.errors, [""; 0]);
    assert!(comparison.counts.contains_key("corrupt") && comparison.counts.contains_key("healthy"));
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "long, and the same as in the default build")]
fn the_audit_agrees_with_the_model_on_the_cases_of_known_bugs() {
    let release = get_setting("AUDIT_LANCE", "15.0.0");
    let mut comparison = AuditComparison::new(AuditFixture::start(&release));
    for (case_index, known) in (0..).zip(get_known_cases()) {
        let variant = &known.bug.variants[0];
        if variant.target == Dataset::TARGET && variant.is_present_in(&release) == Some(true) {
            log_status!("case {case_index}: {}", variant.case);
            comparison.case_index = case_index;
            comparison.run_case(&parse_case(known));
        }
    }
    log_status!("{:?}", comparison.counts);
    assert_eq!(comparison.errors, [""; 0]);
    assert!(comparison.counts["corrupt"] >= 10);
}
