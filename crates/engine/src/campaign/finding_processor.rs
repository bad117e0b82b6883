//! Shrinks the failing cases of a run, groups them by bug, and saves one for each group.

use std::{
    collections::HashMap,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{FindingStore, OutputDirectory, bug_group::BugGroup};
use crate::{
    case::AnyCase,
    environment::CaseLimits,
    finding::Finding,
    log_status,
    report::{BaselineResult, Flakiness, Novelty, Report, ReportedFinding},
    triage::{
        FailingCase, SavedFinding, Signature, render_reproducer, shrink, shrink_ignoring_writer,
    },
    worker::{ReproductionResult, Worker, WorkerConfig},
};

const SHRINK_TIMEOUT_PER_CASE: Duration = Duration::from_secs(30);
/// All shrinking may take the longer of this time and this fraction of the command's elapsed time.
const MIN_TOTAL_SHRINK_TIME: Duration = Duration::from_secs(180);
const SHRINK_TIME_FRACTION: f64 = 0.25;
/// How often a finding on a backend is replayed before shrinking, to detect that it is flaky.
const RUN_COUNT_BEFORE_SHRINKING: u32 = 3;
/// How often each edit of a flaky case is run.
const RUN_COUNT_PER_FLAKY_EDIT: u32 = 4;
/// How often the shrunk case is replayed for the report.
const RUN_COUNT_FOR_REPORT: u32 = 10;
/// Upper bounds on the limits while a crash is shrunk, since each successful edit reaches a limit.
const CRASH_SHRINK_LIMITS: CaseLimits = CaseLimits { cpu_seconds: 0.25, memory_mib: 256 };

/// Turns failing cases into reported findings.
pub struct FindingProcessor<'a> {
    pub config: &'a WorkerConfig,
    /// The configuration of the `--baseline` release.
    pub baseline: Option<&'a WorkerConfig>,
    /// How many findings on a backend are shrunk in parallel.
    pub jobs: usize,
    /// How long the command has run.
    pub elapsed: Duration,
    /// The findings that the user has accepted.
    pub accepted: &'a [SavedFinding],
    pub finding_store: Option<&'a FindingStore>,
    pub output_directory: &'a OutputDirectory,
    /// Stops shrinking when set.
    pub interrupted: &'a AtomicBool,
    /// The command that replays a case, without the path of the case.
    pub replay_command: &'a [String],
}

impl FindingProcessor<'_> {
    /// Adds one finding for each bug among `failing_cases` to `report`, new ones first. An error is
    /// recorded in the report and loses no finding.
    pub fn process_failing_cases(&self, failing_cases: Vec<FailingCase>, report: &mut Report) {
        // Accepted findings are not suppressed while shrinking. Otherwise it would stop one edit
        // before an accepted finding and report that case as new.
        let config = WorkerConfig { accepted_bugs: Vec::new(), ..self.config.clone() };
        let (mut worker, mut baseline_worker) = (Worker::default(), Worker::default());
        for mut group in self.group_by_bug(failing_cases, &config, report) {
            if group.representative.finding.is_worker_crash()
                && let Some(tags) =
                    report.record_error(worker.collect_crash_tags(&group.representative, &config))
            {
                group.set_tags(tags);
            }
            match group.find_in(self.accepted) {
                Some(saved_finding) => {
                    report.count_accepted(&group.representative.finding, saved_finding)
                }
                None => {
                    let mut reported = self.save_group(&group, report);
                    if group.representative.needs_backend() && !self.interrupted.load(Relaxed) {
                        let workers = [&mut worker, &mut baseline_worker];
                        report.record_error(self.measure_reproduction(
                            &group.representative,
                            workers,
                            &config,
                            &mut reported,
                        ));
                    }
                    report.findings.push(reported);
                }
            }
        }
        report.findings.sort_by_key(ReportedFinding::is_repeat);
    }

    fn group_by_bug(
        &self,
        failing_cases: Vec<FailingCase>,
        config: &WorkerConfig,
        report: &mut Report,
    ) -> Vec<BugGroup> {
        if !failing_cases.is_empty() {
            log_status!("Shrinking; Ctrl-C skips the rest.");
        }
        let (mut on_backend, mut in_process): (Vec<_>, Vec<_>) =
            failing_cases.into_iter().partition(FailingCase::needs_backend);
        // Of the properties that one bug violates, the first declared gives the clearest report.
        in_process.sort_by_key(|failing_case| failing_case.finding.cause.property);
        // Round-robin over the causes, starting with the findings that have the fewest tags.
        on_backend.sort_by_key(|failing_case| failing_case.finding.tags.len());
        let mut cause_counts = HashMap::<_, usize>::new();
        on_backend.sort_by_cached_key(|failing_case| {
            *cause_counts
                .entry(failing_case.finding.cause.clone())
                .and_modify(|count| *count += 1)
                .or_default()
        });

        let deadline =
            Instant::now() + MIN_TOTAL_SHRINK_TIME.max(self.elapsed.mul_f64(SHRINK_TIME_FRACTION));
        let (groups, errors) = (Mutex::default(), Mutex::new(Vec::new()));
        // One thread makes the groups deterministic. Cases on a backend are too slow for that.
        for (failing_cases, jobs) in [(in_process, 1), (on_backend, self.jobs)] {
            let queue = Mutex::new(failing_cases.into_iter());
            let work = || {
                let mut worker = Worker::default();
                for failing_case in
                    std::iter::from_fn(|| queue.lock().expect("no thread panics").next())
                {
                    let is_out_of_time =
                        Instant::now() > deadline || self.interrupted.load(Relaxed);
                    let added = self.shrink_and_group(
                        failing_case,
                        &groups,
                        is_out_of_time,
                        &mut worker,
                        config,
                    );
                    errors.lock().expect("no thread panics").extend(added.err());
                }
            };
            thread::scope(|scope| (0..jobs).for_each(|_| drop(scope.spawn(work))));
        }
        report.errors.extend(
            errors.into_inner().expect("no thread panics").iter().map(|error| format!("{error:#}")),
        );
        groups.into_inner().expect("no thread panics")
    }

    /// Shrinks `failing_case` if possible, and adds it to `groups`.
    fn shrink_and_group(
        &self,
        failing_case: FailingCase,
        groups: &Mutex<Vec<BugGroup>>,
        is_out_of_time: bool,
        worker: &mut Worker,
        config: &WorkerConfig,
    ) -> Result<()> {
        let groups = || groups.lock().expect("no thread panics");
        if groups().iter().any(|group| group.is_duplicate(&failing_case, is_out_of_time)) {
            return Ok(());
        }
        let mut shrunk = if failing_case.finding.is_worker_crash() {
            self.shrink_crash(&failing_case, worker, config)
        } else {
            self.shrink(&failing_case, worker, config)
        };
        let group = shrunk.as_mut().ok().and_then(Option::take).unwrap_or_else(|| {
            let signature_of_smallest = Signature::of(&failing_case.finding);
            BugGroup::new(failing_case, signature_of_smallest)
        });
        group.merge_into(&mut groups());
        shrunk.map(drop)
    }

    /// Returns a function that says whether time remains for shrinking one case.
    fn start_shrink_timer(&self) -> impl Fn() -> bool + Copy {
        let start = Instant::now();
        move || start.elapsed() < SHRINK_TIMEOUT_PER_CASE && !self.interrupted.load(Relaxed)
    }

    fn shrink(
        &self,
        failing_case: &FailingCase,
        worker: &mut Worker,
        config: &WorkerConfig,
    ) -> Result<Option<BugGroup>> {
        let should_continue = self.start_shrink_timer();
        let is_match = |finding: &Finding| finding.cause == failing_case.finding.cause;
        let mut run_count = 1;
        if failing_case.needs_backend() && !failing_case.finding.cause.property.is_fatal() {
            match ReproductionResult::measure(
                worker,
                &*failing_case.case,
                config,
                RUN_COUNT_BEFORE_SHRINKING,
                is_match,
            )? {
                result if result.is_always_reproduced() => {}
                ReproductionResult::Reproduced { .. } => run_count = RUN_COUNT_PER_FLAKY_EDIT,
                // The finding does not reproduce, so the result of an edit would mean nothing.
                _ => return Ok(None),
            }
        }
        let mut check = |case: &dyn AnyCase| {
            let mut findings = Vec::new();
            for _ in 0..run_count {
                if !findings.iter().any(is_match) {
                    findings = worker.check_once(case, config)?.findings;
                }
            }
            anyhow::Ok(findings)
        };
        let representative =
            shrink(failing_case, &mut check, should_continue)?.unwrap_or_else(|| FailingCase {
                case: failing_case.case.clone_boxed(),
                finding: failing_case.finding.clone(),
            });
        // Every case on a backend is from the default writer, so a second pass adds nothing.
        let smaller = if representative.is_from_default_writer() && !representative.needs_backend()
        {
            shrink_ignoring_writer(&representative, check, should_continue)?
        } else {
            None
        };
        let signature_of_smallest =
            Signature::of(&smaller.as_ref().unwrap_or(&representative).finding);
        Ok(Some(BugGroup::new(representative, signature_of_smallest)))
    }

    /// Shrinks a worker crash under lower limits, and confirms the result under the configured
    /// ones.
    fn shrink_crash(
        &self,
        failing_case: &FailingCase,
        worker: &mut Worker,
        config: &WorkerConfig,
    ) -> Result<Option<BugGroup>> {
        let limits = CaseLimits {
            cpu_seconds: config.limits.cpu_seconds.min(CRASH_SHRINK_LIMITS.cpu_seconds),
            memory_mib: config.limits.memory_mib.min(CRASH_SHRINK_LIMITS.memory_mib),
        };
        let lowered = WorkerConfig { limits, ..config.clone() };
        let check = |case: &dyn AnyCase| {
            let mut findings = worker.check_once(case, &lowered)?.findings;
            // The lowered limit that a case exceeds first does not identify the cause.
            for cause in findings.iter_mut().map(|finding| &mut finding.cause) {
                if cause.property.is_fatal() && cause.symptom.is_empty() {
                    cause.property = failing_case.finding.cause.property;
                }
            }
            anyhow::Ok(findings)
        };
        let Some(FailingCase { case, .. }) =
            shrink(failing_case, check, self.start_shrink_timer())?
        else {
            return Ok(None);
        };
        let confirmed =
            failing_case.find_recurrence(worker.confirm_crash(&*case, config)?.findings);
        Ok(confirmed.map(|finding| {
            let signature_of_smallest = Signature::of(&finding);
            BugGroup::new(FailingCase { case, finding }, signature_of_smallest)
        }))
    }

    /// Records in `reported` how often the finding reproduces, also on the baseline.
    fn measure_reproduction(
        &self,
        failing_case: &FailingCase,
        [worker, baseline_worker]: [&mut Worker; 2],
        config: &WorkerConfig,
        reported: &mut ReportedFinding,
    ) -> Result<()> {
        let (case, cause) = (&*failing_case.case, &failing_case.finding.cause);
        let run_count = if cause.property.is_fatal() { 1 } else { RUN_COUNT_FOR_REPORT };
        reported.flaky =
            match ReproductionResult::measure(worker, case, config, run_count, |finding| {
                finding.cause == *cause
            })? {
                result if result.is_always_reproduced() => None,
                ReproductionResult::Reproduced { reproduced_count, run_count } => {
                    Some(Flakiness { reproduced_count, run_count })
                }
                _ => Some(Flakiness { reproduced_count: 0, run_count }),
            };
        if let Some((config, backend)) =
            self.baseline.and_then(|config| Some((config, config.backend.as_ref()?)))
        {
            let result =
                ReproductionResult::measure(baseline_worker, case, config, run_count, |finding| {
                    cause.is_like(&finding.cause)
                })?;
            reported.baseline = Some(BaselineResult { lance: backend.label.clone(), result });
        }
        Ok(())
    }

    fn save_group(&self, group: &BugGroup, report: &mut Report) -> ReportedFinding {
        let mut reported = ReportedFinding::new(&group.representative);
        for related in group.list_related_findings() {
            reported.related_causes.push(related.cause.clone());
            reported.related_titles.push(related.format_title());
        }
        let lance = match &self.config.backend {
            Some(backend) if group.representative.case.get_target().needs_backend => &backend.label,
            _ => &report.in_process_lance,
        };
        let (json, test) = (group.to_json(), render_reproducer(&group.representative, lance));
        let mut test_file = None;
        match report.record_error(self.output_directory.save_case(&group.representative, &json)) {
            Some(case) => {
                let stem = case.file_stem().unwrap_or_default().to_string_lossy();
                test_file = report.record_error(self.output_directory.write(
                    &stem,
                    test.extension,
                    &test.source,
                ));
                reported.set_case_path(&case, self.replay_command);
            }
            None => reported.unsaved_case = Some(json),
        }
        match test_file {
            Some(path) => reported.reproducer = Some(path.display().to_string()),
            None => reported.unsaved_reproducer = Some(test.source),
        }
        if let Some(finding_store) = self.finding_store {
            let earlier = report.record_error(finding_store.find_or_insert(group)).flatten();
            reported.novelty = Some(earlier.map_or(Novelty::New, |_| Novelty::Repeat));
            reported.repeats = earlier.map(SavedFinding::id);
        }
        reported
    }
}
