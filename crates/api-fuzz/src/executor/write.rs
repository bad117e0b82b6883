//! Runs a write, reads the table through a fresh handle, and applies the oracles.

use std::rc::Rc;

use table::{
    backend::{Failure, FailureKind},
    index::Value,
};

use super::{
    compare::{check_frame, check_written_rows, compare_states},
    reference::{REFERENCE, ReferenceKind},
    run::{BoundStep, CaseExecutor},
    session::{COUNTS, is_too_new},
    symptom::{ApiSymptom, FailedCheck, TranscriptLine},
};
use crate::{
    case::ApiCall,
    data::NullPolicy,
    model::{
        AllowedRejections, CommitReplay, HANDLE_NAMES, HandleRecord, ObservedState, StepPlan,
        TableRecord, WriteEffect, WriteFrame, WritePlan,
    },
};

impl CaseExecutor<'_> {
    pub fn create_first_table(&mut self, plan: &WritePlan) {
        match self.session.run_write(&plan.source) {
            Ok(_) => {
                self.transcript.push(TranscriptLine {
                    step_index: self.step_index,
                    source: plan.source.clone(),
                    has_failed: false,
                });
                self.add_created_table(0, plan);
            }
            Err(failure) if ApiSymptom::of_failure(&failure).is_some() => {
                self.report_error(&plan.source, failure, true)
            }
            Err(_) => self.skip("Lance rejects the schema"),
        }
    }

    pub fn execute_write(&mut self, bound: &BoundStep, plan: &WritePlan) {
        let result = self.session.run_write(&plan.source);
        if let Err(failure) = &result {
            self.check_rejection(bound, plan, failure);
        }
        self.transcript.push(TranscriptLine {
            step_index: self.step_index,
            source: plan.source.clone(),
            has_failed: result.is_err(),
        });
        if self.session.has_ended {
            return;
        }
        match (result, &plan.effect) {
            // The table may be dropped and not created again.
            (Err(_), WriteEffect::Created(_)) => return self.tables.clear(),
            (Err(_), _) => self.check_unchanged(bound.table_index, ApiSymptom::ChangedByFailure),
            (Ok(counts), _) => {
                self.execution.features.push(bound.step.call.get_name());
                self.check_effect(bound, plan, &counts);
                if !self.execution.is_aborted && !bound.is_orphaned {
                    plan.postconditions.iter().for_each(|identity| self.check_identity(identity));
                }
            }
        }
        for table_index in (0..self.tables.len()).filter(|&index| index != bound.table_index) {
            self.check_unchanged(table_index, ApiSymptom::OtherVersion);
        }
        // A write moves its handle, also if it fails after a retry.
        if let Some(handle) = &mut self.handles[bound.handle_index]
            && let Ok(version) =
                self.session.evaluate(&format!("{}.version", HANDLE_NAMES[bound.handle_index]))
        {
            handle.version = version;
            handle.is_untracked |= self.tables[handle.table_index].is_deleted
                && handle.table_index == bound.table_index;
        }
    }

    fn is_stale(&self, bound: &BoundStep) -> bool {
        bound.is_orphaned || bound.commit_index + 1 < self.tables[bound.table_index].history.len()
    }

    fn check_rejection(&mut self, bound: &BoundStep, plan: &WritePlan, failure: &Failure) {
        let must_succeed = self.must_succeed(bound, plan, failure);
        if must_succeed || ApiSymptom::of_failure(failure).is_some() {
            self.report_error(&plan.source, failure.clone(), !must_succeed);
        } else {
            self.skip("Lance rejects the call");
        }
    }

    fn must_succeed(&mut self, bound: &BoundStep, plan: &WritePlan, failure: &Failure) -> bool {
        let AllowedRejections::AsReference(substrings) = plan.rejections else { return false };
        let is_stale = self.is_stale(bound);
        // A conflict is the one error that a concurrent commit may add.
        if bound.is_orphaned
            || is_stale && failure.kind == FailureKind::Conflict
            || is_too_new(failure)
            || substrings.iter().any(|text| failure.message.contains(text))
        {
            return false;
        }
        // These are valid on any table, also on one whose rows Lance refuses to write again.
        let is_default_compaction = matches!(bound.step.call, ApiCall::Compact(_))
            && bound.step.options == Default::default();
        if is_default_compaction || matches!(plan.effect, WriteEffect::Opened { .. }) {
            return true;
        }
        let latest = is_stale.then(|| self.tables[bound.table_index].get_latest().clone());
        [&bound.state].into_iter().chain(&latest).all(|state| {
            matches!(self.write_reference(bound, state, ReferenceKind::Faithful), Some(Ok(_)))
        })
    }

    /// Renders `bound` for the reference table, as the step's handle has seen the table.
    pub fn render_for_reference(&self, bound: &BoundStep, kind: ReferenceKind) -> Option<String> {
        let StepPlan::Write(plan) = self.create_plan(bound, Some(kind))? else { return None };
        Some(plan.source)
    }

    /// Runs `bound` on a reference table that holds `state`. Returns `None` if there can be none.
    pub fn write_reference(
        &mut self,
        bound: &BoundStep,
        state: &Rc<ObservedState>,
        kind: ReferenceKind,
    ) -> Option<Result<Value, Failure>> {
        let source = self.render_for_reference(bound, kind)?;
        self.reference
            .prepare_write(&mut self.session, state, kind)
            .then(|| self.session.run_write(&source))
    }

    fn check_effect(&mut self, bound: &BoundStep, plan: &WritePlan, counts: &Value) {
        let table_index = bound.table_index;
        match &plan.effect {
            WriteEffect::Created(_) => {
                self.delete_tables(|table| table.uri == "uri");
                self.add_created_table(bound.handle_index, plan);
            }
            &WriteEffect::Opened { table_index } => {
                self.handles[bound.handle_index] = Some(HandleRecord::new(table_index, 0));
            }
            WriteEffect::Forked { uri, branch, shares_files, state } => {
                let origin = shares_files.then_some(table_index);
                let table = TableRecord {
                    uri: uri.clone(),
                    branch: branch.clone(),
                    origin,
                    history: Vec::new(),
                    is_deleted: false,
                };
                if let Some(copy) = self.add_table(table, HANDLE_NAMES.len() - 1, Some(state)) {
                    let expression = self.tables[self.tables.len() - 1].render_open(None);
                    self.report(
                        ApiSymptom::CopiedVersion,
                        compare_states(&expression, &copy, state),
                    );
                }
            }
            &WriteEffect::BranchDeleted { table_index } => {
                let TableRecord { uri, branch, .. } = &self.tables[table_index];
                let (uri, branch) = (uri.clone(), branch.clone());
                self.delete_tables(|table| table.uri == uri && table.branch == branch);
            }
            // Nothing is promised for a deleted table. The caller checks its successor.
            _ if self.tables[table_index].is_deleted => {}
            WriteEffect::Unchanged => {
                self.check_commit(
                    table_index,
                    plan,
                    CommitReplay::Nothing,
                    None,
                    ApiSymptom::ChangedByMaintenance,
                );
            }
            WriteEffect::Restored(state) => {
                self.check_commit(
                    table_index,
                    plan,
                    CommitReplay::Reset,
                    Some(state),
                    ApiSymptom::CopiedVersion,
                );
            }
            WriteEffect::Changed(frame) => self.check_change(bound, frame, counts),
        }
    }

    fn check_change(&mut self, bound: &BoundStep, frame: &WriteFrame, counts: &Value) {
        let Some(state) = self.observe_latest(bound.table_index) else { return };
        let table = &self.tables[bound.table_index];
        let (expression, before) = (table.render_open(None), table.get_latest().clone());
        let has_failed = if self.is_stale(bound) {
            let check = self.check_serial_orders(bound, frame, &state);
            self.report(ApiSymptom::NotSerializable, check)
        } else {
            // Files before version 2.1 do not store every null, and a write may choose their version.
            let is_lossless = bound
                .step
                .options
                .get("data_storage_version")
                .and_then(|it| it.as_str())
                .is_none_or(|version| NullPolicy::of_file_version(version) == NullPolicy::All);
            let written_rows = frame.written_rows.as_ref().filter(|_| is_lossless);
            self.report(ApiSymptom::OutsideFrame, check_frame(&expression, &before, &state, frame))
                || self.report(
                    ApiSymptom::WrittenRows,
                    written_rows.and_then(|rows| check_written_rows(&expression, &state, rows)),
                )
                || self.compare_with_reference(bound, &expression, &state, counts)
        };
        // Without a new version, the history cannot hold the wrong state.
        self.execution.is_aborted |= has_failed && state.version == before.version;
        let replay = self.render_for_reference(bound, ReferenceKind::Plain).map_or(
            CommitReplay::Reset,
            |source| CommitReplay::Source {
                source,
                joins_on_primary_key: frame.joins_on_primary_key,
            },
        );
        self.record_commit(bound.table_index, state, replay);
    }

    /// Returns whether it has reported a difference.
    fn compare_with_reference(
        &mut self,
        bound: &BoundStep,
        expression: &str,
        state: &ObservedState,
        counts: &Value,
    ) -> bool {
        let expected_counts = match self.write_reference(bound, &bound.state, ReferenceKind::Plain)
        {
            Some(Ok(counts)) => counts,
            Some(Err(failure)) if ApiSymptom::of_failure(&failure).is_none() => {
                let line = self.transcript.pop().expect("the write is in the transcript");
                self.report(
                    ApiSymptom::MissingRejection,
                    Some(FailedCheck::Rejection { source: line.source.clone(), failure }),
                );
                self.transcript.push(line);
                return true;
            }
            _ => {
                self.skip("the reference table fails");
                return false;
            }
        };
        let Ok(expected) = self.session.observe(REFERENCE) else {
            self.skip("the reference table fails");
            return false;
        };
        let count_check = (*counts != expected_counts).then(|| FailedCheck::Equal {
            expression: COUNTS.to_owned(),
            expected: expected_counts.render_python(),
            actual: counts.render_python(),
        });
        self.report(ApiSymptom::WriteResult, compare_states(expression, state, &expected.state))
            || self.report(ApiSymptom::WriteCounts, count_check)
    }
}
