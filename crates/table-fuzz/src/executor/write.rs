//! Predicts a write, sends it, and passes the result to the oracles.

use std::rc::Rc;

use table::{
    backend::{AllowedError, Assertion, Failure, Handle, Reply, Request, Statement, Variable},
    index::{PredicateOp, Row, Value},
};

use super::step::{Executor, StepStatus};
use crate::{
    arguments::{Actor, Filter, FilterExt, KEY, PRIMARY_ACTOR},
    case::Dataset,
    diagnose::{Diagnosis, symptoms},
    events::Event,
    model::{Applicable, BranchState, ErrorRule, Snapshot, View},
    operations::{
        CompletedWrite, Operation, StepContext, Write, overwrite::Overwrite,
        recreate::create_table_call,
    },
    oracles::Symptom,
    queries::Query,
};

/// A write that has been sent, as the oracles need it.
pub(super) struct WriteAttempt<'a> {
    pub actor: Actor,
    pub operation: &'a Operation,
    pub write: &'a dyn Write,
    /// The snapshot of the actor's handle before the write.
    pub handle: Rc<Snapshot>,
    /// The latest snapshot of its branch before the write.
    pub latest: Rc<Snapshot>,
    /// The states that it may have produced, the most probable first.
    pub allowed_states: Vec<Snapshot>,
    pub prerequisite: Vec<Row>,
    /// It is `None` until the write has succeeded.
    pub reply: Option<Reply>,
    pub may_commit_before_error: bool,
}

/// A write that is ready to send.
struct PreparedWrite<'a> {
    attempt: WriteAttempt<'a>,
    request: Request,
    allowed_errors: Vec<AllowedError>,
    must_fail: bool,
}

impl Executor<'_> {
    pub fn create_table(&mut self, case: &Dataset) -> Applicable {
        let empty = Rc::new(Snapshot::create_empty(case.table, &case.columns));
        let write = Overwrite(case.rows.clone());
        let operation = &Operation::from(write.clone());
        let created = operation.predict_snapshot(View::without_concurrency(&empty, 0))?;
        let handle = Handle::Actor(PRIMARY_ACTOR);
        let statements = vec![Statement::Assign(
            Variable::Handle(handle),
            create_table_call(&empty, &case.rows),
        )];
        let result = self.client.send(Request { handle, statements }, &[]);
        let reply = self.abort_on_error("create", handle, result, &created)?;
        self.session.branches.push(BranchState { latest: empty.clone(), ..BranchState::default() });
        self.session.get_actor_mut(PRIMARY_ACTOR);
        let created = self.verify_write(&WriteAttempt {
            actor: PRIMARY_ACTOR,
            operation,
            write: &write,
            handle: empty.clone(),
            latest: empty,
            allowed_states: vec![created],
            prerequisite: Vec::new(),
            reply: Some(reply),
            may_commit_before_error: false,
        })?;
        self.session.get_actor_mut(PRIMARY_ACTOR).snapshot = Some(created);
        Ok(())
    }

    /// Executes `operation`, as a part of the step with the event `composite` if there is one.
    pub fn execute_write(
        &mut self,
        actor: Actor,
        operation: &Operation,
        composite: Option<Event>,
    ) -> Applicable<StepStatus> {
        let PreparedWrite { mut attempt, request, allowed_errors, must_fail } =
            self.prepare_write(actor, operation, composite)?;
        let status = match self.client.send(request, &allowed_errors) {
            Ok(reply) => {
                if must_fail {
                    let finding = symptoms::describe_wrong_result(
                        Symptom::MissingRejection,
                        &Assertion::Rejection,
                        &reply.rows,
                    );
                    let transcript = self
                        .client
                        .get_transcript(Handle::Actor(actor), Some(Assertion::Rejection));
                    self.record_finding(
                        finding,
                        Diagnosis::new(&attempt.allowed_states[0], &[]),
                        transcript,
                    );
                }
                self.complete_write(&mut attempt, reply).map(|()| StepStatus::Succeeded)
            }
            Err(failure) => {
                let is_allowed = allowed_errors.iter().any(|allowed| allowed.matches(&failure));
                self.handle_failure(&mut attempt, &failure, is_allowed).map(|()| StepStatus::Failed)
            }
        };
        attempt.write.release_prepared_work(&mut self.session);
        status
    }

    fn prepare_write<'a>(
        &mut self,
        actor: Actor,
        operation: &'a Operation,
        composite: Option<Event>,
    ) -> Applicable<PreparedWrite<'a>> {
        let write = operation.as_write().expect("the caller dispatches the other operations");
        let handle = self.get_actor_snapshot(actor)?;
        let latest = self.session.branches[self.session.actors[&actor].branch].latest.clone();
        self.time += 1;
        let mut allowed_states = operation.list_allowed_states(&handle, &latest, self.time)?;
        let is_stale = handle.version != latest.version;
        let isolated_result = match is_stale {
            true => operation.predict_snapshot(View::without_concurrency(&handle, self.time))?,
            false => allowed_states[0].clone(),
        };
        let mut prerequisite = Vec::new();
        if let Some(read) = write.get_prerequisite(&handle) {
            self.open_reader(&handle)?;
            let result = self.client.read_rows(Handle::Reader, read);
            prerequisite = self.abort_on_error("list_layout", Handle::Reader, result, &handle)?;
        }

        let mut context = StepContext {
            actor,
            step_index: self.step_index,
            snapshot: &handle,
            latest: &latest,
            isolated_result: &isolated_result,
            prerequisite: &prerequisite,
            events: operation.list_events(),
            session: &self.session,
            capabilities: self.client.get_capabilities(),
            major_version: self.client.get_major_version(),
        };
        let statements = write.create_statements(&context)?;
        context
            .events
            .extend((is_stale && !write.targets_old_version()).then_some(Event::StaleHandle));
        context.events.extend(write.list_state_events(&context).into_iter().chain(composite));
        for state in &mut allowed_states {
            state.time = self.time;
            state.operation = Some(operation.get_name());
            state.events.clone_from(&context.events);
            state.written_columns = operation.list_written_columns(&handle);
            state.parent =
                Some(if operation.starts_from_handle() { &handle } else { &latest }.clone());
            write.complete_prediction(state, &context)?;
        }
        let mut rules = operation.list_concurrency_errors(&context);
        rules.extend(write.list_allowed_errors(&context));
        let allowed_errors = ErrorRule::select(rules, context.major_version);
        let (must_fail, may_commit_before_error) =
            (write.must_fail(&context), write.may_commit_before_error(&context));
        let attempt = WriteAttempt {
            actor,
            operation,
            write,
            handle,
            latest,
            allowed_states,
            prerequisite,
            reply: None,
            may_commit_before_error,
        };
        Ok(PreparedWrite {
            attempt,
            request: Request { handle: Handle::Actor(actor), statements },
            allowed_errors,
            must_fail,
        })
    }

    fn complete_write(&mut self, attempt: &mut WriteAttempt, reply: Reply) -> Applicable {
        attempt.write.update_session(CompletedWrite {
            actor: attempt.actor,
            snapshot: &attempt.handle,
            reply: &reply.rows,
            session: &mut self.session,
            allowed_states: &mut attempt.allowed_states,
        });
        let handle_version = reply.version;
        attempt.reply = Some(reply);
        let latest = self.verify_write(attempt)?;
        // An operation that commits several times may leave its handle at a version in between.
        let snapshot = [latest, attempt.handle.clone()]
            .into_iter()
            .find(|snapshot| snapshot.version == handle_version);
        self.session.get_actor_mut(attempt.actor).snapshot = snapshot;
        Ok(())
    }

    /// Records `failure` unless it `is_allowed`, and checks that the table is unchanged.
    fn handle_failure(
        &mut self,
        attempt: &mut WriteAttempt,
        failure: &Failure,
        is_allowed: bool,
    ) -> Applicable {
        // The handle may or may not have moved.
        self.session.get_actor_mut(attempt.actor).snapshot = None;
        attempt.write.record_failure(&mut self.session);
        if is_allowed {
            self.execution.features.push(Event::Rejection.into());
            self.execution.rejected_steps.insert(self.step_index);
        } else {
            let transcript = self.client.get_transcript(Handle::Actor(attempt.actor), None);
            if failure.kind.is_fatal() || !self.check_row_selection(attempt) {
                let finding = symptoms::describe_failure(attempt.operation.get_name(), failure);
                self.record_finding(
                    finding,
                    Diagnosis::new(&attempt.allowed_states[0], &[]),
                    transcript,
                );
            }
        }
        let attempted = &attempt.allowed_states[0];
        attempt.allowed_states = vec![Snapshot {
            time: self.time,
            operation: attempted.operation,
            events: [&attempted.events[..], &[Event::Rejection]].concat(),
            parent: Some(attempt.latest.clone()),
            ..attempt.latest.create_successor()
        }];
        // These consist of several steps, and the model cannot tell at which one they failed.
        self.execution.is_aborted |=
            matches!(attempt.operation, Operation::Recreate(_) | Operation::CreateBranch(_));
        if self.must_stop() { Ok(()) } else { self.verify_write(attempt).map(drop) }
    }

    /// Runs the reads by which a write selects its rows, and returns whether one gave a finding. That
    /// read is then the cause of the wrong write.
    pub fn check_row_selection(&mut self, attempt: &WriteAttempt) -> bool {
        let mut filters = Vec::from_iter(attempt.operation.get_arguments().filter.cloned());
        if let Operation::MergeInsert(merge) = attempt.operation {
            filters.push(Filter::on_column(
                KEY,
                PredicateOp::In(merge.ids.clone().map(Value::Int).collect()),
            ));
        }
        self.has_unverified_commit = true;
        let has_finding = filters.into_iter().map(Query::from_filter).any(|query| {
            [&attempt.handle, &attempt.latest]
                .into_iter()
                .any(|snapshot| self.check_query_on_reader(&query, snapshot))
        });
        self.has_unverified_commit = false;
        has_finding
    }
}
