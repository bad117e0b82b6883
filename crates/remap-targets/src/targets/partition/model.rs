//! The model of a stable partition: the explicit destination of every source row.

use engine::{
    check::{CheckResult, expect_ok},
    finding::{Finding, Property},
};
use itertools::Itertools;
use lance_core::utils::stable_partition::CountsMatrix;

use super::{
    PartitionCase,
    driver::{self, PartitionQuery},
};

/// The queries of one kind scan about this many rows in total.
const SCANNED_ROW_BUDGET: usize = 1 << 18;
const MIN_SAMPLE_SIZE: usize = 2;
const MAX_SAMPLE_SIZE: usize = 512;

pub struct PartitionModel<'a> {
    case: &'a PartitionCase,
    /// The destination of each row, or `None` if it is deleted.
    pub labels: Vec<Option<u16>>,
    /// The offset of each row in its destination.
    offsets: Vec<Option<u64>>,
}

/// Yields evenly spaced indices below `count`, including the last. Each costs `cost` scanned rows.
fn sample_indices(count: usize, cost: usize) -> impl Iterator<Item = usize> {
    let sample_size = (SCANNED_ROW_BUDGET / cost.max(1)).clamp(MIN_SAMPLE_SIZE, MAX_SAMPLE_SIZE);
    (0..count).step_by(count.div_ceil(sample_size).max(1)).chain(count.checked_sub(1)).dedup()
}

impl<'a> PartitionModel<'a> {
    pub fn new(case: &'a PartitionCase) -> Self {
        let labels = driver::expand_labels(&case.runs);
        let mut next_offsets = vec![0..; case.destination_count as usize];
        let offsets =
            labels.iter().map(|&label| next_offsets[usize::from(label?)].next()).collect();
        Self { case, labels, offsets }
    }

    /// Counts the rows before `end` that have `label`.
    fn count_rows(&self, end: usize, label: Option<u16>) -> usize {
        self.labels.iter().take(end).filter(|&&other| other == label).count()
    }

    pub fn compute_expected(&self, query: PartitionQuery) -> Vec<Option<u64>> {
        let (total_rows, block_rows) = (self.labels.len(), self.case.block_rows as usize);
        let to_result =
            |numbers: &[usize]| numbers.iter().map(|&number| Some(number as u64)).collect();
        let get_destination = |row: usize| [self.labels[row].map(u64::from), self.offsets[row]];
        match query {
            PartitionQuery::Shape => to_result(&[
                self.case.destination_count as usize,
                block_rows,
                total_rows,
                total_rows.div_ceil(block_rows),
                total_rows - self.count_rows(total_rows, None),
            ]),
            PartitionQuery::Block(block) => {
                let end = total_rows.min((block + 1) * block_rows);
                to_result(&[block * block_rows, end, self.count_rows(end, None)])
            }
            PartitionQuery::Count { block, label } => {
                let before = self.count_rows(block * block_rows, Some(label));
                to_result(&[before, before, self.count_rows(total_rows, Some(label))])
            }
            PartitionQuery::Lookup { row, .. } => {
                let [label, offset] = get_destination(row);
                vec![Some((row / block_rows) as u64), label, offset]
            }
            PartitionQuery::Sweep { block, row_count } => {
                (block * block_rows..total_rows).take(row_count).flat_map(get_destination).collect()
            }
            PartitionQuery::InvalidCalls => Vec::new(),
        }
    }

    pub fn check_query(&self, counts: &CountsMatrix, query: PartitionQuery) -> CheckResult {
        let expected = self.compute_expected(query);
        let got = expect_ok(driver::run_query(counts, &self.labels, query))?;
        if got == expected {
            return Ok(());
        }
        let (property, symptom) = match query {
            PartitionQuery::Shape => (Property::Partition, "shape"),
            PartitionQuery::Block(_) => (Property::Partition, "block"),
            PartitionQuery::Count { .. } => (Property::Partition, "count"),
            PartitionQuery::Lookup { .. } => (Property::Partition, "lookup"),
            PartitionQuery::Sweep { .. } => (Property::Partition, "sweep"),
            PartitionQuery::InvalidCalls => (Property::RefusesInvalid, "refusals"),
        };
        // The reproducer identifies the failed query by this prefix.
        let describe = |result: &[Option<u64>]| format!("{query:?} returns {result:?}");
        Err(Finding::new(property, describe(&expected), describe(&got)).with_symptom(symptom))
    }

    /// Returns the queries to run, and whether their lookups are only a sample of the rows.
    pub fn select_queries(&self) -> (Vec<PartitionQuery>, bool) {
        let (row_count, block_rows) = (self.labels.len(), self.case.block_rows as usize);
        let last_label = (self.case.destination_count - 1) as u16;
        let mut queries = vec![
            PartitionQuery::Shape,
            PartitionQuery::InvalidCalls,
            PartitionQuery::Sweep { block: 0, row_count },
        ];
        let mut lookup_rows = sample_indices(row_count, block_rows.min(row_count)).collect_vec();
        let block_cost = 8 * (row_count + self.case.destination_count as usize);
        for block in sample_indices(self.case.count_blocks() as usize, block_cost) {
            let (start, end) = (block * block_rows, row_count.min((block + 1) * block_rows));
            let previous_label = self.labels[start.saturating_sub(1)].unwrap_or(last_label);
            queries.extend([
                PartitionQuery::Block(block),
                PartitionQuery::Sweep { block, row_count: block_rows.min(row_count) + 2 },
                PartitionQuery::Count { block, label: self.labels[start].unwrap_or(0) },
                PartitionQuery::Count { block, label: previous_label },
            ]);
            lookup_rows.extend([start, end - 1]);
        }
        lookup_rows.sort_unstable();
        lookup_rows.dedup();
        for &row in &lookup_rows {
            // Null slots hold the label being counted, which exposes a count that ignores nulls.
            let null_slot_value = self.labels[row].unwrap_or(u16::MAX);
            queries.push(PartitionQuery::Lookup { row, null_slot_value });
        }
        (queries, lookup_rows.len() < row_count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_of_different_labels_are_reported() {
        let case = PartitionCase {
            destination_count: 2,
            block_rows: 2,
            runs: vec![(Some(0), 3), (Some(1), 2)],
            mislabelled: None,
        };
        let model = PartitionModel::new(&case);
        assert_eq!(
            case.encode_counts(),
            driver::build_counts(2, 2, &model.labels).unwrap().encode()
        );

        let other_labels = driver::expand_labels(&[(None, 1), (Some(0), 2), (Some(1), 2)]);
        let other_counts = driver::build_counts(2, 2, &other_labels).unwrap();
        let (queries, _) = model.select_queries();
        let findings =
            queries.into_iter().filter_map(|query| model.check_query(&other_counts, query).err());
        let symptoms = findings.map(|finding| finding.cause.symptom).sorted().dedup().collect_vec();
        assert_eq!(symptoms, ["block", "count", "lookup", "shape", "sweep"]);
    }
}
