//! The tables of a report.

use std::{cmp::Reverse, ops::RangeInclusive};

use indicatif::HumanCount;
use itertools::Itertools;

use super::{Report, TargetSummary};

const MAX_LISTED_NAMES: usize = 3;
/// The rows of the feature table: a label and a range of hit counts.
const FEATURE_BUCKETS: [(&str, RangeInclusive<u64>); 4] = [
    ("never reached", 0..=0),
    ("reached 1 to 9 times", 1..=9),
    ("reached 10 to 99 times", 10..=99),
    ("reached 100 times or more", 100..=u64::MAX),
];

/// A table that the text and Markdown reports both render.
pub struct SummaryTable {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// The indexes of the right-aligned columns.
    pub numeric_columns: RangeInclusive<usize>,
}

impl Report {
    /// Returns the tables that have at least one row.
    pub(super) fn build_tables(&self) -> Vec<SummaryTable> {
        let mut tables = vec![self.build_target_table()];
        for target in &self.targets {
            // Feature counts describe the generator, so a replay omits them.
            if target.lists_features && self.seed.is_some() {
                tables.push(target.build_feature_table());
            }
            tables.push(target.build_skipped_step_table());
        }
        tables.retain(|table| !table.rows.is_empty());
        tables
    }

    fn build_target_table(&self) -> SummaryTable {
        let header = [
            "target",
            "cases",
            "addresses compared",
            "checked in full",
            "features",
            "known",
            "findings",
        ];
        let mut rows = Vec::new();
        for TargetSummary { name, statistics, unreached, .. } in &self.targets {
            let full_case_count = statistics.cases - statistics.partial_cases;
            let full_percentage = 100.0 * full_case_count as f64 / statistics.cases.max(1) as f64;
            let reached_count = statistics.features.len();
            let finding_count =
                self.findings.iter().filter(|reported| reported.finding.target == *name).count();
            rows.push(vec![
                name.to_string(),
                HumanCount(statistics.cases).to_string(),
                HumanCount(statistics.addresses).to_string(),
                format!("{full_percentage:.1}%"),
                format!("{reached_count}/{}", reached_count + unreached.len()),
                HumanCount(statistics.known.values().sum()).to_string(),
                match statistics.failing_cases {
                    0 => finding_count.to_string(),
                    count => format!("{finding_count} ({} failing cases)", HumanCount(count)),
                },
            ]);
        }
        SummaryTable {
            header: header.map(str::to_owned).into(),
            rows,
            numeric_columns: 1..=header.len() - 1,
        }
    }
}

impl TargetSummary {
    fn build_feature_table(&self) -> SummaryTable {
        let mut hit_counts: Vec<(&str, u64)> =
            self.unreached.iter().map(|&name| (name, 0)).collect();
        hit_counts
            .extend(self.statistics.features.iter().map(|(name, &count)| (name.as_str(), count)));
        hit_counts.sort_by_key(|&(_, count)| count);
        let mut rows = Vec::new();
        for (label, range) in FEATURE_BUCKETS {
            let in_range = hit_counts.iter().filter(|(_, count)| range.contains(count));
            let names = in_range.map(|&(name, _)| name).collect_vec();
            if !names.is_empty() {
                rows.push(vec![
                    label.to_owned(),
                    names.len().to_string(),
                    abbreviate_names(&names),
                ]);
            }
        }
        let header = vec![
            format!("{} features", self.name),
            "count".to_owned(),
            "rarest (--json has all)".to_owned(),
        ];
        SummaryTable { header, rows, numeric_columns: 1..=1 }
    }

    fn build_skipped_step_table(&self) -> SummaryTable {
        let counts =
            self.statistics.skipped_steps.iter().sorted_by_key(|&(_, count)| Reverse(count));
        SummaryTable {
            header: vec![format!("{} skipped steps", self.name), "count".to_owned()],
            rows: counts
                .map(|(reason, &count)| vec![reason.clone(), HumanCount(count).to_string()])
                .collect(),
            numeric_columns: 1..=1,
        }
    }
}

/// Joins the first few of `names`, and counts the rest.
pub fn abbreviate_names(names: &[&str]) -> String {
    match names.split_at_checked(MAX_LISTED_NAMES) {
        Some((listed, rest)) if !rest.is_empty() => {
            format!("{} and {} more", listed.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{check::Verdict, worker::StatisticsCollector};

    #[test]
    fn summary_has_short_tables_and_json_has_every_count() {
        let mut collector = StatisticsCollector::default();
        let skipped_steps = vec!["no index", "empty <table>", "no index"];
        collector.add_verdict(&Verdict { skipped_steps, ..Verdict::default() });
        let mut statistics = collector.into_statistics();
        statistics.features = (1..=120).map(|count| (format!("feature {count}"), count)).collect();
        let target = TargetSummary {
            name: "example",
            statistics,
            unreached: vec!["restore"],
            disabled_subjects: Vec::new(),
            lists_features: true,
        };
        let report = Report { seed: Some(1), targets: vec![target], ..Report::default() };

        let text = report.to_string();
        assert!(text.lines().all(|line| line.len() <= 100), "{text}");
        let lines = text.lines().map(|line| line.split_whitespace().join(" ")).collect_vec();
        for expected in [
            "never reached 1 restore",
            "reached 10 to 99 times 90 feature 10, feature 11, feature 12 and 87 more",
            "no index 2",
        ] {
            assert!(lines.iter().any(|line| line == expected), "{text}");
        }
        assert!(report.render_markdown().contains(r"| empty \<table\> | 1 |"));
        let json = serde_json::to_value(&report).unwrap();
        assert_eq!(json["targets"][0]["features"].as_object().unwrap().len(), 120);
        assert_eq!(json["targets"][0]["skipped_steps"]["no index"], 2);
    }
}
