//! Measures how often a case reproduces a bug on one backend.

use std::fmt;

use anyhow::Result;
use serde::Serialize;

use super::{Worker, WorkerConfig};
use crate::{case::AnyCase, finding::Finding};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum ReproductionResult {
    /// The bug reproduced in `reproduced_count` of `run_count` runs.
    #[serde(rename = "has")]
    Reproduced {
        #[serde(rename = "times")]
        reproduced_count: u32,
        #[serde(rename = "runs")]
        run_count: u32,
    },
    #[serde(rename = "lacks")]
    NotReproduced,
    /// The case has another finding, which may be another symptom of the bug or may mask it.
    #[serde(rename = "fails_otherwise")]
    FailsDifferently {
        cause: String,
    },
    CannotRun {
        reason: String,
    },
}

impl ReproductionResult {
    /// Runs `case` `run_count` times. `is_match` identifies the findings of the bug.
    pub fn measure(
        worker: &mut Worker,
        case: &dyn AnyCase,
        config: &WorkerConfig,
        run_count: u32,
        is_match: impl Fn(&Finding) -> bool,
    ) -> Result<Self> {
        let (mut reproduced_count, mut other_title) = (0, None);
        for _ in 0..run_count {
            let case_result = worker.check(case, config)?;
            if let Some(reason) = case_result.statistics.not_run.into_keys().next() {
                return Ok(Self::CannotRun { reason });
            } else if case_result.statistics.unchecked_cases > 0 {
                return Ok(Self::CannotRun { reason: "its workers were killed".to_owned() });
            }
            reproduced_count += u32::from(case_result.findings.iter().any(&is_match));
            let mut findings = case_result.findings.iter();
            let finding = findings.find(|finding| !finding.cause.property.is_metadata_only());
            other_title = other_title.or(finding.map(Finding::format_title));
        }
        Ok(match other_title {
            _ if reproduced_count > 0 => Self::Reproduced { reproduced_count, run_count },
            Some(cause) => Self::FailsDifferently { cause },
            None => Self::NotReproduced,
        })
    }

    pub fn is_reproduced(&self) -> bool {
        matches!(self, Self::Reproduced { .. })
    }

    pub fn is_always_reproduced(&self) -> bool {
        matches!(self, Self::Reproduced { reproduced_count, run_count } if reproduced_count == run_count)
    }
}

impl fmt::Display for ReproductionResult {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            _ if self.is_always_reproduced() => f.write_str("has the bug"),
            Self::Reproduced { reproduced_count, run_count } => {
                write!(f, "has the bug in {reproduced_count} of {run_count} runs")
            }
            Self::NotReproduced => f.write_str("does not have it"),
            Self::FailsDifferently { cause } => write!(f, "fails differently: {cause}"),
            Self::CannotRun { reason } => write!(f, "cannot run the case: {reason}"),
        }
    }
}
