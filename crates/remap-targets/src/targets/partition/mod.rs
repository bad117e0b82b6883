//! `partition`: compares the counts of a stable partition with the destination of each row.

mod driver;
mod mislabelled;
mod model;

use arbitrary::Arbitrary;
use driver::{PartitionQuery, TranslationMethod};
use engine::{
    case::Case,
    check::{CheckRun, expect_ok},
    edit::{Edit, build_removal_edits, edit},
    explanation::Explanation,
    finding::Finding,
    validation::{ValidationError, check_limit},
};
use itertools::Itertools;
use lance_core::deepsize::DeepSizeOf;
use mislabelled::MislabelledRow;
use model::PartitionModel;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use crate::{
    allocation::{check_reported_size, measure_allocation},
    checks::features::{self, FeatureDetector},
    codegen::{quote::append_driver_items, render_deep_size, render_size_assertion},
    history::recipe::{Magnitude, Random, decode},
};

const MAX_ROW_BITS: u32 = 20;
const MAX_ROWS: u64 = 1 << MAX_ROW_BITS;
const MAX_COUNTS: u64 = 1 << 22;
/// One case in this many has a mislabelled row.
const MISLABELLED_PERIOD: u32 = 8;
/// The probabilities, in quarters, with which a case may delete each run.
const DELETED_QUARTERS: [u32; 7] = [0, 0, 1, 1, 2, 3, 4];
/// Shrinking shortens this many runs.
const MAX_EDITED_RUNS: usize = 8;

/// A case of the target `partition`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PartitionCase {
    #[serde(rename = "destinations")]
    destination_count: u32,
    block_rows: u32,
    /// Runs of source rows, each as its destination (`None` if deleted) and its length.
    runs: Vec<(Option<u16>, u32)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    mislabelled: Option<MislabelledRow>,
}

#[derive(Arbitrary)]
struct PartitionRecipe {
    seed: u64,
    destination_count: Magnitude,
    block_rows: Magnitude,
    row_count: Magnitude,
    max_run_length: Magnitude,
    used_label_count: Magnitude,
    deletion_choice: u8,
}

const FEATURES: &[FeatureDetector<PartitionCase>] = &[
    ("no rows", |case| case.count_rows() == 0),
    ("deleted rows", |case| case.iter_run_labels().contains(&None)),
    ("no deleted row", |case| !case.iter_run_labels().contains(&None)),
    ("several blocks", |case| case.count_blocks() > 1),
    ("short last block", |case| case.count_rows() % u64::from(case.block_rows) != 0),
    ("full last block", |case| {
        case.count_rows() > 0 && case.count_rows() % u64::from(case.block_rows) == 0
    }),
    ("over 2^16 rows in a block", |case| case.count_rows().min(case.block_rows.into()) > 1 << 16),
    ("over 2^16 blocks", |case| case.count_blocks() > 1 << 16),
    ("over 2^16 rows in a destination", |case| {
        case.count_rows() > 1 << 16
            && matches!(case.iter_run_labels().all_equal_value(), Ok(Some(_)))
    }),
    (mislabelled::FEATURE_NAME, |case| case.mislabelled.is_some()),
    ("label above 2^8", |case| case.iter_run_labels().any(|label| label > Some(1 << 8))),
    ("label 2^16 - 1", |case| case.iter_run_labels().contains(&Some(u16::MAX))),
];

impl PartitionCase {
    /// Encodes the counts in Lance's format. It does not call Lance, so that a bug there cannot
    /// affect a generator.
    pub(super) fn encode_counts(&self) -> Vec<u8> {
        let header = [1, 0, self.destination_count, self.block_rows].map(u32::to_le_bytes);
        let mut bytes = [b"LSPC", header.as_flattened(), &self.count_rows().to_le_bytes()].concat();
        let mut counts = vec![0u32; self.destination_count as usize];
        for block in driver::expand_labels(&self.runs).chunks(self.block_rows as usize) {
            for &label in block.iter().flatten() {
                counts[usize::from(label)] += 1;
            }
            bytes.extend(counts.iter().flat_map(|count| count.to_le_bytes()));
        }
        bytes
    }

    fn iter_run_labels(&self) -> impl Iterator<Item = Option<u16>> {
        self.runs.iter().map(|&(label, _)| label)
    }

    fn count_rows(&self) -> u64 {
        self.runs.iter().map(|&(_, length)| u64::from(length)).sum()
    }

    fn count_blocks(&self) -> u64 {
        self.count_rows().div_ceil(self.block_rows.into())
    }

    /// Renumbers the labels in use from zero, and removes the other destinations.
    fn remove_unused_destinations(&mut self) {
        let mislabelled = self.mislabelled.map(|row| row.label);
        let used_labels =
            self.iter_run_labels().flatten().chain(mislabelled).sorted().dedup().collect_vec();
        self.destination_count = used_labels.len().max(1) as u32;
        let run_labels = self.runs.iter_mut().filter_map(|(label, _)| label.as_mut());
        for label in run_labels.chain(self.mislabelled.as_mut().map(|row| &mut row.label)) {
            *label = used_labels.partition_point(|other| other < label) as u16;
        }
    }
}

impl Case for PartitionCase {
    const TARGET: &'static str = "partition";

    fn features() -> Vec<&'static str> {
        features::list_names(FEATURES).collect()
    }

    fn generate(bytes: &[u8]) -> Self {
        let (recipe, draw) = decode::<PartitionRecipe>(bytes);
        let (row_bits, destination_bits) = match draw % 256 {
            0 | 1 => ((16, 17), 2),
            2..8 => ((8, 13), 9),
            8..24 => ((0, 6), 16),
            _ => ((0, 7), 4),
        };
        let mut remaining_rows = recipe.row_count.within(row_bits);
        let destination_count = recipe.destination_count.up_to(1 << destination_bits);
        let min_block_rows = (u64::from(remaining_rows) * u64::from(destination_count))
            .div_ceil(MAX_COUNTS / 8) as u32;
        let block_rows = recipe.block_rows.within((0, row_bits.1 + 1)).max(min_block_rows).max(1);
        let max_run_length = recipe.max_run_length.up_to(remaining_rows);
        let used_label_count = recipe.used_label_count.up_to(destination_count);
        let deleted_quarters =
            DELETED_QUARTERS[usize::from(recipe.deletion_choice) % DELETED_QUARTERS.len()];
        let random = &mut Random::seed_from_u64(recipe.seed);
        let uses_highest_labels: bool = random.random();
        let mut runs = Vec::new();
        while remaining_rows > 0 {
            let length = random.random_range(1..=max_run_length.min(remaining_rows));
            let label = random.random_range(0..used_label_count);
            let label = if uses_highest_labels { destination_count - 1 - label } else { label };
            let is_deleted = random.random_ratio(deleted_quarters, 4);
            runs.push(((!is_deleted).then_some(label as u16), length));
            remaining_rows -= length;
        }
        let mut case = Self { destination_count, block_rows, runs, mislabelled: None };
        if case.count_rows() > 0 && random.random_ratio(1, MISLABELLED_PERIOD) {
            // The label of an existing run, so that there is a row to collide with.
            let (label, _) = case.runs[random.random_range(0..case.runs.len())];
            let row = random.random_range(0..case.count_rows() as u32);
            case.mislabelled = Some(MislabelledRow { row, label: label.unwrap_or(0) });
        }
        case
    }

    fn validate(&self) -> Result<(), ValidationError> {
        if !(1..=1 << 16).contains(&self.destination_count) || self.block_rows == 0 {
            return Err(ValidationError::new(
                "destinations",
                "expected 1 to 65536 destinations, and `block_rows` above 0",
            ));
        }
        let is_unknown = |label: u16| u32::from(label) >= self.destination_count;
        if let Some(index) = self.iter_run_labels().position(|label| label.is_some_and(is_unknown))
        {
            return Err(ValidationError::new(
                format!("runs[{index}]"),
                "the label is not below `destinations`",
            ));
        }
        if let Some(MislabelledRow { row, label }) = self.mislabelled
            && (u64::from(row) >= self.count_rows() || is_unknown(label))
        {
            return Err(ValidationError::new("mislabelled", "`row` or `label` is out of range"));
        }
        check_limit("runs", self.count_rows(), "rows", MAX_ROWS)?;
        check_limit(
            "block_rows",
            self.count_blocks() * u64::from(self.destination_count),
            "counts",
            MAX_COUNTS,
        )
    }

    fn check(&self, check_run: &mut CheckRun) {
        features::record_matching(check_run, FEATURES, [self].into_iter());
        let model = PartitionModel::new(self);
        let (queries, is_sampled) = model.select_queries();
        check_run.verdict.addresses = self.count_rows();
        check_run.verdict.partial = is_sampled;
        let counts = check_run.call_subject("lance", &[], |_| {
            let (counts, allocated) = measure_allocation(|| {
                driver::build_counts(self.destination_count, self.block_rows, &model.labels)
            });
            let counts = expect_ok(counts)?;
            for query in queries {
                model.check_query(&counts, query)?;
            }
            check_reported_size(counts.deep_size_of(), allocated, 0, 0)?;
            Ok(counts)
        });
        if let Some((counts, mislabelled)) = counts.zip(self.mislabelled) {
            for method in [TranslationMethod::Lookup, TranslationMethod::Sweep] {
                check_run.call_subject("lance", &[], |_| {
                    mislabelled.check_destinations(self, &counts, method)
                });
            }
        }
    }

    fn edits(&self, _: &Finding) -> Vec<Edit<Self>> {
        let mut edits: Vec<_> =
            build_removal_edits(self.runs.len(), |case: &mut Self| &mut case.runs).collect();
        edits.push(edit(|case: &mut Self| case.mislabelled = None));
        edits.push(edit(Self::remove_unused_destinations));
        for step in (0..MAX_ROW_BITS).rev().map(|bits| 1 << bits) {
            let decrease = move |number: &mut u32| {
                if *number > step {
                    *number -= step;
                }
            };
            edits.push(edit(move |case: &mut Self| decrease(&mut case.block_rows)));
            edits.push(edit(move |case: &mut Self| {
                if let Some(MislabelledRow { row, .. }) = &mut case.mislabelled {
                    *row = row.saturating_sub(step);
                }
            }));
            for index in 0..self.runs.len().min(MAX_EDITED_RUNS) {
                edits.push(edit(move |case: &mut Self| decrease(&mut case.runs[index].1)));
            }
        }
        edits
    }

    fn explain_finding(&self, _: &Finding) -> Explanation {
        let mut trace = vec![format!(
            "{} destinations, {} rows per block",
            self.destination_count, self.block_rows
        )];
        for &(label, length) in &self.runs {
            trace.push(match label {
                Some(label) => format!("{length} rows move to destination {label}"),
                None => format!("{length} rows are deleted"),
            });
        }
        let mut non_default_writer_input = None;
        if let Some(MislabelledRow { row, label }) = self.mislabelled {
            trace.push(format!("row {row} then gets the label {label}"));
            non_default_writer_input = Some(format!("a {}", mislabelled::FEATURE_NAME));
        }
        Explanation { trace, non_default_writer_input, ..Explanation::default() }
    }

    fn reproducer(&self, finding: &Finding) -> String {
        let model = PartitionModel::new(self);
        let (queries, _) = model.select_queries();
        let render_assertion = |&query: &PartitionQuery| {
            let expected = model.compute_expected(query);
            format!(
                "assert_eq!(run_query(&counts, &labels, PartitionQuery::{query:?}).unwrap(), {expected:?});\n"
            )
        };
        let expected = finding.expected.to_string();
        let failed_query =
            queries.iter().find(|query| expected.starts_with(&format!("{query:?} ")));
        let assertions =
            if let Some(assertion) = render_size_assertion(&render_deep_size("counts"), finding) {
                assertion
            } else if let Some(query) = failed_query {
                render_assertion(query)
            } else if let Some(mislabelled) = self.mislabelled {
                mislabelled.render_assertions(self)
            } else {
                queries.iter().map(render_assertion).collect()
            };
        let Self { destination_count, block_rows, runs, .. } = self;
        let statements = format!(
            "let labels = expand_labels(&{runs:?});\n\
             let counts = build_counts({destination_count}, {block_rows}, &labels).unwrap();\n\
             {assertions}"
        );
        append_driver_items(&statements, include_str!("driver.rs"))
    }
}
