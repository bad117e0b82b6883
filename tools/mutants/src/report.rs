//! The Markdown report: one table with a row per mutant, and one with a row per file and set.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use clap::ValueEnum;
use itertools::Itertools;

use crate::{
    catalog::{self, Mutant},
    detector::{DetectionResult, Detector},
    results::ResultCache,
};

/// The results of the mutants that compile.
pub struct MutationReport {
    rows: Vec<MutantRow>,
}

struct MutantRow {
    name: String,
    location: &'static str,
    set: &'static str,
    /// The CPU seconds until detection, for each detector that ran. Infinite for a miss.
    cpu_seconds: HashMap<Detector, f64>,
    equivalence_reason: Option<String>,
}

impl MutantRow {
    fn is_missed_by(&self, detector: Detector) -> bool {
        self.cpu_seconds.get(&detector).is_some_and(|seconds| seconds.is_infinite())
    }

    fn format_cell(&self, detector: Detector) -> String {
        match self.cpu_seconds.get(&detector) {
            None => String::new(),
            Some(seconds) if seconds.is_infinite() => "missed".to_owned(),
            Some(seconds) => format!("{seconds:.3} s"),
        }
    }
}

impl MutationReport {
    pub fn new<'a>(
        mutants: impl Iterator<Item = &'a Mutant>,
        results: &ResultCache,
    ) -> Result<Self> {
        let mut rows = Vec::new();
        'mutants: for mutant in mutants {
            let mut row = MutantRow {
                name: mutant.name.clone(),
                location: mutant.file.get_summary_label(),
                set: mutant.set,
                cpu_seconds: HashMap::new(),
                equivalence_reason: None,
            };
            for &detector in Detector::value_variants() {
                let seconds = match results.get(mutant, detector) {
                    None => continue,
                    Some(DetectionResult::Unviable) => continue 'mutants,
                    Some(DetectionResult::Missed) => f64::INFINITY,
                    Some(DetectionResult::Detected { cpu_seconds, .. }) => cpu_seconds,
                };
                row.cpu_seconds.insert(detector, seconds);
            }
            // A mutant that the built-in engine detects is not equivalent, even if it is listed.
            if row.is_missed_by(Detector::Random) {
                row.equivalence_reason = catalog::find_equivalence_reason(&mutant.name)?;
            }
            rows.push(row);
        }
        Ok(Self { rows })
    }

    /// Whether a fuzzer missed a mutant that is not listed as equivalent.
    pub fn has_missed_mutant(&self) -> bool {
        self.rows.iter().any(|row| {
            row.equivalence_reason.is_none()
                && (row.is_missed_by(Detector::Random) || row.is_missed_by(Detector::Libfuzzer))
        })
    }

    pub fn to_markdown(&self) -> String {
        let detectors = Detector::value_variants();
        let header = detectors.iter().map(|detector| detector.get_display_name()).join(" | ");
        let mut text =
            format!("| Mutant | {header} | Equivalent because |\n|---|--:|--:|--:|---|\n");
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for row in &self.rows {
            let name = row.name.replace('|', "\\|");
            let cells = detectors.iter().map(|&detector| row.format_cell(detector)).join(" | ");
            let reason = row.equivalence_reason.as_deref().unwrap_or_default();
            text += &format!("| `{name}` | {cells} | {reason} |\n");
            groups.entry((row.location, row.set)).or_default().push(row);
        }

        text += &format!("\n| Location | Set | Mutants | Equivalent | {header} |\n");
        text += "|---|---|--:|--:|--:|--:|--:|\n";
        for ((location, set), mut rows) in groups {
            let total = rows.len();
            rows.retain(|row| row.equivalence_reason.is_none());
            let equivalent_count = total - rows.len();
            let summarize = |detector| {
                let seconds = rows.iter().filter_map(|row| row.cpu_seconds.get(detector));
                summarize_times(seconds.copied().collect())
            };
            let scores = detectors.iter().map(summarize).join(" | ");
            text +=
                &format!("| `{location}` | {set} | {total} | {equivalent_count} | {scores} |\n");
        }
        text
    }
}

/// Formats the detection rate, the median time and the longest finite time. A miss is infinite.
fn summarize_times(mut seconds: Vec<f64>) -> String {
    seconds.sort_by(f64::total_cmp);
    let total = seconds.len();
    let detected_count = seconds.partition_point(|seconds| seconds.is_finite());
    match seconds.get(total / 2) {
        None => String::new(),
        Some(median) if median.is_finite() => {
            let longest = seconds[detected_count - 1];
            format!("{detected_count}/{total}, median {median:.3} s, longest {longest:.2} s")
        }
        Some(_) => format!("{detected_count}/{total}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn summary_counts_a_miss_as_infinite_time() {
        let summary = summarize_times(vec![f64::INFINITY, 0.5, 2.0]);
        assert_eq!(summary, "2/3, median 2.000 s, longest 2.00 s");
        assert_eq!(summarize_times(vec![f64::INFINITY, 0.5]), "1/2");
    }
}
