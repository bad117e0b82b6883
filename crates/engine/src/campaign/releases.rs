//! Replays cases on several releases, to find which releases have each bug.

use std::fmt;

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Serialize;

use super::replay::LoadedCase;
use crate::{
    environment::BackendConfig,
    exit::Exit,
    finding::Finding,
    log_status,
    registry::Registry,
    report::IncompleteReason,
    triage::SavedCase,
    worker::{ReproductionResult, Worker, WorkerConfig},
};

/// Some bugs are races, so a case passes on a release only if all of these runs pass.
const RUN_COUNT: u32 = 5;

/// The result of `replay` with several releases.
#[derive(Default, Serialize)]
pub struct ReleaseComparison {
    cases: Vec<CaseComparison>,
    /// The errors of the files that could not be loaded.
    pub errors: Vec<String>,
    pub incomplete: Vec<IncompleteReason>,
}

#[derive(Serialize)]
struct CaseComparison {
    case: String,
    releases: Vec<ReleaseResult>,
    /// The first release without the bug, after the last release that has it.
    fixed_in: Option<String>,
    /// The first release with the bug, if the preceding release does not have it.
    broken_in: Option<String>,
}

#[derive(Serialize)]
struct ReleaseResult {
    /// The value of `--lance` that selects it.
    lance: String,
    version: String,
    #[serde(flatten)]
    result: ReproductionResult,
}

/// Replays `cases` on each of `releases`, which are values of `--lance`, oldest first. Known bugs
/// are not suppressed.
pub fn compare_releases(
    registry: &Registry,
    cases: &[LoadedCase],
    releases: &[String],
    config: &WorkerConfig,
    mut find_backend: impl FnMut(&str) -> Result<BackendConfig>,
) -> Result<ReleaseComparison> {
    let mut results: Vec<Vec<ReleaseResult>> = cases.iter().map(|_| Vec::new()).collect();
    let mut worker = Worker::default();
    for argument in releases {
        log_status!("Replaying on Lance {argument}.");
        let backend = find_backend(argument)?;
        let config = config.for_comparison_on(backend.clone());
        for (LoadedCase { path, saved }, results) in cases.iter().zip(&mut results) {
            let case = if saved.is_raw {
                config.adapt_case(registry, saved.case.clone_boxed())
            } else {
                saved.case.clone_boxed()
            };
            let result =
                ReproductionResult::measure(&mut worker, &*case, &config, RUN_COUNT, |finding| {
                    matches_saved_bug(saved, finding)
                })
                .with_context(|| path.display().to_string())?;
            results.push(ReleaseResult {
                lance: backend.argument.clone(),
                version: backend.version.clone(),
                result,
            });
        }
    }
    let compared = |(loaded, releases): (&LoadedCase, _)| {
        CaseComparison::new(loaded.path.display().to_string(), releases)
    };
    Ok(ReleaseComparison {
        cases: cases.iter().zip(results).map(compared).collect(),
        ..ReleaseComparison::default()
    })
}

/// Whether `finding` is the bug that `saved` records. If it records none, any finding matches.
fn matches_saved_bug(saved: &SavedCase, finding: &Finding) -> bool {
    match &saved.known {
        Some(known) => known.matches(finding),
        None => {
            saved.signatures.is_empty()
                || saved.signatures.iter().any(|other| other.cause.is_like(&finding.cause))
        }
    }
}

impl CaseComparison {
    fn new(case: String, releases: Vec<ReleaseResult>) -> Self {
        let is_passing =
            |release: &&ReleaseResult| release.result == ReproductionResult::NotReproduced;
        let first = releases.iter().position(|release| release.result.is_reproduced());
        let last = releases.iter().rposition(|release| release.result.is_reproduced());
        let fixed_in = last.and_then(|last| releases.get(last + 1)).filter(is_passing);
        let broken_in =
            first.filter(|&first| releases[..first].last().filter(is_passing).is_some());
        Self {
            case,
            fixed_in: fixed_in.map(|release| release.lance.clone()),
            broken_in: broken_in.map(|first| releases[first].lance.clone()),
            releases,
        }
    }
}

impl ReleaseComparison {
    pub fn get_exit_status(&self) -> Exit {
        let list_results =
            || self.cases.iter().flat_map(|case| &case.releases).map(|release| &release.result);
        if !self.errors.is_empty() {
            Exit::Failed
        } else if list_results().any(|other| {
            matches!(
                other,
                ReproductionResult::Reproduced { .. } | ReproductionResult::FailsDifferently { .. }
            )
        }) {
            Exit::Finding
        } else if !self.incomplete.is_empty()
            || list_results().any(|other| matches!(other, ReproductionResult::CannotRun { .. }))
        {
            Exit::Incomplete
        } else {
            Exit::NothingNew
        }
    }
}

impl fmt::Display for ReleaseComparison {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for CaseComparison { case, releases, fixed_in, broken_in } in &self.cases {
            writeln!(f, "{case}")?;
            for (result, group) in &releases.iter().chunk_by(|release| &release.result) {
                writeln!(f, "  {}: {result}", group.map(|release| &release.lance).join(", "))?;
            }
            broken_in.iter().try_for_each(|release| writeln!(f, "  Broken in {release}."))?;
            fixed_in.iter().try_for_each(|release| writeln!(f, "  Fixed in {release}."))?;
        }
        self.incomplete.iter().try_for_each(|reason| writeln!(f, "Incomplete: {reason}."))
    }
}
