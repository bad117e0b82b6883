//! Replays saved cases and raw inputs.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use crate::{
    case::Target,
    registry::{NoSuchTarget, Registry},
    report::{IncompleteReason, Report, ReportedFinding},
    triage::{FailingCase, LoadError, SavedCase, SavedFinding, Signature, may_be_a_case},
    worker::{CaseResult, Statistics, Worker, WorkerConfig},
};

/// A case and its file.
pub struct LoadedCase {
    pub path: PathBuf,
    pub saved: SavedCase,
}

/// Calls `on_case` for each case in the files and directories `paths`. A file that cannot be loaded
/// is recorded as an error in `report`.
pub fn load_cases(
    registry: &Registry,
    paths: &[PathBuf],
    target: Option<&'static Target>,
    report: &mut Report,
    mut on_case: impl FnMut(LoadedCase, &mut Report),
) {
    let mut not_built_in = 0;
    for root in paths {
        let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        let files = walk
            .filter_entry(|entry| entry.depth() == 0 || may_be_a_case(entry.path()))
            .filter(|entry| !entry.as_ref().is_ok_and(|e| e.file_type().is_dir()));
        let (mut loaded, errors_before) = (0, report.errors.len());
        for entry in files {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    report.errors.push(error.to_string());
                    continue;
                }
            };
            let path = entry.path().to_owned();
            match SavedCase::load(registry, &path, target) {
                Ok(saved) => {
                    loaded += 1;
                    on_case(LoadedCase { path, saved }, report);
                }
                Err(LoadError::Target(missing @ NoSuchTarget::NotBuiltIn(..)))
                    if entry.depth() > 0 =>
                {
                    *report.skipped.entry(missing.to_string()).or_default() += 1;
                    not_built_in += 1;
                }
                Err(error) => report.errors.push(format!("{}: {error}", path.display())),
            }
        }
        if loaded == 0 && report.errors.len() == errors_before {
            report.errors.push(format!(
                "{}: the directory has no case that this build can run",
                root.display()
            ));
        }
    }
    if not_built_in > 0 {
        report.incomplete.push(IncompleteReason::NotBuiltIn { files: not_built_in });
    }
}

/// Replays the files at and under `paths` into `report`.
pub fn replay_cases(
    registry: &Registry,
    paths: &[PathBuf],
    target: Option<&'static Target>,
    config: &WorkerConfig,
    accepted: &[SavedFinding],
    replay_command: &[String],
    report: &mut Report,
) -> Result<()> {
    let mut worker = Worker::default();
    let mut statistics_by_target = BTreeMap::<_, Statistics>::new();
    load_cases(registry, paths, target, report, |LoadedCase { path, saved }, report| {
        let case = if saved.is_raw { config.adapt_case(registry, saved.case) } else { saved.case };
        let case_result = worker.check(&*case, config).with_context(|| path.display().to_string());
        let Some(CaseResult { statistics, findings }) = report.record_error(case_result) else {
            return;
        };
        let total = statistics_by_target.entry(case.target()).or_default();
        total.merge(statistics);
        for finding in findings {
            let mut failing_case = FailingCase { case: case.clone_boxed(), finding };
            if failing_case.finding.is_worker_crash() {
                let tags = worker.collect_crash_tags(&failing_case, config);
                failing_case.finding.tags = report.record_error(tags).unwrap_or_default();
            }
            let signature = Signature::of(&failing_case.finding);
            if let Some(saved_finding) =
                accepted.iter().find(|saved_finding| saved_finding.covers(&signature))
            {
                *total.known.entry(saved_finding.id()).or_default() += 1;
                continue;
            }
            let mut reported = ReportedFinding::new(&failing_case);
            reported.after_cpu_seconds = Some(total.cpu_seconds);
            reported.set_case_path(&path, replay_command);
            report.findings.push(reported);
        }
    });
    for (name, statistics) in statistics_by_target {
        report.add_target(registry.find_target(name)?, statistics, Vec::new());
    }
    Ok(())
}
