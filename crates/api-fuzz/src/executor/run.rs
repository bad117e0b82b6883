//! Runs a case step by step.

use std::rc::Rc;

use pylance::Wheel;
use table::backend::Failure;

use super::{
    reference::{REFERENCE, ReferenceKind, ReferenceTable, remove_encodings},
    session::PythonSession,
    symptom::{ApiFailure, ApiSymptom, FailedCheck, TranscriptLine},
};
use crate::{
    case::{ApiCall, ApiStep, TableApiCase},
    model::{
        HANDLE_NAMES, HandleRecord, Identity, ObservedState, PlanContext, StepPlan, TableRecord,
    },
};

/// The results of one case.
#[derive(Default)]
pub struct ApiExecution {
    pub failures: Vec<ApiFailure>,
    /// The name of each step that Lance accepted.
    pub features: Vec<&'static str>,
    /// Why a step was not run or not compared.
    pub skipped_steps: Vec<&'static str>,
    /// The index of the last step that was sent to Lance.
    pub last_executed_step: Option<usize>,
    pub compared_row_count: u64,
    /// Whether the case ended early, because the table or the child process was lost.
    pub is_aborted: bool,
    pub environment_error: Option<String>,
}

pub struct CaseExecutor<'a> {
    pub session: PythonSession<'a>,
    pub reference: ReferenceTable,
    pub tables: Vec<TableRecord>,
    pub handles: [Option<HandleRecord>; HANDLE_NAMES.len()],
    pub transcript: Vec<TranscriptLine>,
    pub execution: ApiExecution,
    pub step_index: usize,
}

/// A step with the handle that it goes through.
pub struct BoundStep<'a> {
    pub step: &'a ApiStep,
    /// The handle that the step calls or assigns.
    pub handle_index: usize,
    pub source_handle_index: usize,
    pub table_index: usize,
    /// The index of the handle's version in the table's history.
    pub commit_index: usize,
    pub state: Rc<ObservedState>,
    /// Whether the handle's version or table is gone, so that any call may fail.
    pub is_orphaned: bool,
    /// See [`HandleRecord::is_untracked`].
    pub is_untracked: bool,
}

pub fn execute_case(case: &TableApiCase, wheel: &mut Wheel) -> ApiExecution {
    let session = match PythonSession::start(wheel) {
        Ok(session) => session,
        Err(failure) => {
            return ApiExecution {
                environment_error: Some(failure.message),
                ..ApiExecution::default()
            };
        }
    };
    let mut executor = CaseExecutor {
        session,
        reference: ReferenceTable::default(),
        tables: Vec::new(),
        handles: Default::default(),
        transcript: Vec::new(),
        execution: ApiExecution::default(),
        step_index: 0,
    };
    for (index, step) in case.steps.iter().enumerate() {
        executor.step_index = index;
        executor.execute_step(step);
        executor.execution.is_aborted |= executor.session.has_ended;
        if executor.execution.is_aborted || executor.tables.is_empty() {
            break;
        }
    }
    ApiExecution { environment_error: executor.session.environment_error, ..executor.execution }
}

impl CaseExecutor<'_> {
    fn execute_step(&mut self, step: &ApiStep) {
        let Some(bound) = self.bind_step(step) else {
            if let ApiCall::Create(call) = &step.call {
                self.execution.last_executed_step = Some(self.step_index);
                self.create_first_table(&call.create_first_plan(HANDLE_NAMES[0], &step.options));
            }
            return;
        };
        let Some(plan) = self.create_plan(&bound, None) else {
            return self.skip("does not apply to the table");
        };
        self.execution.last_executed_step = Some(self.step_index);
        let earlier_failure_count = self.execution.failures.len();
        match plan {
            StepPlan::Write(plan) => self.execute_write(&bound, &plan),
            _ if bound.is_untracked => self.skip("the handle's version is gone"),
            StepPlan::Read(plan) => self.execute_read(&bound, &plan),
            StepPlan::Identity(_) | StepPlan::Derived { .. } if bound.is_orphaned => {
                self.skip("the handle's version is gone");
            }
            StepPlan::Identity(identity) => {
                self.check_identity(&identity);
                self.execution.features.push(step.call.get_name());
            }
            StepPlan::Derived { expression, expected, relation } => {
                self.execute_derived_read(&bound, &expression, expected, relation);
            }
        }
        let is_relative = |failure: &ApiFailure| {
            failure.step_index == self.step_index && failure.symptom.is_relative_to_reference()
        };
        if self.execution.failures[earlier_failure_count..].iter().any(is_relative)
            && !self.reference.can_hold(&mut self.session, &bound.state)
        {
            self.execution.failures.retain(|failure| !is_relative(failure));
            self.skip("the reference table cannot hold the rows");
        }
    }

    /// Returns `None` before the table exists.
    fn bind_step<'s>(&self, step: &'s ApiStep) -> Option<BoundStep<'s>> {
        let source_handle_index = if self.handles[step.handle].is_some() { step.handle } else { 0 };
        let HandleRecord { table_index, version, is_untracked } =
            self.handles[source_handle_index]?;
        let table = &self.tables[table_index];
        let commit_index = table.find_commit(version);
        let opens_handle = matches!(step.call, ApiCall::Open(_) | ApiCall::Create(_));
        Some(BoundStep {
            step,
            handle_index: if opens_handle { step.handle } else { source_handle_index },
            source_handle_index,
            table_index,
            commit_index,
            is_untracked,
            state: table.history[commit_index].state.clone(),
            is_orphaned: table.is_deleted || table.history[commit_index].is_expired,
        })
    }

    /// Renders `bound` for the table under test, or for a reference table of that kind.
    pub fn create_plan(
        &self,
        bound: &BoundStep,
        reference: Option<ReferenceKind>,
    ) -> Option<StepPlan> {
        let get_name =
            |index: usize| if reference.is_some() { REFERENCE } else { HANDLE_NAMES[index] };
        let ApiStep { call, options, .. } = bound.step;
        let (state, options) = match reference {
            Some(ReferenceKind::Plain) => {
                (&remove_encodings(&bound.state), &options.omit(call.list_neutral_options()))
            }
            _ => (&*bound.state, options),
        };
        call.create_plan(&PlanContext {
            handle: get_name(bound.handle_index),
            source_handle: get_name(bound.source_handle_index),
            state,
            tables: &self.tables,
            table_index: bound.table_index,
            options,
            is_reference: reference.is_some(),
        })
    }

    pub fn skip(&mut self, reason: &'static str) {
        self.execution.skipped_steps.push(reason);
    }

    /// Records `check`, if there is one, after the statements so far. Returns whether there is one.
    pub fn report(&mut self, symptom: ApiSymptom, check: Option<FailedCheck>) -> bool {
        let (step_index, has_failed) = (self.step_index, check.is_some());
        let create_failure =
            |check| ApiFailure { step_index, symptom, transcript: self.transcript.clone(), check };
        self.execution.failures.extend(check.map(create_failure));
        has_failed
    }

    /// Reports that `source` has failed. A panic or an internal error is reported as such.
    pub fn report_error(&mut self, source: &str, failure: Failure, allows_rejection: bool) {
        let symptom = ApiSymptom::of_failure(&failure).unwrap_or(ApiSymptom::Error);
        self.report(
            symptom,
            Some(FailedCheck::Success { source: source.to_owned(), failure, allows_rejection }),
        );
    }

    pub fn check_identity(&mut self, Identity { actual, expected }: &Identity) {
        let source = format!("[({actual}), ({expected})]");
        match self.session.evaluate::<[serde_json::Value; 2]>(&source) {
            Ok([actual_value, expected_value]) if actual_value != expected_value => {
                let (expression, expected) = (actual.clone(), expected.clone());
                let actual = format!("{actual_value} instead of {expected_value}");
                self.report(
                    ApiSymptom::Postcondition,
                    Some(FailedCheck::Equal { expression, expected, actual }),
                );
            }
            Ok(_) => {}
            Err(failure) if failure.kind == table::backend::FailureKind::Unsupported => {
                self.skip("this Lance does not support the call");
            }
            Err(failure) => self.report_error(&source, failure, false),
        }
    }
}
