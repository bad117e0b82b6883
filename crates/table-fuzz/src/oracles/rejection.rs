//! An operation that fails leaves addresses and indexes unchanged.

use itertools::Itertools;
use table::{backend::ROW_ADDRESS, index::Expected};

use super::{OracleResult, Symptom, Violation, violation::to_row};
use crate::{arguments::KEY, model::Snapshot, queries::metadata};

pub fn check_rejection(before: &Snapshot, after: &Snapshot) -> OracleResult {
    let columns = [KEY, ROW_ADDRESS];
    let list_addresses = |snapshot: &Snapshot| snapshot.project_rows(&columns.map(str::to_owned));
    if list_addresses(before) != list_addresses(after) {
        let expected = Expected::exactly(list_addresses(before));
        return Err(Violation::from_scan(Symptom::RejectionMovesRows, after, &columns, expected));
    }
    for index in
        before.layout.segments.iter().chain(&after.layout.segments).map(|segment| &segment.index)
    {
        let list_uuids = |snapshot: &Snapshot| {
            snapshot
                .layout
                .list_segments(index)
                .map(|segment| segment.uuid.clone())
                .sorted()
                .collect_vec()
        };
        let list_covered = |snapshot: &Snapshot| {
            let fragments =
                snapshot.layout.list_segments(index).flat_map(|segment| &segment.fragments);
            fragments.map(|&id| to_row(id)).collect()
        };
        if list_uuids(before) != list_uuids(after) {
            let (read, expected) =
                (metadata::list_covered_fragments(index), Expected::exactly(list_covered(before)));
            return Err(Violation::from_read(
                Symptom::RejectionChangesIndex,
                read,
                expected,
                list_covered(after),
            ));
        }
    }
    Ok(())
}
