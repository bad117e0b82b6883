//! Runs a `drain_reuse_index` step.

use table::{
    backend::{Assertion, Handle},
    index::Expected,
};

use super::step::{Executor, StepStatus};
use crate::{
    arguments::PRIMARY_ACTOR,
    diagnose::{Diagnosis, symptoms},
    events::Event,
    model::Applicable,
    operations::{
        cleanup_reuse_index::CleanupReuseIndex, drain_reuse_index::get_catch_up_operation,
    },
    oracles::{Symptom, to_row},
    queries::metadata,
};

impl Executor<'_> {
    pub fn drain_reuse_index(&mut self) -> Applicable<StepStatus> {
        for state in &self.get_actor_snapshot(PRIMARY_ACTOR)?.indexes {
            let operation = get_catch_up_operation(&state.index, self.client.get_capabilities());
            if self.execute_write(PRIMARY_ACTOR, &operation, Some(Event::DrainReuseIndex))?
                == StepStatus::Failed
            {
                return Ok(StepStatus::Failed);
            }
        }
        let Some(first_count) = self.cleanup_reuse_index()? else { return Ok(StepStatus::Failed) };
        if first_count == 0 {
            return Ok(StepStatus::Succeeded);
        }
        let assertion = Assertion::Rows(Expected::exactly(vec![to_row(0)]));
        let transcript = self.client.get_transcript(Handle::Reader, Some(assertion.clone()));
        let mut snapshot = (*self.get_actor_snapshot(PRIMARY_ACTOR)?).clone();
        snapshot.events.push(Event::DrainReuseIndex);
        let mut count = first_count;
        while let Some(smaller) = self.cleanup_reuse_index()?.filter(|&next| next < count) {
            count = smaller;
        }
        let symptom = if count == 0 {
            Symptom::ReuseIndexNeedsSecondCleanup
        } else {
            Symptom::ReuseIndexNotDrained
        };
        let finding = symptoms::describe_wrong_result(symptom, &assertion, &[to_row(first_count)]);
        self.record_finding(finding, Diagnosis::new(&snapshot, &[]), transcript);
        Ok(StepStatus::Succeeded)
    }

    /// Returns the number of versions that a cleanup leaves, unless it fails.
    fn cleanup_reuse_index(&mut self) -> Applicable<Option<i64>> {
        if self.execute_write(
            PRIMARY_ACTOR,
            &CleanupReuseIndex {}.into(),
            Some(Event::DrainReuseIndex),
        )? == StepStatus::Failed
        {
            return Ok(None);
        }
        let snapshot = self.get_actor_snapshot(PRIMARY_ACTOR)?;
        self.open_reader(&snapshot)?;
        let result = self.client.read_rows(Handle::Reader, metadata::count_reuse_index_versions());
        Ok(self.abort_on_error("read_reuse_index", Handle::Reader, result, &snapshot)?[0][0]
            .as_int())
    }
}
