//! Checks a history's internal consistency, its agreement with the table, and every subject's
//! translation of it.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use engine::{case::AnyCase, check::CheckContext};
use itertools::Itertools;

use super::{linked_table::LinkedTable, recorded::RecordedHistory};
use crate::report::HistoryReport;

pub fn check_history(
    recorded: &RecordedHistory,
    table: &LinkedTable,
    context: CheckContext,
) -> HistoryReport {
    let mut report = HistoryReport {
        is_tagged: recorded.is_tagged,
        step_count: recorded.steps.len(),
        group_count: recorded.iter_groups().count(),
        stable_partition_count: recorded.steps.iter().filter(|step| step.is_partition).count(),
        ..HistoryReport::default()
    };
    let checked =
        recorded.decode_ledger().and_then(|_| check_fragments(recorded, table)).and_then(|()| {
            recorded.iter_cases().try_for_each(|case| {
                let verdict = case?.run(context);
                report.address_count += verdict.addresses;
                report.findings.extend(verdict.findings);
                Ok(())
            })
        });
    report.findings =
        report.findings.into_iter().unique_by(|finding| finding.cause.clone()).collect();
    HistoryReport { inconsistency: checked.err().map(|error| format!("{error:#}")), ..report }
}

/// Checks that the steps are in order, and that their output fragments match the table's.
fn check_fragments(recorded: &RecordedHistory, table: &LinkedTable) -> Result<()> {
    let live =
        table.dataset.fragments().iter().map(|fragment| (fragment.id, fragment.physical_rows));
    let (live, mut read): (HashMap<_, _>, _) = (live.collect(), HashSet::new());
    for group in recorded.iter_groups() {
        for old in &group.old_fragments {
            ensure!(
                !live.contains_key(&old.id),
                "fragment {} is rewritten, but still in the table",
                old.id
            );
            read.insert(old.id);
        }
        for new in &group.new_fragments {
            let (id, written) = (new.id, new.physical_rows);
            ensure!(!read.contains(&id), "fragment {id} is read before it is written");
            let rows = live.get(&id).copied().flatten().map_or(written, |rows| rows as u64);
            ensure!(
                rows == written,
                "fragment {id} is written with {written} rows, but has {rows}"
            );
        }
    }
    Ok(())
}
