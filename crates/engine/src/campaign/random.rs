//! The built-in engine: seeded random inputs, distributed among workers.

use std::{
    ops::Range,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{Progress, RunLength, RunPlan, TargetResults};
use crate::{
    finding::Finding,
    report::Report,
    triage::{Deduplicator, FailingCase},
    worker::{CaseResult, RequestOutcome, Worker, WorkerJob, WorkerRequest},
};

/// Batches of about this duration keep the run responsive and the overhead low.
const BATCH_DURATION: Duration = Duration::from_millis(40);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(20);
/// A timed case is slow, so a timed target starts after each other target has run this long.
const TIMED_TARGET_DELAY: Duration = Duration::from_millis(200);
/// The allocator retains memory after each large case, which would reach the limit within hours.
const WORKER_LIFETIME: Duration = Duration::from_secs(30);
/// Enough to run each distinct case of a timed target several times.
const MAX_TIMED_CASES: u64 = 60;

/// The state of one target during a run.
#[derive(Default)]
struct TargetState {
    next_case_index: u64,
    batch_size: u64,
    elapsed: Duration,
    results: TargetResults,
    /// Each finding, with the index of its case.
    findings: Vec<(u64, Finding)>,
}

/// Consecutive cases of one target.
struct CaseBatch {
    target_index: usize,
    cases: Range<u64>,
}

struct RandomRun<'a> {
    plan: &'a RunPlan,
    start: Instant,
    states: Mutex<Vec<TargetState>>,
    interrupted: &'a AtomicBool,
    failed: AtomicBool,
}

/// Runs `plan` to its end or until `interrupted` is set. Returns the failing cases to shrink.
pub fn run(plan: &RunPlan, interrupted: &AtomicBool, report: &mut Report) -> Vec<FailingCase> {
    let states = plan.targets.iter().map(|target| TargetState {
        elapsed: if target.timed { TIMED_TARGET_DELAY } else { Duration::ZERO },
        ..TargetState::default()
    });
    let states = Mutex::new(states.collect());
    let run = RandomRun { plan, start: Instant::now(), states, interrupted, failed: false.into() };
    let result = thread::scope(|scope| {
        let run_batches = || run.run_batches().inspect_err(|_| run.failed.store(true, Relaxed));
        let threads: Vec<_> = (0..plan.jobs).map(|_| scope.spawn(run_batches)).collect();
        let mut progress = Progress::start();
        while !threads.iter().all(|thread| thread.is_finished()) {
            thread::sleep(PROGRESS_INTERVAL);
            progress.show_run_status(
                plan,
                run.lock_states().iter().map(|state| &state.results.statistics),
            );
        }
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().expect("a thread of the run panicked"))
    });
    // The findings from before an error are still reported.
    report.record_error(result);
    let mut failing_cases = Vec::new();
    for (&target, mut state) in plan.targets.iter().zip(run.lock_states().drain(..)) {
        // In index order, deduplication does not depend on which worker ran which case.
        state.findings.sort_by_key(|(index, _)| *index);
        let mut deduplicator = Deduplicator::default();
        for (index, finding) in state.findings {
            if deduplicator.insert_if_new(&finding).is_some() {
                failing_cases
                    .push(FailingCase { case: plan.generate_case(target, index), finding });
            }
        }
        let disabled_subjects = state.results.list_disabled_subjects();
        report.add_target(target, state.results.statistics, disabled_subjects);
    }
    plan.check_starvation(run.start.elapsed(), report);
    failing_cases
}

impl RandomRun<'_> {
    fn lock_states(&self) -> MutexGuard<'_, Vec<TargetState>> {
        self.states.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_stopped(&self) -> bool {
        self.interrupted.load(Relaxed) || self.failed.load(Relaxed)
    }

    /// Returns the number of cases after which the target at `target_index` is finished.
    fn get_case_limit(&self, target_index: usize) -> u64 {
        match self.plan.length {
            _ if self.is_stopped() => 0,
            RunLength::Cases(count) => count,
            // Every target runs at least one case.
            RunLength::Time(time) if self.start.elapsed() >= time => 1,
            RunLength::Time(_) if self.plan.targets[target_index].timed => MAX_TIMED_CASES,
            RunLength::Time(_) => u64::MAX,
        }
    }

    /// Reserves the next cases of the unfinished target that has had the least time.
    fn reserve_batch(&self) -> Option<CaseBatch> {
        let mut states = self.lock_states();
        let limits: Vec<_> = (0..states.len()).map(|index| self.get_case_limit(index)).collect();
        let target_index = (0..states.len())
            .filter(|&index| states[index].next_case_index < limits[index])
            .min_by_key(|&index| (states[index].elapsed, states[index].next_case_index))?;
        let state = &mut states[target_index];
        let end = limits[target_index].min(state.next_case_index + state.batch_size.max(1));
        let cases = state.next_case_index..end;
        state.next_case_index = end;
        Some(CaseBatch { target_index, cases })
    }

    fn run_batches(&self) -> Result<()> {
        let (mut worker, mut worker_start) = (Worker::default(), Instant::now());
        while let Some(batch) = self.reserve_batch() {
            // With a child backend a worker holds little memory, and restarts the child by itself.
            if worker_start.elapsed() > WORKER_LIFETIME && !self.plan.config.has_child_backend() {
                worker.restart();
                worker_start = Instant::now();
            }
            let (start, size) = (Instant::now(), batch.cases.end - batch.cases.start);
            self.run_batch(&mut worker, &batch)?;
            let state = &mut self.lock_states()[batch.target_index];
            state.elapsed += start.elapsed();
            state.batch_size =
                if start.elapsed() < BATCH_DURATION { size * 2 } else { size * 3 / 4 };
        }
        Ok(())
    }

    fn run_batch(&self, worker: &mut Worker, batch: &CaseBatch) -> Result<()> {
        let target_index = batch.target_index;
        let target = self.plan.targets[target_index];
        let mut pending = vec![batch.cases.clone()];
        while let Some(cases) = pending.pop().filter(|_| !self.is_stopped()) {
            let config = self.lock_states()[target_index].results.get_worker_config(self.plan);
            let job = WorkerJob::Random { seed: self.plan.seed, cases: cases.clone() };
            let request = WorkerRequest { config, target: target.name.to_owned(), job };
            let on_finding = |index, finding| self.record_finding(target_index, index, finding);
            let statistics = match worker.send_request(&request, on_finding)? {
                RequestOutcome::Completed(statistics) => statistics,
                RequestOutcome::Crashed(crash) => {
                    let index = crash.case_index.unwrap_or(cases.start);
                    let case = self.plan.generate_case(target, index);
                    let CaseResult { statistics, findings } =
                        worker.confirm_crash(&*case, &request.config)?;
                    findings.into_iter().for_each(|finding| on_finding(index, finding));
                    // The statistics of the earlier cases were lost, so those run again.
                    let others = [index + 1..cases.end, cases.start..index];
                    pending.extend(others.into_iter().filter(|cases| !cases.is_empty()));
                    statistics
                }
            };
            self.lock_states()[target_index].results.statistics.merge(statistics);
        }
        Ok(())
    }

    fn record_finding(&self, target_index: usize, case_index: u64, finding: Finding) {
        let should_save = {
            let state = &mut self.lock_states()[target_index];
            state.findings.push((case_index, finding.clone()));
            state.results.record_finding(&finding) == Some(true)
        };
        if should_save {
            let case = self.plan.generate_case(self.plan.targets[target_index], case_index);
            self.plan.output_directory.save_unshrunk(&FailingCase { case, finding });
        }
    }
}
