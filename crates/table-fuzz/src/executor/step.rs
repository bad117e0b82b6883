//! The loop over the steps of a case, the actors' handles, and the recording of findings.

use std::rc::Rc;

use engine::finding::Finding;
use table::{
    backend::{
        Assertion, Backend, Call, Failure, FailureKind, Handle, Request, Statement, Storage,
        Transcript,
    },
    index::Expected,
};

use super::{
    Execution,
    client::{RecordingClient, create_open_request},
};
use crate::{
    arguments::{Actor, PRIMARY_ACTOR},
    case::Dataset,
    diagnose::{
        Diagnosis,
        symptoms::{self, PendingFinding},
    },
    events::{self, Event},
    model::{Applicable, LogicalTime, Session, SkipReason, Snapshot, skip_if},
    operations::{Operation, Step, drop_index::DropIndex, open::Open},
    oracles::{Symptom, to_row},
    queries::{metadata, probes},
};

/// The executor stops a case after this many findings.
const MAX_FINDINGS: usize = 6;
/// A request gets one timeout for this many rows of its case, since it may write a file per row.
const ROWS_PER_TIMEOUT: f64 = 250.0;

pub(super) struct Executor<'a> {
    pub client: RecordingClient<'a>,
    pub session: Session,
    pub time: LogicalTime,
    pub step_index: usize,
    /// Indexes on the primary actor's branch that have returned wrong results.
    pub corrupt_indexes: Vec<String>,
    /// Whether no scan has followed the last commit.
    pub has_unscanned_commit: bool,
    /// Whether a step may have committed a version that the model does not have yet.
    pub has_unverified_commit: bool,
    pub execution: Execution,
}

/// The result of a step that applied.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StepStatus {
    Succeeded,
    Failed,
}

pub fn execute_case(case: &Dataset, backend: &mut dyn Backend) -> Execution {
    let mut executor = Executor::new(case, backend);
    executor.execute_steps(case, true);
    let environment_error = executor
        .client
        .get_fatal_failure()
        .filter(|failure| failure.kind == FailureKind::Environment);
    Execution { environment_error: environment_error.map(Failure::to_string), ..executor.execution }
}

impl<'a> Executor<'a> {
    pub fn new(case: &Dataset, backend: &'a mut dyn Backend) -> Self {
        Self {
            client: RecordingClient::new(
                backend,
                if case.table.in_memory { Storage::Memory } else { Storage::Files },
                (case.count_written_rows() as f64 / ROWS_PER_TIMEOUT).max(1.0),
            ),
            session: Session::default(),
            time: 0,
            step_index: 0,
            corrupt_indexes: Vec::new(),
            has_unscanned_commit: false,
            has_unverified_commit: false,
            execution: Execution::default(),
        }
    }

    pub fn execute_steps(&mut self, case: &Dataset, drops_corrupt_indexes: bool) {
        self.execution
            .features
            .extend(events::list_table_events(case.table).into_iter().map(<&str>::from));
        self.execution.is_aborted |= self.create_table(case).is_err();
        for (index, step) in case.steps.iter().enumerate() {
            if self.must_stop() {
                self.execution.is_aborted = true;
                return;
            }
            self.step_index = index;
            match self.execute_step(step) {
                Ok(StepStatus::Succeeded) => _ = self.execution.executed_steps.insert(index),
                Ok(StepStatus::Failed) | Err(SkipReason::CaseAborted) => {}
                Err(reason) => self.execution.skipped_steps.push(reason),
            }
            for name in std::mem::take(&mut self.corrupt_indexes)
                .into_iter()
                .filter(|_| drops_corrupt_indexes)
            {
                _ = self.execute_write(PRIMARY_ACTOR, &DropIndex(name).into(), None);
            }
        }
        if self.has_unscanned_commit && !self.must_stop() {
            let latest = self.session.get_primary_branch().latest.clone();
            self.check_query_on_reader(&probes::build_full_scan(&latest), &latest);
        }
    }

    pub fn must_stop(&self) -> bool {
        self.execution.is_aborted
            || self.client.get_fatal_failure().is_some()
            || self.execution.findings.len() >= MAX_FINDINGS
    }

    fn execute_step(&mut self, Step { actor, operation }: &Step) -> Applicable<StepStatus> {
        match operation {
            Operation::Open(open) => self.open_actor(*actor, open)?,
            Operation::Check(check) => self.check_indexes(*actor, check.warm)?,
            Operation::Query(step) => self.execute_query(*actor, &step.query, step.warm)?,
            Operation::DrainReuseIndex(_) => return self.drain_reuse_index(),
            _ => return self.execute_write(*actor, operation, None),
        }
        Ok(StepStatus::Succeeded)
    }

    fn open_actor(&mut self, actor: Actor, open: &Open) -> Applicable {
        let branch = open.branch.unwrap_or(self.session.actors[&PRIMARY_ACTOR].branch);
        let latest =
            self.session.branches.get(branch).ok_or(SkipReason::BranchMissing)?.latest.clone();
        let session_owner = (!open.new_session).then_some(Handle::Actor(PRIMARY_ACTOR));
        self.move_to_latest(
            create_open_request(Handle::Actor(actor), &latest.table_ref, None, session_owner),
            &latest,
        )?;
        let state = self.session.get_actor_mut(actor);
        (state.branch, state.snapshot) = (branch, Some(latest));
        Ok(())
    }

    /// Returns the snapshot of `actor`, after moving the primary actor to the latest version.
    pub fn get_actor_snapshot(&mut self, actor: Actor) -> Applicable<Rc<Snapshot>> {
        skip_if(self.must_stop(), SkipReason::CaseAborted)?;
        let state = self.session.actors.get(&actor).ok_or(SkipReason::HandleUnknown)?;
        let latest = self.session.branches[state.branch].latest.clone();
        if state.snapshot.as_ref().is_none_or(|snapshot| snapshot.version != latest.version) {
            if actor != PRIMARY_ACTOR {
                return state.snapshot.clone().ok_or(SkipReason::HandleUnknown);
            }
            let handle = Handle::Actor(actor);
            let statements = vec![Statement::Run(Call::on(handle, "checkout_latest"))];
            self.move_to_latest(Request { handle, statements }, &latest)?;
        }
        self.session.get_actor_mut(actor).snapshot = Some(latest.clone());
        Ok(latest)
    }

    /// Sends `request`, after which its handle must be at the version of `latest`.
    fn move_to_latest(&mut self, request: Request, latest: &Snapshot) -> Applicable {
        let handle = request.handle;
        let result = self.client.send(request, &[]);
        if self.abort_on_error("open", handle, result, latest)?.version == latest.version {
            return Ok(());
        }
        let actual =
            self.client.read_rows(handle, metadata::get_version(handle)).unwrap_or_default();
        let assertion = Assertion::Rows(Expected::exactly(vec![to_row(latest.version)]));
        let finding =
            symptoms::describe_wrong_result(Symptom::HandleNotLatest, &assertion, &actual);
        self.record_finding(
            finding,
            Diagnosis::new(latest, &[]),
            self.client.get_transcript(handle, Some(assertion)),
        );
        self.execution.is_aborted = true;
        Err(SkipReason::CaseAborted)
    }

    /// Ends the case with a finding if the last request, which went through `handle`, has failed.
    pub fn abort_on_error<T>(
        &mut self,
        call: &str,
        handle: Handle,
        result: Result<T, Failure>,
        snapshot: &Snapshot,
    ) -> Applicable<T> {
        result.map_err(|failure| {
            let transcript = self.client.get_transcript(handle, None);
            self.record_finding(
                symptoms::describe_failure(call, &failure),
                Diagnosis::new(snapshot, &[]),
                transcript,
            );
            self.execution.is_aborted = true;
            SkipReason::CaseAborted
        })
    }

    pub fn record_finding(
        &mut self,
        mut finding: Box<Finding>,
        mut diagnosis: Diagnosis,
        transcript: Transcript,
    ) {
        // These events affect every branch and every index, whenever it was built.
        if self.session.has_cleaned_versions {
            diagnosis.add_global_event(Event::VersionCleanup);
        }
        if self.session.has_tagged_reuse_index {
            diagnosis.add_global_event(Event::TaggedReuseIndex);
        }
        let is_duplicate = self.execution.findings.iter().any(|earlier| {
            let is_same_crash =
                finding.cause.property.is_fatal() && earlier.finding.cause.property.is_fatal();
            is_same_crash
                || earlier.finding.cause == finding.cause
                    && earlier.diagnosis.tags == diagnosis.tags
        });
        if !is_duplicate {
            finding.step = Some(self.step_index);
            self.execution.findings.push(PendingFinding { finding, diagnosis, transcript });
        }
    }
}
