//! Reads each table after a step, records its versions, and checks those that must not change.

use std::rc::Rc;

use super::{
    compare::{check_written_rows, compare_states},
    run::CaseExecutor,
    session::Observation,
    symptom::{ApiSymptom, FailedCheck},
};
use crate::model::{
    CommitRecord, CommitReplay, HandleRecord, ObservedState, TableRecord, WriteEffect, WritePlan,
};

impl CaseExecutor<'_> {
    /// Marks the tables that satisfy `is_match` as deleted, and the shallow clones that read their files.
    pub fn delete_tables(&mut self, is_match: impl Fn(&TableRecord) -> bool) {
        for index in 0..self.tables.len() {
            let table = &self.tables[index];
            let has_lost_origin = table.origin.is_some_and(|origin| self.tables[origin].is_deleted);
            self.tables[index].is_deleted |= is_match(table) || has_lost_origin;
        }
    }

    pub fn add_created_table(&mut self, handle_index: usize, plan: &WritePlan) {
        let table = TableRecord {
            uri: "uri".to_owned(),
            branch: None,
            origin: None,
            history: Vec::new(),
            is_deleted: false,
        };
        let expression = table.render_open(None);
        if let (Some(state), WriteEffect::Created(rows)) =
            (self.add_table(table, handle_index, None), &plan.effect)
        {
            self.execution.features.extend((self.step_index == 0).then_some("create"));
            self.report(ApiSymptom::WrittenRows, check_written_rows(&expression, &state, rows));
        }
    }

    /// Reads a new table, whose indexes are those of `source`, and assigns it to a handle.
    pub fn add_table(
        &mut self,
        table: TableRecord,
        handle_index: usize,
        source: Option<&ObservedState>,
    ) -> Option<Rc<ObservedState>> {
        let table_index = self.tables.len();
        self.tables.push(table);
        let mut state = self.observe_latest(table_index)?;
        state.indexes = source.map(|source| source.indexes.clone()).unwrap_or_default();
        self.handles[handle_index] = Some(HandleRecord::new(table_index, state.version));
        Some(self.record_commit(table_index, state, CommitReplay::Reset))
    }

    /// Reads the latest version of a table. If that fails, it reports the failure and ends the case.
    pub fn observe_latest(&mut self, table_index: usize) -> Option<ObservedState> {
        let observation = self.observe_version(table_index, None)?;
        let (table, mut state) = (&mut self.tables[table_index], observation.state);
        if let Some(commit) = table.history.last() {
            state.indexes = commit.state.indexes.clone();
            state.indexes.retain(|name, _| observation.index_names.contains(name));
        }
        let mut has_lost_version = false;
        for commit in table.history.iter_mut().filter(|commit| !commit.is_expired) {
            commit.is_expired = !observation.versions.contains(&commit.state.version);
            has_lost_version |= commit.is_expired;
        }
        if has_lost_version {
            // Lance documents that cleanup protects branches, and not shallow clones.
            let uri = table.uri.clone();
            let sharing: Vec<_> = self.tables.iter().map(|table| table.uri == uri).collect();
            self.delete_tables(|table| {
                table.uri != uri && table.origin.is_some_and(|origin| sharing[origin])
            });
            self.check_retained_versions(table_index);
        }
        Some(state)
    }

    fn observe_version(&mut self, table_index: usize, version: Option<u64>) -> Option<Observation> {
        let expression = self.tables[table_index].render_open(version);
        let failure = match self.session.observe(&expression) {
            Ok(observation) => return Some(observation),
            Err(failure) => failure,
        };
        let source = format!(
            "reader = {expression}\nreader.to_table(with_row_id=True, blob_handling=\"all_binary\"), reader.versions(), reader.describe_indices()"
        );
        self.report(
            ApiSymptom::Unreadable,
            Some(FailedCheck::Success { source, failure, allows_rejection: false }),
        );
        self.execution.is_aborted = true;
        None
    }

    fn check_retained_versions(&mut self, table_index: usize) {
        let retained = self.tables[table_index].history.iter().filter(|commit| !commit.is_expired);
        for expected in retained.map(|commit| commit.state.clone()).collect::<Vec<_>>() {
            let Some(observation) = self.observe_version(table_index, Some(expected.version))
            else {
                return;
            };
            let expression = self.tables[table_index].render_open(Some(expected.version));
            self.report(
                ApiSymptom::OtherVersion,
                compare_states(&expression, &observation.state, &expected),
            );
        }
    }

    pub fn record_commit(
        &mut self,
        table_index: usize,
        state: ObservedState,
        replay: CommitReplay,
    ) -> Rc<ObservedState> {
        let history = &mut self.tables[table_index].history;
        self.execution.compared_row_count += state.contents.rows.len() as u64;
        if history.last().is_none_or(|commit| commit.state.version != state.version) {
            history.push(CommitRecord { state: state.into(), replay, is_expired: false });
        }
        self.tables[table_index].get_latest().clone()
    }

    pub fn check_unchanged(&mut self, table_index: usize, symptom: ApiSymptom) {
        if !self.execution.is_aborted
            && self.tables.get(table_index).is_some_and(|table| !table.is_deleted)
        {
            let plan = WritePlan::new(String::new(), WriteEffect::Unchanged);
            self.check_commit(table_index, &plan, CommitReplay::Nothing, None, symptom);
        }
    }

    /// Checks that the table now equals `restored`, or else its previous state.
    pub fn check_commit(
        &mut self,
        table_index: usize,
        plan: &WritePlan,
        replay: CommitReplay,
        restored: Option<&Rc<ObservedState>>,
        symptom: ApiSymptom,
    ) {
        let expected = restored.unwrap_or(self.tables[table_index].get_latest()).clone();
        let Some(mut state) = self.observe_latest(table_index) else { return };
        if restored.is_some() {
            state.indexes = expected.indexes.clone();
        }
        state.indexes.extend(plan.created_index.clone());
        let expression = self.tables[table_index].render_open(None);
        // The history would no longer describe the table.
        self.execution.is_aborted |=
            self.report(symptom, compare_states(&expression, &state, &expected));
        self.record_commit(table_index, state, replay);
    }
}
