//! Runs `query` and `check` steps.

use std::rc::Rc;

use engine::finding::Property;
use table::{
    Scan,
    backend::{Assertion, DISTANCE, Failure, Handle, Transcript},
    index::Search,
};

use super::{client::VersionedRead, get_index_feature, step::Executor};
use crate::{
    arguments::{Actor, KEY},
    diagnose::{
        Diagnosis,
        localize::{self, Localization, QueryFailure, TableProbe},
        symptoms,
    },
    model::{Applicable, ErrorRule, IndexState, SkipReason, Snapshot, skip_if},
    oracles::{Symptom, distances},
    queries::{PlannedQuery, Query, Read, metadata, probes},
};

impl Executor<'_> {
    pub fn execute_query(&mut self, actor: Actor, query: &Query, is_warm: bool) -> Applicable {
        let snapshot = self.get_actor_snapshot(actor)?;
        query.create_plan(&snapshot, Handle::Reader)?;
        self.execution.features.extend(query.list_read_features().into_iter().map(<&str>::from));
        let handle = self.select_handle(actor, &snapshot, is_warm)?;
        if let Some(failure) = self.find_query_failure(query, &snapshot, handle) {
            self.record_query_failure(query, &snapshot, handle, failure);
        }
        Ok(())
    }

    pub fn check_indexes(&mut self, actor: Actor, is_warm: bool) -> Applicable {
        let snapshot = self.get_actor_snapshot(actor)?;
        // The reader has only just scanned the newest snapshot.
        if is_warm || self.session.branches.iter().any(|branch| branch.latest.time > snapshot.time)
        {
            self.execute_query(actor, &probes::build_full_scan(&snapshot), is_warm)?;
        }
        self.validate_table(&snapshot)?;
        let mut handle = if is_warm { Handle::Actor(actor) } else { Handle::Reader };
        for state in &snapshot.indexes {
            let queries = probes::build_probe_queries(&snapshot, state);
            let failed = queries.iter().find_map(|query| {
                Some((query, self.find_query_failure(query, &snapshot, handle)?))
            });
            if let Some((query, failure)) = failed {
                self.record_query_failure(query, &snapshot, handle, failure);
            } else if is_warm {
                continue;
            } else {
                self.record_index_use(&queries, &snapshot, state)?;
                if !state.index.kind.get_accuracy().is_quantized {
                    continue;
                }
                self.compare_distances(&snapshot, state);
            }
            // Both branches have moved the reader to other versions.
            handle = self.select_handle(actor, &snapshot, is_warm)?;
        }
        Ok(())
    }

    /// Runs `query` on a newly opened reader, and returns whether that gave a finding.
    pub fn check_query_on_reader(&mut self, query: &Query, snapshot: &Rc<Snapshot>) -> bool {
        if !self.open_version(snapshot) {
            return false;
        }
        let Some(failure) = self.find_query_failure(query, snapshot, Handle::Reader) else {
            return false;
        };
        self.record_query_failure(query, snapshot, Handle::Reader, failure);
        true
    }

    pub fn open_reader(&mut self, snapshot: &Snapshot) -> Applicable {
        skip_if(self.must_stop(), SkipReason::CaseAborted)?;
        let result = self.try_open_reader(snapshot);
        self.abort_on_error("open", Handle::Reader, result, snapshot).map(drop)
    }

    fn try_open_reader(&mut self, snapshot: &Snapshot) -> Result<u64, Failure> {
        let mut latest = self.session.branches.iter().map(|branch| &branch.latest);
        let is_latest = latest.any(|latest| {
            latest.table_ref == snapshot.table_ref && latest.version == snapshot.version
        });
        self.client.open_reader(
            &snapshot.table_ref,
            (!is_latest || self.has_unverified_commit).then_some(snapshot.version),
        )
    }

    fn select_handle(
        &mut self,
        actor: Actor,
        snapshot: &Snapshot,
        is_warm: bool,
    ) -> Applicable<Handle> {
        skip_if(self.must_stop(), SkipReason::CaseAborted)?;
        if is_warm {
            Ok(Handle::Actor(actor))
        } else {
            self.open_reader(snapshot).map(|()| Handle::Reader)
        }
    }

    /// Returns how `query` fails through `handle`, unless it passes or does not apply.
    pub fn find_query_failure(
        &mut self,
        query: &Query,
        snapshot: &Snapshot,
        handle: Handle,
    ) -> Option<QueryFailure> {
        let PlannedQuery { read, expected, .. } =
            query.create_plan(snapshot, handle).ok().filter(|_| !self.has_backend_exited())?;
        match self.client.read_rows(handle, read) {
            Err(failure) => {
                let allowed_errors =
                    ErrorRule::select(query.list_allowed_errors(), self.client.get_major_version());
                (!allowed_errors.iter().any(|allowed| allowed.matches(&failure)))
                    .then_some(QueryFailure::Error(failure))
            }
            Ok(got) => {
                self.execution.compared_row_count += got.len() as u64;
                let mismatch = expected.find_mismatch(&got)?;
                Some(QueryFailure::WrongResult {
                    mismatch,
                    assertion: Assertion::Rows(expected),
                    got,
                })
            }
        }
    }

    fn record_query_failure(
        &mut self,
        query: &Query,
        snapshot: &Rc<Snapshot>,
        handle: Handle,
        failure: QueryFailure,
    ) {
        let Localization { pending, damaged_indexes } =
            localize::localize_query_failure(self, query, snapshot, handle, failure);
        self.record_finding(pending.finding, pending.diagnosis, pending.transcript);
        if Rc::ptr_eq(snapshot, &self.session.get_primary_branch().latest) {
            self.corrupt_indexes.extend(damaged_indexes);
        }
    }

    /// Calls Lance's `validate`, and leaves the reader open at `snapshot`.
    fn validate_table(&mut self, snapshot: &Snapshot) -> Applicable {
        self.open_reader(snapshot)?;
        // After one failure it keeps failing, which adds no information.
        if self
            .execution
            .findings
            .iter()
            .any(|pending| pending.finding.cause.property == Property::Validates)
        {
            return Ok(());
        }
        let Err(failure) = self.client.read_rows(Handle::Reader, metadata::validate_table()) else {
            return Ok(());
        };
        let transcript = self.client.get_transcript(Handle::Reader, None);
        let diagnosis = localize::diagnose_first_failure(self, snapshot, &[], |executor, _| {
            executor.client.read_rows(Handle::Reader, metadata::validate_table()).is_err()
        });
        let mut finding = symptoms::describe_failure("validate", &failure);
        if finding.cause.property == Property::AcceptsValid {
            finding.cause.property = Property::Validates;
        }
        self.record_finding(finding, diagnosis, transcript);
        self.open_reader(snapshot)
    }

    /// Records, once per case and index kind, that Lance's plan for a probe query uses the index.
    fn record_index_use(
        &mut self,
        queries: &[Query],
        snapshot: &Snapshot,
        IndexState { index, .. }: &IndexState,
    ) -> Applicable {
        let feature = get_index_feature(index.kind);
        let query = queries.first().filter(|_| !self.execution.features.contains(&feature));
        if let Some(planned) =
            query.and_then(|query| query.create_plan(snapshot, Handle::Reader).ok())
        {
            let result = self.client.explain_plan(planned.scan);
            let plan = self.abort_on_error("explain_plan", Handle::Reader, result, snapshot)?;
            self.execution
                .features
                .extend(index.kind.is_in_plan(&index.name, &plan).then_some(feature));
        }
        Ok(())
    }

    fn compare_distances(&mut self, snapshot: &Snapshot, state: &IndexState) {
        let reference = distances::find_reference(snapshot, state)
            .filter(|older| older.table_ref == snapshot.table_ref);
        let Some(reference) = reference else { return };
        let (mut reads, mut results) = (Vec::new(), Vec::new());
        for source in [reference, snapshot] {
            let Ok(column) = source.get_lance_name(&state.index.column) else { return };
            let search = Search::Nearest { column, k: source.rows.len().max(1), refine: false };
            let scan = Scan {
                columns: vec![KEY.into(), DISTANCE.into()],
                ..Scan::from_search(search.into())
            };
            let read = Read::from_scan(Handle::Reader, scan);
            // The probe queries report errors, and a cleanup may have removed the reference.
            let Ok(rows) = self
                .try_open_reader(source)
                .and_then(|_| self.client.read_rows(Handle::Reader, read.clone()))
            else {
                return;
            };
            results.push(rows);
            reads.push(VersionedRead {
                table_ref: &source.table_ref,
                version: Some(source.version),
                read,
            });
        }
        if !distances::have_same_distances(&results[0], &results[1]) {
            let finding = symptoms::describe_wrong_result(
                Symptom::ChangedDistance,
                &Assertion::SameDistances,
                &results[1],
            );
            let transcript = self.client.get_transcript_with_reads(reads, Assertion::SameDistances);
            self.record_finding(finding, Diagnosis::new(snapshot, &[state]), transcript);
        }
    }
}

impl TableProbe for Executor<'_> {
    fn open_version(&mut self, snapshot: &Snapshot) -> bool {
        self.try_open_reader(snapshot).is_ok()
    }

    fn run_query(&mut self, query: &Query, snapshot: &Snapshot) -> Option<QueryFailure> {
        self.find_query_failure(query, snapshot, Handle::Reader)
    }

    fn explain_plan(&mut self, query: &Query, snapshot: &Snapshot) -> Option<String> {
        self.client.explain_plan(query.create_plan(snapshot, Handle::Reader).ok()?.scan).ok()
    }

    fn get_transcript(&self, handle: Handle, assertion: Option<Assertion>) -> Transcript {
        self.client.get_transcript(handle, assertion)
    }

    fn has_backend_exited(&self) -> bool {
        self.client.get_fatal_failure().is_some()
    }
}
