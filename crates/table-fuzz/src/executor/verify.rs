//! Reads the table after a write, and applies the oracles.

use std::rc::Rc;

use arrow_schema::SchemaRef;
use engine::{address::FragmentId, finding::FragmentRewrite};
use itertools::Itertools;
use table::{
    backend::{Capability, Handle},
    index::Row,
};

use super::{client::VersionedRead, step::Executor, write::WriteAttempt};
use crate::{
    diagnose::{Diagnosis, symptoms},
    events::Event,
    model::{Applicable, Layout, RowChange, SkipReason, Snapshot},
    operations::Effect,
    oracles::{
        AssertedRequest, OracleResult, ReadCheck, Transition, Violation, counts, coverage,
        index_set, rejection, reuse_index, rows, schema, system_columns,
    },
    queries::{Query, Read, metadata},
};

/// What the reader returns for the table after a write.
struct Observation {
    version: u64,
    layout: Layout,
    rows: Vec<Row>,
    /// It is `None` if no scan was needed.
    schema: Option<SchemaRef>,
    /// Whether the version and the prediction are both the same as before.
    is_unchanged: bool,
}

impl Executor<'_> {
    /// Checks the table after `attempt`, and returns the latest snapshot of the actor's branch.
    pub fn verify_write(&mut self, attempt: &WriteAttempt) -> Applicable<Rc<Snapshot>> {
        let branch = self.session.actors[&attempt.actor].branch;
        let previous = self.session.branches[branch].latest.clone();
        let observation = self.observe_table(attempt, &previous)?;
        let states = match rows::find_matching_states(&attempt.allowed_states, &observation.rows) {
            Ok(states) => states,
            Err(violation) => {
                if !self.check_row_selection(attempt) {
                    let expected = Snapshot {
                        version: observation.version,
                        ..attempt.allowed_states[0].clone()
                    };
                    self.record_violation(attempt, *violation, &expected);
                }
                self.execution.is_aborted = true;
                return Err(SkipReason::CaseAborted);
            }
        };
        // Two states may have the same rows and differ in which of them count as updated.
        let candidates = states.into_iter().map(|predicted| {
            let observed = apply_observation(predicted, &observation);
            let violations =
                self.apply_oracles(attempt, predicted, &observed, observation.schema.as_ref());
            (predicted, observed, violations)
        });
        let (predicted, mut observed, mut violations) = candidates
            .take_while_inclusive(|(.., violations)| !violations.is_empty())
            .min_by_key(|(.., violations)| violations.len())
            .expect("at least one state matches");

        let is_rejected = is_rejected(attempt, predicted, &observed);
        let before = predicted.parent.as_deref().unwrap_or(&attempt.latest);
        if attempt.reply.is_some() {
            for check in attempt
                .write
                .list_read_checks(&self.create_transition(attempt, predicted, &observed))
            {
                violations.extend(self.run_read_check(check, &observed)?.err());
            }
        }
        if observed.has_event(Event::DeferredCompaction)
            && !is_rejected
            && !observation.is_unchanged
        {
            violations.extend(self.check_reuse_index(before, &observed)?.err());
        }
        for violation in violations {
            self.record_violation(attempt, *violation, &observed);
        }
        if observation.is_unchanged
            && !(attempt.reply.is_some() && attempt.write.is_recorded_without_commit())
        {
            return Ok(previous);
        }

        index_set::adopt_listed_indexes(
            &mut observed,
            &attempt.handle,
            self.session.has_tagged_reuse_index,
        );
        if is_rejected {
            (observed.events, observed.operation) = (vec![Event::Rejection], None);
        } else {
            self.execution.features.extend(observed.events.iter().map(<&str>::from));
        }
        self.execution.rewrites.extend(describe_rewrite(
            attempt.operation.get_name(),
            before,
            &observed,
        ));
        let state = &mut self.session.branches[branch];
        state.assigned_row_ids.extend(observed.rows.values().map(|row| row.system_values.row_id));
        state.latest = Rc::new(observed);
        Ok(state.latest.clone())
    }

    fn observe_table(
        &mut self,
        attempt: &WriteAttempt,
        previous: &Snapshot,
    ) -> Applicable<Observation> {
        let expected = &attempt.allowed_states[0];
        let result = self.client.open_reader(&expected.table_ref, None);
        let version = self.abort_on_error("open", Handle::Reader, result, expected)?;
        let has_same_content = |state: &Snapshot| {
            state.columns == previous.columns
                && state
                    .rows
                    .values()
                    .map(|row| &row.cells)
                    .eq(previous.rows.values().map(|row| &row.cells))
        };
        if version == previous.version
            && attempt.allowed_states.iter().any(has_same_content)
            && !attempt.removes_files()
        {
            let (layout, rows) = (previous.layout.clone(), rows::reconstruct_scan(previous));
            return Ok(Observation { version, layout, rows, schema: None, is_unchanged: true });
        }
        let result = self.client.read_layout();
        let layout = self.abort_on_error("list_layout", Handle::Reader, result, expected)?;
        // If a plain change of metadata did change a row, the next scan or the final one detects it.
        self.has_unscanned_commit = attempt.operation.get_write_set().effect == Effect::Metadata
            && ![Event::StaleHandle, Event::OutdatedWork, Event::Rejection]
                .iter()
                .any(|&event| expected.has_event(event))
            && layout.fragments == previous.layout.fragments;
        if self.has_unscanned_commit {
            return Ok(Observation {
                version,
                layout,
                rows: rows::reconstruct_scan(previous),
                schema: None,
                is_unchanged: false,
            });
        }
        let request = Read::from_scan(Handle::Reader, rows::create_scan(expected))
            .into_request(Handle::Reader);
        let result = self.client.send(request, &[]);
        let reply = self.abort_on_error("scan", Handle::Reader, result, expected)?;
        self.execution.compared_row_count += reply.rows.len() as u64;
        Ok(Observation {
            version,
            layout,
            rows: reply.rows,
            schema: reply.schema,
            is_unchanged: false,
        })
    }

    fn create_transition<'a>(
        &'a self,
        attempt: &'a WriteAttempt,
        predicted: &'a Snapshot,
        observed: &'a Snapshot,
    ) -> Transition<'a> {
        Transition {
            actor: attempt.actor,
            step_index: self.step_index,
            handle: &attempt.handle,
            latest: &attempt.latest,
            before: predicted.parent.as_deref().unwrap_or(&attempt.latest),
            predicted,
            observed,
            reply: attempt.reply.as_ref().map_or(&[], |reply| &reply.rows),
            prerequisite: &attempt.prerequisite,
            session: &self.session,
            major_version: self.client.get_major_version(),
        }
    }

    /// Applies the oracles that need no further read.
    #[expect(clippy::vec_box, reason = "each oracle returns its violation boxed")]
    fn apply_oracles(
        &self,
        attempt: &WriteAttempt,
        predicted: &Snapshot,
        observed: &Snapshot,
        scan_schema: Option<&SchemaRef>,
    ) -> Vec<Box<Violation>> {
        let (write, transition) =
            (attempt.write, &self.create_transition(attempt, predicted, observed));
        let assigned_row_ids =
            &self.session.branches[self.session.actors[&attempt.actor].branch].assigned_row_ids;
        let mut results = vec![
            system_columns::check_system_columns(predicted, observed, assigned_row_ids),
            schema::check_columns(observed),
        ];
        results.extend(scan_schema.map(|scan_schema| schema::check_fields(observed, scan_schema)));
        if is_rejected(attempt, predicted, observed) {
            results.push(rejection::check_rejection(transition.before, observed));
        } else {
            results.push(index_set::check_index_set(transition));
            for state in &predicted.indexes {
                let get_rule = |rows| write.get_coverage_rule(transition, state, rows);
                results.push(coverage::check_coverage(transition, state, get_rule));
            }
        }
        if attempt.reply.is_some() {
            results.push(write.check_postcondition(transition));
            results.push(counts::check_counts(&write.list_counts(transition), transition.reply));
        }
        results.into_iter().filter_map(Result::err).collect()
    }

    fn run_read_check(
        &mut self,
        ReadCheck { symptom, read, expected }: ReadCheck,
        observed: &Snapshot,
    ) -> Applicable<OracleResult> {
        let result = self.client.read_rows(Handle::Reader, read.clone());
        let actual = self.abort_on_error(
            observed.operation.unwrap_or("list_layout"),
            Handle::Reader,
            result,
            observed,
        )?;
        Ok(match expected.find_mismatch(&actual) {
            None => Ok(()),
            Some(_) => Err(Violation::from_read(symptom, read, expected, actual)),
        })
    }

    fn check_reuse_index(
        &mut self,
        before: &Snapshot,
        after: &Snapshot,
    ) -> Applicable<OracleResult> {
        // No call reads a tagged fragment reuse index, so there only queries show whether it is correct.
        let is_readable = self.client.get_capabilities().contains(&Capability::ReadReuseIndex)
            && !after.table.stable_row_ids
            && !self.session.has_tagged_reuse_index;
        if !is_readable {
            return Ok(Ok(()));
        }
        let result = self.client.read_rows(
            Handle::Reader,
            metadata::remap_addresses(reuse_index::list_addresses(before, after)),
        );
        let remapped = self.abort_on_error("read_reuse_index", Handle::Reader, result, after)?;
        Ok(reuse_index::check_remap_entries(before, after, &remapped))
    }

    /// Records a violation in `observed`, which is the latest version of its branch.
    fn record_violation(
        &mut self,
        attempt: &WriteAttempt,
        violation: Violation,
        observed: &Snapshot,
    ) {
        let Violation { symptom, asserted_request, assertion, actual, index, uncovered_keys } =
            violation;
        let find_index = |name: String| {
            [observed, &attempt.latest, &attempt.handle]
                .into_iter()
                .find_map(|snapshot| snapshot.get_index(&name).ok())
        };
        let suspect = index.and_then(find_index);
        let mut diagnosis = Diagnosis::new(observed, suspect.as_slice());
        match suspect.filter(|_| !uncovered_keys.is_empty()) {
            Some(state) => diagnosis.add_uncovered_rows(observed, state, &uncovered_keys),
            None => diagnosis.add_wrong_result(observed, &Query::default(), &assertion, &actual),
        }
        let finding = symptoms::describe_wrong_result(symptom, &assertion, &actual);
        let transcript = match asserted_request {
            AssertedRequest::Step => {
                self.client.get_transcript(Handle::Actor(attempt.actor), Some(assertion))
            }
            AssertedRequest::Read(read) => {
                let read = VersionedRead { table_ref: &observed.table_ref, version: None, read };
                self.client.get_transcript_with_reads(vec![read], assertion)
            }
        };
        self.record_finding(finding, diagnosis, transcript);
    }
}

impl WriteAttempt<'_> {
    /// Whether it may have changed the data files without a new version, as a cleanup does.
    fn removes_files(&self) -> bool {
        self.write.is_recorded_without_commit()
            && self.operation.get_write_set().effect == Effect::Data
    }
}

/// Whether the write has failed and must have left the table unchanged.
fn is_rejected(attempt: &WriteAttempt, predicted: &Snapshot, observed: &Snapshot) -> bool {
    let has_first_commit =
        attempt.may_commit_before_error && observed.layout.fragments != predicted.layout.fragments;
    attempt.reply.is_none() && !has_first_commit
}

/// Returns `predicted` with what Lance has chosen, and with the events that only those choices show.
fn apply_observation(predicted: &Snapshot, observation: &Observation) -> Snapshot {
    let mut observed = rows::observe_system_values(predicted, &observation.rows);
    (observed.version, observed.layout) = (observation.version, observation.layout.clone());
    if observed.has_event(Event::MergeInsert) {
        let is_in_place = predicted.rows.values().zip(observed.rows.values()).any(|(old, new)| {
            old.change == RowChange::Updated
                && old.system_values.address == new.system_values.address
        });
        observed.events.retain(|&event| event != Event::InPlaceRewrite);
        observed.events.extend(is_in_place.then_some(Event::InPlaceRewrite));
    }
    // Only under a tagged fragment reuse index does the planner mix indexed and unindexed fragments.
    if observed.has_event(Event::Compaction) && observed.has_had(Event::TaggedReuseIndex) {
        let removed = predicted.layout.list_fragments_not_in(&observed.layout);
        let is_mixed = predicted.indexes.iter().any(|state| {
            !removed
                .iter()
                .map(|fragment| {
                    predicted.layout.is_fragment_covered(&state.index.name, fragment.id)
                })
                .all_equal()
        });
        observed.events.extend(is_mixed.then_some(Event::MixedTaggedRewrite));
    }
    observed
}

/// Describes the fragments that a step removed and added, if there are any.
fn describe_rewrite(label: &str, before: &Snapshot, after: &Snapshot) -> Option<FragmentRewrite> {
    let describe_difference = |left: &Layout, right: &Layout| {
        let fragments = left.list_fragments_not_in(right).into_iter();
        fragments
            .map(|fragment| (FragmentId(fragment.id), format!("rows: {}", fragment.physical_rows)))
            .collect_vec()
    };
    let (from, to) = (
        describe_difference(&before.layout, &after.layout),
        describe_difference(&after.layout, &before.layout),
    );
    let is_rewrite = before.time != after.time && !(from.is_empty() && to.is_empty());
    is_rewrite.then(|| FragmentRewrite { label: label.to_owned(), from, to })
}
