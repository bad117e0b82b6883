//! Runs libFuzzer or AFL++ on each target in turn. A worker confirms whatever the engine reports,
//! so a finding is the same as under the built-in engine.

mod checkout;
mod job;
pub mod journal;

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use checkout::Checkout;
use itertools::Itertools;
use job::{ArtifactKind, EngineProcess, EngineSetup, list_files};
use journal::JournalEntry;

use crate::{
    campaign::{Progress, RunLength, RunPlan, TargetResults},
    case::AnyCase,
    input::digest,
    report::{IncompleteReason, Report},
    scratch::ScratchDirectory,
    triage::{FailingCase, SavedCase},
    worker::{CaseResult, Statistics, Worker},
};

pub use job::GuidedEngine;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The time beyond `--time` that an engine gets to run its first case.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(30);

/// Runs `plan` to its end or until `interrupted` is set. Returns the failing cases to shrink.
/// `lock_file` is the Cargo.lock that this program was built from.
pub fn run(
    engine: GuidedEngine,
    lock_file: &[u8],
    plan: &RunPlan,
    interrupted: &AtomicBool,
    report: &mut Report,
) -> Result<Vec<FailingCase>> {
    let checkout = Checkout::find(engine, lock_file)?;
    let binaries: Vec<_> =
        plan.targets.iter().map(|target| checkout.build(engine, target)).try_collect()?;
    let (start, mut progress) = (Instant::now(), Progress::start());
    let (mut failing_cases, mut earlier) = (Vec::new(), Statistics::default());
    for (index, (&target, binary)) in plan.targets.iter().zip(&binaries).enumerate() {
        let directory = ScratchDirectory::create()?;
        let (corpus, directory, limits) =
            (checkout.get_corpus_directory(target), directory.path(), plan.config.limits);
        let length = match plan.length {
            RunLength::Time(time) => RunLength::Time(
                time.saturating_sub(start.elapsed()) / (plan.targets.len() - index) as u32,
            ),
            cases => cases,
        };
        let setup = EngineSetup { engine, target, binary, corpus, directory, limits };
        let mut target_run = GuidedTargetRun::new(plan, setup, length)?;
        let case_result = target_run.run(|statistics| {
            progress.show_run_status(plan, [&earlier, statistics].into_iter());
            !interrupted.load(Relaxed)
        });
        report.errors.extend(case_result.err().map(|error| format!("{}: {error:#}", target.name)));
        if target_run.slow_inputs > 0 {
            let reason = format!("exceeded a limit under {engine}, but not in a worker");
            *report.skipped.entry(reason).or_default() += target_run.slow_inputs;
        }
        if target_run.ended_early {
            report.incomplete.push(IncompleteReason::EngineEndedEarly { target: target.name });
        }
        failing_cases.append(&mut target_run.failing_cases);
        earlier.merge(target_run.results.statistics.clone());
        report.add_target(
            target,
            target_run.results.statistics.clone(),
            target_run.results.list_disabled_subjects(),
        );
    }
    plan.check_starvation(start.elapsed(), report);
    Ok(failing_cases)
}

/// The run of one target under a coverage-guided engine.
struct GuidedTargetRun<'a> {
    plan: &'a RunPlan,
    setup: EngineSetup<'a>,
    length: RunLength,
    start: Instant,
    journal: journal::JournalReader,
    worker: Worker,
    jobs_started: u64,
    seen_artifacts: HashSet<PathBuf>,
    slow_inputs: u64,
    ended_early: bool,
    results: TargetResults,
    failing_cases: Vec<FailingCase>,
}

impl<'a> GuidedTargetRun<'a> {
    fn new(plan: &'a RunPlan, setup: EngineSetup<'a>, length: RunLength) -> Result<Self> {
        Ok(Self {
            journal: journal::JournalReader::create(&setup.directory.join("journal"))?,
            plan,
            setup,
            length,
            start: Instant::now(),
            worker: Worker::default(),
            jobs_started: 0,
            seen_artifacts: HashSet::new(),
            slow_inputs: 0,
            ended_early: false,
            results: TargetResults::default(),
            failing_cases: Vec::new(),
        })
    }

    /// Fuzzes while `should_continue`, which gets the statistics so far, returns `true`.
    fn run(&mut self, mut should_continue: impl FnMut(&Statistics) -> bool) -> Result<()> {
        if self.setup.engine == GuidedEngine::Afl {
            // AFL++ skips a failing seed with only a warning.
            for seed in list_files(&self.setup.corpus.clone()) {
                if should_continue(&self.results.statistics) {
                    self.confirm_case(&*self.load_case(&seed)?)?;
                }
            }
        }
        let (mut jobs, mut job_count) = (Vec::<EngineProcess>::new(), self.plan.jobs);
        let mut log_tail = String::new();
        while should_continue(&self.results.statistics) {
            if job_count == 0 || self.is_out_of_time() {
                let has_run = self.results.statistics.cases > 0 || !self.failing_cases.is_empty();
                log_tail = jobs.first().map_or(log_tail, EngineProcess::read_log_tail);
                ensure!(has_run, "{} ran no case:\n{log_tail}", self.setup.engine);
                break;
            }
            while jobs.len() < job_count {
                jobs.push(self.start_job()?);
            }
            thread::sleep(POLL_INTERVAL);
            let statuses: Vec<_> = jobs.iter_mut().map(EngineProcess::poll_status).try_collect()?;
            self.collect_results()?;
            for (index, status) in statuses.into_iter().enumerate().rev() {
                let Some(status) = status else { continue };
                log_tail = jobs.remove(index).read_log_tail();
                // libFuzzer exits after each artifact, and is then restarted.
                if status.success() {
                    job_count -= 1;
                    // AFL++ reports success when a signal ends it.
                    self.ended_early |=
                        matches!(self.length, RunLength::Time(time) if self.start.elapsed() < time);
                } else if !log_tail.contains("Test unit written to") {
                    bail!("{} failed ({status}):\n{log_tail}", self.setup.engine);
                }
            }
        }
        drop(jobs);
        self.collect_results()?;
        self.setup.list_queued_inputs().iter().try_for_each(|input| self.add_to_corpus(input))
    }

    fn is_out_of_time(&self) -> bool {
        let RunLength::Time(time) = self.length else { return false };
        self.start.elapsed()
            > if self.results.statistics.cases > 0 { time } else { time + STARTUP_TIMEOUT }
    }

    fn start_job(&mut self) -> Result<EngineProcess> {
        self.jobs_started += 1;
        let seed = digest(&self.plan.registry.schedule_input(
            self.plan.seed,
            self.setup.target.name,
            self.jobs_started,
        ));
        let remaining = match self.length {
            RunLength::Time(time) => RunLength::Time(time.saturating_sub(self.start.elapsed())),
            RunLength::Cases(cases) => {
                let remaining = cases.saturating_sub(self.results.statistics.cases).max(1);
                RunLength::Cases(remaining.div_ceil(self.plan.jobs as u64))
            }
        };
        let variable =
            self.journal.build_environment_variable(&self.results.get_worker_config(self.plan))?;
        self.setup.start(self.jobs_started, seed as u32, remaining, variable)
    }

    /// Reads the journal entries and artifacts that are new since the last call.
    fn collect_results(&mut self) -> Result<()> {
        while let Some(entry) = self.journal.read_entry()? {
            match entry {
                JournalEntry::Statistics(statistics) => self.results.statistics.merge(statistics),
                JournalEntry::Failing(json) => {
                    self.confirm_or_fail(&*SavedCase::parse(self.plan.registry, &json)?.case)?
                }
            }
        }
        for (path, artifact_kind) in self.setup.list_artifacts() {
            // The engine may still be writing a file that has only just appeared.
            let age = fs::metadata(&path)?.modified()?.elapsed().unwrap_or_default();
            if self.seen_artifacts.insert(path.clone()) {
                thread::sleep(POLL_INTERVAL.saturating_sub(age));
                let case = self.load_case(&path)?;
                match artifact_kind {
                    ArtifactKind::Crash => self.confirm_or_fail(&*case)?,
                    ArtifactKind::LimitExceeded => {
                        self.slow_inputs += u64::from(!self.confirm_case(&*case)?)
                    }
                }
            }
        }
        Ok(())
    }

    fn load_case(&self, input: &Path) -> Result<Box<dyn AnyCase>> {
        Ok(self
            .plan
            .config
            .adapt_case(self.plan.registry, (self.setup.target.generate)(&fs::read(input)?)))
    }

    fn confirm_or_fail(&mut self, case: &dyn AnyCase) -> Result<()> {
        if !self.confirm_case(case)? {
            let json = SavedCase::json(case, &format!("It failed under {}.", self.setup.engine));
            let saved = self.plan.output_directory.write("unconfirmed", "json", &json);
            bail!(
                "{} failed under {} but passes in this program. If Lance's source has changed \
                 since this program was built, use `cargo run --release --` instead",
                saved.map_or(json, |path| path.display().to_string()),
                self.setup.engine,
            );
        }
        Ok(())
    }

    /// Runs `case` in a worker and records its findings. Returns whether the result explains the
    /// failure that the engine reported.
    fn confirm_case(&mut self, case: &dyn AnyCase) -> Result<bool> {
        let config = self.results.get_worker_config(self.plan);
        let CaseResult { statistics, findings } = self.worker.check(case, &config)?;
        let is_explained = !findings.is_empty()
            || !config.disabled_subjects.is_empty()
            || statistics.unchecked_cases > 0;
        if statistics.unchecked_cases > 0 {
            self.results.statistics.merge(Statistics::for_unchecked_case());
        }
        for finding in findings {
            if finding.is_worker_crash() {
                self.results.statistics.merge(Statistics::for_crashed_case());
            }
            if let Some(save_now) = self.results.record_finding(&finding) {
                let failing_case = FailingCase { case: case.clone_boxed(), finding };
                if save_now {
                    self.plan.output_directory.save_unshrunk(&failing_case);
                }
                self.failing_cases.push(failing_case);
            }
        }
        Ok(is_explained)
    }

    fn add_to_corpus(&self, input: &Path) -> Result<()> {
        let bytes = fs::read(input)?;
        Ok(fs::write(self.setup.corpus.join(format!("{:016x}", digest(&bytes))), bytes)?)
    }
}
