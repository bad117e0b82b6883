//! The reasons for exit status 3.

use std::fmt;

use serde::Serialize;

use crate::finding::format_count;

/// Work that a command did not do. A report with any such reason is not a pass.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum IncompleteReason {
    /// A signal ended the run early.
    Interrupted,
    /// A process of a coverage-guided engine exited before the time limit.
    EngineEndedEarly { target: &'static str },
    /// Cases terminated two workers each, for a reason outside the subjects.
    UncheckedCases { target: &'static str, cases: u64 },
    /// A subject crashed its worker so often that later cases did not call it.
    #[serde(rename = "set_aside")]
    SubjectDisabled { target: &'static str, subject: String },
    /// Files in a directory are cases of targets that this build lacks.
    NotBuiltIn { files: u64 },
    /// `--only` excluded findings of the case.
    #[serde(rename = "left_out")]
    FindingsExcluded { findings: usize },
    /// Cases could not run in this environment.
    NotRun {
        target: &'static str,
        cases: u64,
        #[serde(rename = "why")]
        detail: String,
    },
    /// A timed run got a small fraction of the CPU time that its workers could have used.
    Starved { cpu_seconds: f64, available_cpu_seconds: f64 },
    /// The backend lacks calls that its release has, so the generator omitted them.
    MissingCapabilities { lance: String, capabilities: Vec<String> },
}

impl fmt::Display for IncompleteReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Interrupted => f.write_str("a signal interrupted the run"),
            Self::EngineEndedEarly { target } => {
                write!(f, "the engine exited before the time limit on {target}")
            }
            Self::UncheckedCases { target, cases } => write!(
                f,
                "{} of {target} had no verdict, because workers were killed or the harness \
                 exceeded a limit",
                format_count(*cases, "case")
            ),
            Self::SubjectDisabled { target, subject } => {
                write!(f, "{target} disabled the subject {subject} after repeated worker crashes")
            }
            Self::NotRun { target, cases, detail } => {
                write!(f, "{} of {target} could not be run: {detail}", format_count(*cases, "case"))
            }
            Self::FindingsExcluded { findings } => {
                write!(f, "--only excluded {}", format_count(*findings as u64, "finding"))
            }
            Self::NotBuiltIn { files } => {
                write!(f, "this build could not run {}", format_count(*files, "file"))
            }
            Self::Starved { cpu_seconds, available_cpu_seconds } => write!(
                f,
                "the run was starved: its workers used {cpu_seconds:.1} of \
                 {available_cpu_seconds:.0} CPU seconds (--cases runs a fixed number of cases)"
            ),
            Self::MissingCapabilities { lance, capabilities } => write!(
                f,
                "Lance {lance} lacks calls that its release should have: {}",
                capabilities.join(", ")
            ),
        }
    }
}
