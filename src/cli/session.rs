//! The state that `run`, `replay` and `shrink` share, from the options to the printed report.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Instant,
};

use anyhow::{Context, Result};
use engine::{
    campaign::{FindingProcessor, FindingStore, OutputDirectory},
    exit::Exit,
    log_status,
    report::Report,
    scratch::ScratchDirectory,
    triage::{FailingCase, SavedFinding},
    worker::WorkerConfig,
};
use itertools::Itertools;

use super::{
    Harness,
    args::{self, CommonArgs},
    print,
};
use crate::{LINKED_LANCE, environment::configure_backend, lance::LanceBuild, targets::REGISTRY};

pub static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Makes SIGINT, SIGTERM and SIGHUP set `INTERRUPTED` instead of terminating the process.
pub fn install_signal_handler() -> Result<()> {
    Ok(ctrlc::set_handler(|| INTERRUPTED.store(true, Relaxed))?)
}

/// The directories for findings. They are checked before any case runs.
pub struct OutputLocations {
    pub output_directory: OutputDirectory,
    /// Whether `--out` was given. The report is then saved even without findings.
    is_explicit: bool,
    finding_store: Option<FindingStore>,
}

impl OutputLocations {
    pub fn open(args: &args::OutputArgs) -> Result<Self> {
        let output_directory = OutputDirectory(args.out.clone().unwrap_or("findings".into()));
        output_directory
            .check()
            .context("findings could not be saved; name another directory with --out")?;
        let finding_store =
            args.seen.as_deref().map(|path| FindingStore::open(&REGISTRY, path)).transpose()?;
        Ok(Self { output_directory, is_explicit: args.out.is_some(), finding_store })
    }
}

/// A command in progress.
pub struct Session<'a> {
    args: &'a CommonArgs,
    harness: &'a Harness,
    start: Instant,
    pub accepted: Vec<SavedFinding>,
    pub config: WorkerConfig,
    pub lance: Option<LanceBuild>,
    pub baseline: Option<WorkerConfig>,
    pub jobs: usize,
    /// The directory for the tables of wheels.
    pub scratch: Option<ScratchDirectory>,
    pub report: Report,
}

impl<'a> Session<'a> {
    pub fn start(args: &'a CommonArgs, harness: &'a Harness) -> Result<Self> {
        let accepted = args.load_accepted_findings()?;
        let (mut config, mut scratch) = (args.build_worker_config(&accepted), None);
        let mut report = Report {
            lance: LINKED_LANCE.to_owned(),
            in_process_lance: LINKED_LANCE.to_owned(),
            ..Report::default()
        };
        let lance = args
            .lance
            .as_deref()
            .map(LanceBuild::find)
            .transpose()?
            .or_else(LanceBuild::from_linked_crates);
        if let Some(lance) = &lance {
            report.lance = match lance.python {
                Some(_) => lance.to_string(),
                None => format!("{LINKED_LANCE} ({lance} for tables)"),
            };
            config.backend = Some(configure_backend(lance, config.limits, &mut scratch)?);
        }
        let jobs = std::thread::available_parallelism()?.get();
        Ok(Self {
            args,
            harness,
            start: Instant::now(),
            accepted,
            config,
            lance,
            baseline: None,
            jobs,
            scratch,
            report,
        })
    }

    pub fn process_failing_cases(
        &mut self,
        failing_cases: Vec<FailingCase>,
        locations: &OutputLocations,
    ) {
        let processor = FindingProcessor {
            config: &self.config,
            baseline: self.baseline.as_ref(),
            jobs: self.jobs,
            elapsed: self.start.elapsed(),
            accepted: &self.accepted,
            finding_store: locations.finding_store.as_ref(),
            output_directory: &locations.output_directory,
            interrupted: &INTERRUPTED,
            replay_command: &self.args.build_replay_command(None, &self.config),
        };
        processor.process_failing_cases(failing_cases, &mut self.report);
        self.report.interrupted |= INTERRUPTED.load(Relaxed);
    }

    /// Saves and prints the report.
    pub fn finish(self, locations: Option<&OutputLocations>) -> Result<Exit> {
        let mut report = self.report;
        let accepted = self.accepted.iter().flat_map(SavedFinding::to_known_bugs);
        report.count_known_bugs(
            &self
                .config
                .list_suppressed_bugs(&REGISTRY, &self.harness.known)
                .into_iter()
                .chain(accepted)
                .collect_vec(),
        );
        report.seconds = self.start.elapsed().as_secs_f64();
        if let Some(locations) = locations
            && (locations.is_explicit || !report.findings.is_empty())
            && let Some(path) = report.record_error(locations.output_directory.write(
                "report",
                "md",
                &report.render_markdown(),
            ))
        {
            log_status!("Report: {}", path.display());
        }
        print(&report, self.args.json)?;
        report.errors.iter().unique().for_each(|error| log_status!("error: {error}"));
        Ok(report.get_exit_status())
    }
}
