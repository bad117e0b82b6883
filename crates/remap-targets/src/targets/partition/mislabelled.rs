//! Labels that differ from the counted ones. Lance may reject them, but must not give two rows the
//! same destination.

use engine::check::CheckResult;
use itertools::Itertools;
use lance_core::utils::stable_partition::CountsMatrix;
use serde::{Deserialize, Serialize};

use super::{
    PartitionCase,
    driver::{self, TranslationMethod},
};
use crate::checks::invariants::check_distinct_addresses;

pub const FEATURE_NAME: &str = "label that was not counted";

/// One row whose label changes after the counts are built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MislabelledRow {
    pub row: u32,
    pub label: u16,
}

impl MislabelledRow {
    /// Returns the labels of `case` with this row changed.
    fn build_labels(self, case: &PartitionCase) -> Vec<Option<u16>> {
        let mut labels = driver::expand_labels(&case.runs);
        labels[self.row as usize] = Some(self.label);
        labels
    }

    /// Finds the rows with the same label on both sides of the end of this row's block. Offsets before
    /// that boundary come from the labels and those after it from the counts, so they can collide.
    fn find_boundary_rows(self, case: &PartitionCase, labels: &[Option<u16>]) -> Vec<usize> {
        const ROWS_PER_SIDE: usize = 2;
        let end = (self.row as usize + 1).next_multiple_of(case.block_rows as usize);
        let rows = labels.iter().positions(|&label| label == Some(self.label)).collect_vec();
        let (before, after) = rows.split_at(rows.partition_point(|&row| row < end));
        before.iter().tail(ROWS_PER_SIDE).chain(after.iter().take(ROWS_PER_SIDE)).copied().collect()
    }

    pub fn check_destinations(
        self,
        case: &PartitionCase,
        counts: &CountsMatrix,
        method: TranslationMethod,
    ) -> CheckResult {
        let labels = self.build_labels(case);
        let mut moves = Vec::new();
        for row in self.find_boundary_rows(case, &labels) {
            if let Ok(Some((label, offset))) = driver::translate_row(counts, &labels, row, method) {
                moves.push((
                    format!("row {row}"),
                    format!("offset {offset} of destination {label}"),
                ));
            }
        }
        let symptom = match method {
            TranslationMethod::Lookup => "lookup",
            TranslationMethod::Sweep => "sweep",
        };
        check_distinct_addresses(moves).map_err(|finding| finding.with_symptom(symptom))
    }

    /// Renders the same check as statements that use the variables `labels` and `counts`.
    pub fn render_assertions(self, case: &PartitionCase) -> String {
        let Self { row, label } = self;
        let rows = self.find_boundary_rows(case, &self.build_labels(case));
        format!(
            "let mut labels = labels;\nlabels[{row}] = Some({label});\n\
             for method in [TranslationMethod::Lookup, TranslationMethod::Sweep] {{\n    \
             let destinations = {rows:?}.map(|row| translate_row(&counts, &labels, row, method).ok().flatten());\n    \
             let destinations = Vec::from_iter(destinations.into_iter().flatten());\n    \
             assert_eq!(std::collections::HashSet::<_>::from_iter(&destinations).len(), destinations.len(), \"{{method:?}}: {{destinations:?}}\");\n}}\n"
        )
    }
}
