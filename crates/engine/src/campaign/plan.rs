//! The parameters of a run under any engine, and its results for each target.

use std::{thread, time::Duration};

use itertools::Itertools;

use super::OutputDirectory;
use crate::{
    case::{AnyCase, Target},
    finding::Finding,
    registry::Registry,
    report::{IncompleteReason, Report},
    triage::Deduplicator,
    worker::{Statistics, WorkerConfig},
};

/// Each crash can cost the whole timeout, so a subject is disabled after this many in one target.
const MAX_CRASHES_PER_SUBJECT: usize = 3;
/// How many failing cases of one cause are saved immediately, in case the run is killed.
const MAX_UNSHRUNK_CASES_PER_CAUSE: usize = 8;

/// A timed run is starved if it gets less than this fraction of the CPU time of its cores. That
/// takes more than ten busy processes per core, a suspension, or a backend that blocks.
const MIN_CPU_FRACTION: f64 = 0.1;
/// The wall time that is not counted, for start-up and CPU time that is not yet reported.
const STARVATION_GRACE_PERIOD: Duration = Duration::from_secs(2);

/// The length of a run.
#[derive(Clone, Copy)]
pub enum RunLength {
    /// The wall time for all targets together.
    Time(Duration),
    /// The number of cases of each target.
    Cases(u64),
}

/// The parameters of a run.
pub struct RunPlan {
    pub registry: &'static Registry,
    pub targets: Vec<&'static Target>,
    pub length: RunLength,
    pub seed: u64,
    pub jobs: usize,
    pub config: WorkerConfig,
    pub output_directory: OutputDirectory,
}

impl RunPlan {
    /// Marks `report` as incomplete if this is a timed run that got too little CPU time in `elapsed`.
    pub(crate) fn check_starvation(&self, elapsed: Duration, report: &mut Report) {
        let RunLength::Time(time) = self.length else { return };
        let core_count = self.jobs.min(thread::available_parallelism().map_or(1, usize::from));
        // A run ends before `time` if it is interrupted or its targets have no more cases.
        let reason = detect_starvation(report.sum_cpu_seconds(), time.min(elapsed), core_count);
        report.incomplete.extend(reason);
    }

    /// Returns the case at `index` of `target` under the built-in engine.
    pub(super) fn generate_case(&self, target: &Target, index: u64) -> Box<dyn AnyCase> {
        let input = self.registry.schedule_input(self.seed, target.name, index);
        self.config.generate_case(self.registry, target, &input)
    }
}

fn detect_starvation(
    cpu_seconds: f64,
    wall_time: Duration,
    core_count: usize,
) -> Option<IncompleteReason> {
    let to_cpu_seconds = |time: Duration| time.as_secs_f64() * core_count as f64;
    let min_cpu_seconds =
        MIN_CPU_FRACTION * to_cpu_seconds(wall_time.saturating_sub(STARVATION_GRACE_PERIOD));
    let available_cpu_seconds = to_cpu_seconds(wall_time);
    (cpu_seconds < min_cpu_seconds)
        .then_some(IncompleteReason::Starved { cpu_seconds, available_cpu_seconds })
}

/// The results of one target so far.
#[derive(Default)]
pub struct TargetResults {
    pub statistics: Statistics,
    /// The subject of each worker crash.
    crashed_subjects: Vec<String>,
    deduplicator: Deduplicator,
}

impl TargetResults {
    /// Returns the subjects that are no longer called.
    pub fn list_disabled_subjects(&self) -> Vec<String> {
        let over_limit = self
            .crashed_subjects
            .iter()
            .counts()
            .into_iter()
            .filter(|(_, n)| *n >= MAX_CRASHES_PER_SUBJECT);
        over_limit.map(|(name, _)| name.clone()).collect()
    }

    /// Returns the configuration of `plan` with those subjects disabled.
    pub fn get_worker_config(&self, plan: &RunPlan) -> WorkerConfig {
        WorkerConfig { disabled_subjects: self.list_disabled_subjects(), ..plan.config.clone() }
    }

    /// Records `finding`. Unless it is a duplicate, returns whether to save its case immediately.
    pub fn record_finding(&mut self, finding: &Finding) -> Option<bool> {
        if finding.is_worker_crash() {
            self.crashed_subjects.push(finding.cause.subject.clone());
        }
        self.deduplicator
            .insert_if_new(finding)
            .map(|earlier| earlier < MAX_UNSHRUNK_CASES_PER_CAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn starvation_depends_on_wall_time_and_core_count() {
        let is_starved = |cpu_seconds, wall_seconds, core_count| {
            detect_starvation(cpu_seconds, Duration::from_secs(wall_seconds), core_count).is_some()
        };
        assert!(is_starved(5.0, 60, 2));
        assert!(is_starved(15.0, 60, 8));
        assert!(!is_starved(15.0, 60, 2), "eight busy processes per core");
        assert!(!is_starved(0.01, 2, 64), "a run within the grace period");
    }
}
