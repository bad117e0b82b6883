//! The fragment reuse index records where a deferred compaction moved each row.

use std::collections::HashMap;

use engine::address::FragmentId;
use table::index::{Expected, Row, Value};

use super::{OracleResult, Symptom, Violation};
use crate::{model::Snapshot, queries::metadata};

/// Lists every address in the rewritten fragments, and the addresses of the other live rows.
pub fn list_addresses(before: &Snapshot, after: &Snapshot) -> Vec<u64> {
    let mut addresses = Vec::new();
    for fragment in before.layout.list_fragments_not_in(&after.layout) {
        addresses
            .extend((0..fragment.physical_rows).map(|offset| FragmentId(fragment.id).at(offset).0));
    }
    let unmoved = before.rows.values().filter(|row| after.layout.has_fragment(row.get_fragment()));
    addresses.extend(unmoved.map(|row| row.system_values.address as u64));
    addresses
}

/// `remapped` is the translation of [`list_addresses`] by the fragment reuse index of `after`.
pub fn check_remap_entries(before: &Snapshot, after: &Snapshot, remapped: &[Row]) -> OracleResult {
    let is_recorded = remapped.iter().any(|row| row[0] != row[1]);
    let has_indexed_source =
        before.layout.list_fragments_not_in(&after.layout).iter().any(|fragment| {
            before.layout.segments.iter().any(|segment| segment.fragments.contains(&fragment.id))
        });
    // `commit_compaction` records a compaction only if an index needs the record.
    if !is_recorded && !has_indexed_source {
        return Ok(());
    }
    let row_pairs = before.rows.values().zip(after.rows.values());
    let moves: HashMap<_, _> = row_pairs
        .map(|(old, new)| (old.system_values.address, new.system_values.address))
        .collect();
    for (address, actual) in list_addresses(before, after).into_iter().zip(remapped) {
        let destination = moves.get(&(address as i64)).map_or(Value::Null, |&new| new.into());
        let expected = vec![Value::Int(address as i64), destination];
        if *actual != expected {
            let symptom =
                if is_recorded { Symptom::WrongRemapEntry } else { Symptom::MissingRemapEntry };
            let read = metadata::remap_addresses(vec![address]);
            return Err(Violation::from_read(
                symptom,
                read,
                Expected::exactly(vec![expected]),
                vec![actual.clone()],
            ));
        }
    }
    Ok(())
}
