//! The result of a command, as JSON, text and Markdown.

mod incomplete;
mod markdown;
mod reported_finding;
mod summary;
mod text;

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use crate::{
    case::Target,
    exit::Exit,
    finding::{Finding, format_count},
    known_bug::KnownBug,
    triage::SavedFinding,
    worker::{Statistics, add_counts},
};

pub use incomplete::IncompleteReason;
pub use reported_finding::{BaselineResult, Flakiness, Novelty, ReportedFinding};
pub use text::format_finding;

/// The result of one command.
#[derive(Default, Serialize)]
pub struct Report {
    /// The version of Lance that was tested.
    pub lance: String,
    /// The version that the in-process targets link, which may differ from that of a backend.
    #[serde(skip)]
    pub in_process_lance: String,
    pub seed: Option<u64>,
    /// The coverage-guided engine, if one ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<String>,
    pub seconds: f64,
    pub interrupted: bool,
    pub targets: Vec<TargetSummary>,
    pub findings: Vec<ReportedFinding>,
    /// The known bugs that were suppressed.
    pub known: Vec<KnownBugHit>,
    /// How many files were skipped, for each reason.
    pub skipped: BTreeMap<String, u64>,
    /// One sentence for each area that the run does not test.
    pub untested: Vec<String>,
    /// The work that was not done.
    pub incomplete: Vec<IncompleteReason>,
    /// The errors in running cases or saving files.
    pub errors: Vec<String>,
}

#[derive(Serialize)]
pub struct TargetSummary {
    name: &'static str,
    #[serde(flatten)]
    statistics: Statistics,
    unreached: Vec<&'static str>,
    /// The subjects that were disabled after repeated worker crashes.
    #[serde(rename = "set_aside")]
    disabled_subjects: Vec<String>,
    #[serde(skip)]
    lists_features: bool,
}

#[derive(Serialize)]
pub struct KnownBugHit {
    id: String,
    summary: String,
    cases: u64,
}

impl Report {
    /// An error takes precedence over a finding, and a finding over incompleteness.
    pub fn get_exit_status(&self) -> Exit {
        if !self.errors.is_empty() {
            Exit::Failed
        } else if !self.findings.is_empty() {
            Exit::Finding
        } else if !self.incomplete.is_empty() {
            Exit::Incomplete
        } else {
            Exit::NothingNew
        }
    }

    /// Returns the value of `result`, or records its error so that the command can continue.
    pub fn record_error<T>(&mut self, result: anyhow::Result<T>) -> Option<T> {
        result.map_err(|error| self.errors.push(format!("{error:#}"))).ok()
    }

    /// Counts `finding` as a hit of the `accepted` finding.
    pub fn count_accepted(&mut self, finding: &Finding, accepted: &SavedFinding) {
        for target in self.targets.iter_mut().filter(|target| target.name == finding.target) {
            *target.statistics.known.entry(accepted.id()).or_default() += 1;
        }
    }

    pub(crate) fn sum_cpu_seconds(&self) -> f64 {
        self.targets.iter().map(|target| target.statistics.cpu_seconds).sum()
    }

    pub fn add_target(
        &mut self,
        target: &Target,
        statistics: Statistics,
        disabled_subjects: Vec<String>,
    ) {
        let mut unreached = (target.features)();
        unreached.retain(|&name| !statistics.features.contains_key(name));
        let (name, lists_features) = (target.name, target.lists_features);
        if statistics.unchecked_cases > 0 {
            self.incomplete.push(IncompleteReason::UncheckedCases {
                target: name,
                cases: statistics.unchecked_cases,
            });
        }
        let not_run = |(detail, &cases): (&String, _)| IncompleteReason::NotRun {
            target: name,
            cases,
            detail: detail.clone(),
        };
        self.incomplete.extend(statistics.not_run.iter().map(not_run));
        let disabled = |subject: &String| IncompleteReason::SubjectDisabled {
            target: name,
            subject: subject.clone(),
        };
        self.incomplete.extend(disabled_subjects.iter().map(disabled));
        self.targets.push(TargetSummary {
            name,
            statistics,
            unreached,
            disabled_subjects,
            lists_features,
        });
    }

    /// Sums, over all targets, the cases that hit each of `bugs`.
    pub fn count_known_bugs(&mut self, bugs: &[KnownBug]) {
        let mut cases = BTreeMap::new();
        add_counts(
            &mut cases,
            self.targets.iter().flat_map(|target| target.statistics.known.clone()),
        );
        let hit = |bug: &KnownBug| {
            Some(KnownBugHit {
                id: bug.id.clone(),
                summary: bug.title.clone(),
                cases: cases.remove(&bug.id)?,
            })
        };
        self.known = bugs.iter().filter_map(hit).collect();
    }

    /// Returns the lines between the tables and the last line.
    fn list_notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for target in &self.targets {
            let TargetSummary { name, statistics, unreached, .. } = target;
            if self.seed.is_some() && !target.lists_features && !unreached.is_empty() {
                notes.push(format!(
                    "{name} did not reach: {}.",
                    summary::abbreviate_names(unreached)
                ));
            }
            if statistics.unconfirmed_crashes > 0 {
                let workers = format_count(statistics.unconfirmed_crashes, "worker");
                notes.push(format!(
                    "{name}: {workers} crashed in cases that a new worker completed."
                ));
            }
        }
        let hit = |KnownBugHit { id, summary, cases }: &KnownBugHit| {
            format!("Known bug {id}, in {}: {summary}", format_count(*cases, "case"))
        };
        notes.extend(self.known.iter().map(hit));
        notes.extend(self.untested.iter().cloned());
        let skipped =
            |(reason, &files)| format!("Skipped {}: {reason}.", format_count(files, "file"));
        notes.extend(self.skipped.iter().map(skipped));
        if self.get_exit_status() != Exit::Incomplete {
            notes.extend(self.format_incomplete_reasons());
        }
        notes
    }

    fn format_incomplete_reasons(&self) -> Option<String> {
        let reasons = self.incomplete.iter().join("; ");
        (!reasons.is_empty()).then(|| format!("Incomplete: {reasons}."))
    }

    fn format_last_line(&self) -> String {
        let findings = match (self.findings.len() as u64, self.errors.len() as u64) {
            (0, 0) => "No findings".to_owned(),
            (findings, 0) => format_count(findings, "finding"),
            (findings, errors) => {
                format!(
                    "{} and {}",
                    format_count(findings, "finding"),
                    format_count(errors, "error")
                )
            }
        };
        let repeats = self.findings.iter().filter(|reported| reported.is_repeat()).count();
        let new = if self.findings.iter().any(|reported| reported.novelty.is_some()) {
            format!(" ({} new)", self.findings.len() - repeats)
        } else {
            String::new()
        };
        // The last line has the reasons if they determine the exit status.
        let reasons =
            self.format_incomplete_reasons().filter(|_| self.get_exit_status() == Exit::Incomplete);
        let reasons = reasons.map_or(String::new(), |reasons| format!(" {reasons}"));
        let seed = self.seed.map_or(String::new(), |seed| format!(", seed {seed}"));
        let engine = self.engine.as_ref().map_or(String::new(), |engine| format!(", {engine}"));
        let interrupted = if self.interrupted { ", interrupted" } else { "" };
        format!(
            "{findings}{new}. Lance {}{engine}{seed}, {:.1} s{interrupted}.{reasons}",
            self.lance, self.seconds
        )
    }
}
