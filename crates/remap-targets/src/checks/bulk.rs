//! Compares a subject's bulk methods with the model: batches, columns and sets.

use engine::{
    check::{CheckResult, PanicContext},
    finding::{Finding, FindingValue, Property},
};
use itertools::Itertools;
use roaring::RoaringTreemap;

use super::RemapCheck;
use crate::{history::Address, subject::Subject};

fn report_wrong_entry(expected: Option<u64>, got: Option<u64>) -> Box<Finding> {
    let entry = |raw: Option<u64>| FindingValue::Entry(raw.map(Address));
    Finding::new(Property::RemapInPlace, entry(expected), entry(got))
}

impl<'a> RemapCheck<'a> {
    pub(super) fn check_batches(
        &self,
        remap: &dyn Subject,
        context: &mut PanicContext<'a>,
    ) -> CheckResult {
        let mut remapped = Vec::new();
        for batch in &self.queries.batches {
            context.batch = &batch.entries;
            remapped.clone_from(&batch.entries);
            remap.remap_in_place(&mut remapped);
            for (index, expected) in
                batch.iter_expected(&self.expected_results.outcomes).enumerate()
            {
                if remapped[index] != expected {
                    context.address = batch.entries[index].map(Address);
                    return Err(report_wrong_entry(expected, remapped[index]));
                }
            }
        }
        Ok(())
    }

    /// Remaps each batch as a column, without the entries that are already deleted.
    pub(super) fn check_columns(
        &self,
        remap: &dyn Subject,
        context: &mut PanicContext<'a>,
    ) -> CheckResult {
        for batch in &self.queries.batches {
            context.batch = &batch.entries;
            let mut column = batch.entries.iter().flatten().copied().collect_vec();
            let Some(survivors) = remap.remap_column(&mut column) else { return Ok(()) };
            let queried =
                batch.entries.iter().zip(batch.iter_expected(&self.expected_results.outcomes));
            for (row, (entry, expected)) in queried.filter(|(entry, _)| entry.is_some()).enumerate()
            {
                let got = (survivors[row / 64] >> (row % 64) & 1 == 1).then_some(column[row]);
                if got != expected {
                    context.address = entry.map(Address);
                    return Err(report_wrong_entry(expected, got).with_symptom("column"));
                }
            }
        }
        Ok(())
    }

    /// Remaps each sorted batch as a run-compressed set.
    pub(super) fn check_sets(
        &self,
        remap: &dyn Subject,
        context: &mut PanicContext<'a>,
    ) -> CheckResult {
        for batch in &self.queries.batches {
            let Ok(mut set) =
                RoaringTreemap::from_sorted_iter(batch.entries.iter().flatten().copied().dedup())
            else {
                continue;
            };
            set.optimize();
            context.batch = &batch.entries;
            let Some(got) = remap.remap_set(&set) else { return Ok(()) };
            let expected =
                batch.iter_expected(&self.expected_results.outcomes).flatten().sorted().dedup();
            let mut pairs = expected.zip_longest(&got).map(|pair| pair.left_and_right());
            if let Some((expected, got)) = pairs.find(|(expected, got)| expected != got) {
                return Err(report_wrong_entry(expected, got).with_symptom("set"));
            }
        }
        Ok(())
    }
}
