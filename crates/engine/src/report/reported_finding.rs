//! One finding of a report.

use std::path::Path;

use serde::Serialize;

use crate::{
    explanation::Explanation,
    finding::{Cause, Finding},
    triage::FailingCase,
    worker::ReproductionResult,
};

/// A finding with its explanation, files and replay results.
#[derive(Serialize)]
pub struct ReportedFinding {
    pub(super) title: String,
    #[serde(flatten)]
    pub(super) finding: Finding,
    #[serde(flatten)]
    pub(super) explanation: Explanation,
    /// The causes of the other findings that were grouped with it.
    #[serde(rename = "also", skip_serializing_if = "Vec::is_empty")]
    pub related_causes: Vec<Cause>,
    /// The title of a finding with each of `related_causes`.
    #[serde(skip)]
    pub related_titles: Vec<String>,
    /// The path of the saved case.
    case: Option<String>,
    /// The path of the reproducer.
    pub reproducer: Option<String>,
    /// The command that runs its case again.
    pub(super) replay: Option<String>,
    /// The text of each file that could not be written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsaved_case: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsaved_reproducer: Option<String>,
    /// Set only with `--seen`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub novelty: Option<Novelty>,
    /// The file of the earlier finding that it repeats.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<String>,
    /// In a replay, the CPU time that its target had taken by then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_cpu_seconds: Option<f64>,
    /// Set if some replays of the case did not reproduce the finding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flaky: Option<Flakiness>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<BaselineResult>,
}

#[derive(Serialize)]
pub struct Flakiness {
    #[serde(rename = "times")]
    pub reproduced_count: u32,
    #[serde(rename = "runs")]
    pub run_count: u32,
}

/// The result of a finding's case on the `--baseline` release.
#[derive(Serialize)]
pub struct BaselineResult {
    pub lance: String,
    #[serde(flatten)]
    pub result: ReproductionResult,
}

impl BaselineResult {
    fn label(&self) -> &'static str {
        match self.result {
            ReproductionResult::Reproduced { .. } => "old",
            ReproductionResult::NotReproduced => "regression",
            ReproductionResult::FailsDifferently { .. } | ReproductionResult::CannotRun { .. } => {
                "not comparable"
            }
        }
    }
}

/// Whether an earlier run had a finding.
#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Novelty {
    New,
    Repeat,
}

impl ReportedFinding {
    pub fn new(FailingCase { case, finding }: &FailingCase) -> Self {
        Self {
            // The reproducer has a file of its own.
            finding: Finding { script: None, ..finding.clone() },
            after_cpu_seconds: None,
            flaky: None,
            baseline: None,
            explanation: case.explain(finding),
            related_causes: Vec::new(),
            related_titles: Vec::new(),
            title: finding.format_title(),
            case: None,
            reproducer: None,
            replay: None,
            unsaved_case: None,
            unsaved_reproducer: None,
            novelty: None,
            repeats: None,
        }
    }

    /// Records the path `case` of the saved case, and the command that replays it.
    pub fn set_case_path(&mut self, case: &Path, replay_command: &[String]) {
        let case = case.display().to_string();
        // The prefix `./` keeps a name that starts with a dash from being parsed as an option.
        let file = if case.starts_with('-') { format!("./{case}") } else { case.clone() };
        let arguments = replay_command.iter().chain([&file]).map(String::as_str);
        self.replay = Some(shlex::try_join(arguments).expect("arguments and paths hold no NUL"));
        self.case = Some(case);
    }

    pub fn is_repeat(&self) -> bool {
        self.novelty == Some(Novelty::Repeat)
    }

    /// Returns a heading such as "Finding 2 (repeat)".
    pub(super) fn format_heading(&self, number: usize) -> String {
        let mut labels = Vec::from_iter(self.novelty.map(|novelty| novelty.to_string()));
        labels.extend(self.baseline.iter().map(|baseline| baseline.label().to_owned()));
        if labels.is_empty() {
            format!("Finding {number}")
        } else {
            format!("Finding {number} ({})", labels.join(", "))
        }
    }
}
