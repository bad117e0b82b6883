//! What an operation defines in order to run as one request: the call, the states and errors that
//! it allows, and its postcondition.

use std::rc::Rc;

use table::{
    backend::{AllowedError, Argument, Call, Capabilities, Handle, Statement},
    index::{Expected, Row},
};

use super::{Definition, Operation};
use crate::{
    arguments::{Actor, Filter, NewRows, TableOptions},
    events::Event,
    model::{Applicable, ErrorRule, IndexState, LogicalTime, Releases, Session, Snapshot, View},
    oracles::{
        OracleResult, ReadCheck, Symptom, Transition, Violation,
        counts::Count,
        coverage::{CoverageRule, UncoveredRows},
        to_row,
    },
    queries::{Read, metadata},
};

/// `check_txn` in Lance's conflict resolver defines which concurrent commits are incompatible.
const CONFLICT: ErrorRule = ErrorRule { pattern: AllowedError::Conflict, releases: Releases::All };
/// After a conflict Lance plans the write again on the latest schema, in which a column that the
/// request names is gone or different.
const RETRY_ON_CHANGED_COLUMN: ErrorRule =
    ErrorRule { pattern: AllowedError::AnyRejection, releases: Releases::All };
/// The retry validates its batch against a column that has become NOT NULL.
const RETRY_WRITES_NULL: ErrorRule =
    ErrorRule::with_message("declared as non-nullable", Releases::Since(11));

/// Every write also has the postcondition that rows, schema and indexes equal the model's prediction.
pub trait Write: Definition {
    /// Returns a read of the handle's version whose result the other methods need.
    fn get_prerequisite(&self, _handle: &Snapshot) -> Option<Read> {
        None
    }

    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>>;

    /// Lists the events that depend on the state of the table.
    fn list_state_events(&self, _: &StepContext) -> Vec<Event> {
        Vec::new()
    }

    /// Adds to an allowed `state` what only the running session knows.
    fn complete_prediction(&self, _state: &mut Snapshot, _: &StepContext) -> Applicable {
        Ok(())
    }

    /// Lists the allowed errors, apart from those of any write through a stale handle. After an
    /// error the table must be unchanged.
    fn list_allowed_errors(&self, _: &StepContext) -> Vec<ErrorRule> {
        Vec::new()
    }

    /// Whether the version of its handle is an argument, so that the handle is not stale.
    fn targets_old_version(&self) -> bool {
        self.starts_from_handle()
    }

    /// Whether it may affect later steps even though it commits no version.
    fn is_recorded_without_commit(&self) -> bool {
        false
    }

    /// Whether success is a finding.
    fn must_fail(&self, _: &StepContext) -> bool {
        false
    }

    /// Whether an error may follow a first commit that moved rows and changed no value.
    fn may_commit_before_error(&self, _: &StepContext) -> bool {
        false
    }

    /// Records the effect of a success on actors and branches.
    fn update_session(&self, _: CompletedWrite) {}

    /// Records what the statements before an error may have left behind.
    fn record_failure(&self, _: &mut Session) {}

    /// Forgets the prepared work that the request has consumed, whether or not it succeeded.
    fn release_prepared_work(&self, _: &mut Session) {}

    /// Lists the counts that the request must have returned.
    fn list_counts(&self, _: &Transition) -> Vec<Count> {
        Vec::new()
    }

    fn get_coverage_rule(&self, _: &Transition, _: &IndexState, _: UncoveredRows) -> CoverageRule {
        CoverageRule::Preserved
    }

    /// Checks an effect that the prediction does not describe…
    fn check_postcondition(&self, _: &Transition) -> OracleResult {
        Ok(())
    }

    /// …or lists the reads that do.
    fn list_read_checks(&self, _: &Transition) -> Vec<ReadCheck> {
        Vec::new()
    }
}

/// A step that is about to run.
pub struct StepContext<'a> {
    pub actor: Actor,
    pub step_index: usize,
    /// The snapshot of its handle.
    pub snapshot: &'a Snapshot,
    pub latest: &'a Snapshot,
    /// What `snapshot` would become without concurrent commits.
    pub isolated_result: &'a Snapshot,
    pub prerequisite: &'a [Row],
    /// All its events. `list_state_events` sees only those that do not depend on the state.
    pub events: Vec<Event>,
    pub session: &'a Session,
    pub capabilities: &'a Capabilities,
    pub major_version: u64,
}

/// A step that has succeeded, before the oracles check it.
pub struct CompletedWrite<'a> {
    pub actor: Actor,
    pub snapshot: &'a Rc<Snapshot>,
    pub reply: &'a [Row],
    pub session: &'a mut Session,
    pub allowed_states: &'a mut [Snapshot],
}

impl StepContext<'_> {
    pub fn get_handle(&self) -> Handle {
        Handle::Actor(self.actor)
    }

    pub fn has_event(&self, event: Event) -> bool {
        self.events.contains(&event)
    }

    pub fn is_handle_stale(&self) -> bool {
        self.snapshot.version != self.latest.version
    }

    /// Whether its handle or its prepared work is older than another commit.
    pub fn is_concurrent(&self) -> bool {
        self.has_event(Event::StaleHandle) || self.has_event(Event::OutdatedWork)
    }

    /// Whether a commit has come since the snapshot `source`, from which work was prepared.
    pub fn is_outdated(&self, source: &Snapshot) -> bool {
        let mut events = self.latest.list_events_since(source.time);
        events.any(|event| !matches!(event, Event::Prewarm | Event::Tag | Event::Rejection))
    }

    pub fn render_filter(&self, filter: &Filter) -> Applicable<String> {
        Ok(self.snapshot.resolve_filter(filter)?.render_sql())
    }

    /// Returns the reference to the handle's version that tags, branches and clones take.
    pub fn get_version_reference(&self) -> Argument {
        let version = metadata::get_version(self.get_handle()).call.into();
        match &self.snapshot.table_ref.branch {
            None => version,
            Some(branch) => Argument::Tuple(vec![branch.into(), version]),
        }
    }
}

impl Operation {
    /// Lists the states that a success may produce, the most probable first.
    ///
    /// Lance gives snapshot isolation: a write selects its rows in its own version, or in the latest
    /// one after a retry. It must retry if a concurrent commit has deselected one of its rows.
    pub fn list_allowed_states(
        &self,
        handle: &Snapshot,
        latest: &Snapshot,
        time: LogicalTime,
    ) -> Applicable<Vec<Snapshot>> {
        let view = View { handle, latest, selection: handle, time };
        let first_attempt = self.predict_snapshot(view)?;
        if handle.version == latest.version {
            return Ok(vec![first_attempt]);
        }
        let retry = self.predict_snapshot(View { selection: latest, ..view })?;
        let arguments = self.get_arguments();
        if let Some(filter) = arguments.filter {
            let predicate = handle.resolve_filter(filter)?;
            // The filter of a merge applies only to the rows outside its source.
            let mut keys = handle.select_keys(&predicate);
            keys.retain(|key| arguments.keys.is_none_or(|source_keys| !source_keys.contains(key)));
            if keys.into_iter().any(|key| handle.is_deselected_in(latest, key, &predicate)) {
                return Ok(vec![retry]);
            }
        }
        Ok(vec![first_attempt, retry])
    }

    /// Lists the errors that any write may return because of a concurrent commit.
    pub fn list_concurrency_errors(&self, context: &StepContext) -> Vec<ErrorRule> {
        if !context.is_concurrent() {
            return Vec::new();
        }
        let named_columns = self.list_named_columns();
        let writes_whole_rows =
            self.get_arguments().rows.is_some() || matches!(self, Self::MergeInsert(_));
        let has_changed_column = context.snapshot.columns.iter().any(|column| {
            (writes_whole_rows || named_columns.contains(&column.declared_name.as_str()))
                && !context.latest.columns.contains(column)
        });
        let mut rules = vec![CONFLICT];
        if has_changed_column {
            rules.extend([RETRY_ON_CHANGED_COLUMN, RETRY_WRITES_NULL]);
        }
        rules
    }
}

/// Adds the keywords that shape new data files to a call of `write_dataset` or `insert`.
pub fn with_write_options(call: Call, rows: &NewRows, options: TableOptions) -> Call {
    let needs_several_fragments = rows.rows_per_fragment < rows.count_rows();
    call.with_option("max_rows_per_file", needs_several_fragments.then_some(rows.rows_per_fragment))
        .with_flag("enable_stable_row_ids", options.stable_row_ids)
        .with_option(
            "data_storage_version",
            options.file_version.map(|version| version.to_string()),
        )
}

/// The postcondition of an operation that always commits.
pub fn require_new_version(transition: &Transition) -> OracleResult {
    if transition.observed.version > transition.latest.version {
        return Ok(());
    }
    let expected = Expected::Excluding(to_row(transition.observed.version));
    let actual = vec![to_row(transition.observed.version)];
    Err(Violation::from_read(
        Symptom::NoEffect,
        metadata::get_version(Handle::Reader),
        expected,
        actual,
    ))
}
