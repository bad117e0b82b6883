//! Counts of what cases covered.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::check::Verdict;

/// The counters of a set of cases.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Statistics {
    pub cases: u64,
    /// Cases that were checked in part only.
    pub partial_cases: u64,
    pub failing_cases: u64,
    /// Cases without a verdict, because their workers ended for a reason outside the subjects.
    pub unchecked_cases: u64,
    /// Worker crashes that did not recur when the case ran in a new worker.
    #[serde(rename = "unconfirmed_deaths")]
    pub unconfirmed_crashes: u64,
    pub addresses: u64,
    /// The CPU time of the workers and their child processes, including start-up.
    pub cpu_seconds: f64,
    /// How often each feature was reached.
    pub features: BTreeMap<String, u64>,
    /// How many steps of cases were skipped, for each reason.
    pub skipped_steps: BTreeMap<String, u64>,
    /// How many cases hit each known bug.
    pub known: BTreeMap<String, u64>,
    /// How many cases could not be run, for each reason.
    pub not_run: BTreeMap<String, u64>,
}

impl Statistics {
    pub fn for_crashed_case() -> Self {
        Self { cases: 1, partial_cases: 1, failing_cases: 1, ..Self::default() }
    }

    pub fn for_unchecked_case() -> Self {
        Self { cases: 1, partial_cases: 1, unchecked_cases: 1, ..Self::default() }
    }

    pub fn for_case_not_run(reason: &str) -> Self {
        let not_run = [(reason.to_owned(), 1)].into();
        Self { cases: 1, partial_cases: 1, not_run, ..Self::default() }
    }

    pub fn merge(&mut self, other: Self) {
        self.cases += other.cases;
        self.partial_cases += other.partial_cases;
        self.failing_cases += other.failing_cases;
        self.unchecked_cases += other.unchecked_cases;
        self.unconfirmed_crashes += other.unconfirmed_crashes;
        self.addresses += other.addresses;
        self.cpu_seconds += other.cpu_seconds;
        add_counts(&mut self.features, other.features);
        add_counts(&mut self.skipped_steps, other.skipped_steps);
        add_counts(&mut self.known, other.known);
        add_counts(&mut self.not_run, other.not_run);
    }
}

pub fn add_counts(
    counts: &mut BTreeMap<String, u64>,
    more: impl IntoIterator<Item = (String, u64)>,
) {
    for (name, count) in more {
        *counts.entry(name).or_default() += count;
    }
}

/// Accumulates [`Statistics`] without allocating for each feature of each case.
#[derive(Default)]
pub struct StatisticsCollector {
    statistics: Statistics,
    features: FxHashMap<&'static str, u64>,
}

impl StatisticsCollector {
    pub fn add_verdict(&mut self, verdict: &Verdict) {
        self.statistics.cases += 1;
        self.statistics.partial_cases += u64::from(verdict.partial);
        self.statistics.failing_cases += u64::from(!verdict.findings.is_empty());
        self.statistics.addresses += verdict.addresses;
        add_counts(&mut self.statistics.known, verdict.known.iter().map(|id| (id.clone(), 1)));
        add_counts(
            &mut self.statistics.not_run,
            verdict.not_run.iter().map(|reason| (reason.clone(), 1)),
        );
        let skipped_steps = verdict.skipped_steps.iter().map(|&reason| (reason.to_owned(), 1));
        add_counts(&mut self.statistics.skipped_steps, skipped_steps);
        verdict.features.iter().for_each(|&name| *self.features.entry(name).or_default() += 1);
    }

    pub fn case_count(&self) -> u64 {
        self.statistics.cases
    }

    pub fn into_statistics(self) -> Statistics {
        let features = self.features.into_iter().map(|(name, count)| (name.to_owned(), count));
        Statistics { features: features.collect(), ..self.statistics }
    }
}
