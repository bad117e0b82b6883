//! The lineages that the ledger must reject, and the order in which it applies the others.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::history::{FragmentId, Group, History};

const TOMBSTONE: &str = "ledger: tombstone fragment";
const NO_SOURCE: &str = "ledger: group without old fragments";
const READ_TWICE: &str = "ledger: fragment read twice";
const WRITTEN_TWICE: &str = "ledger: fragment written twice";
const ROWS_DIFFER: &str = "ledger: row counts differ";
const CYCLE: &str = "ledger: cycle";

pub const VIOLATIONS: [&str; 6] =
    [TOMBSTONE, NO_SOURCE, READ_TWICE, WRITTEN_TWICE, ROWS_DIFFER, CYCLE];

/// The group that reads a fragment, and the row count that it lists.
struct FragmentConsumer {
    group_index: usize,
    row_count: u32,
}

/// Sorts the groups of `history` topologically, with each producer before its consumers. The error
/// is the one of [`VIOLATIONS`] that prevents it.
pub fn sort_by_lineage(history: &History) -> Result<Vec<&Group>, &'static str> {
    let groups = history.groups().collect_vec();
    let mut consumers = FxHashMap::default();
    for (group_index, group) in groups.iter().enumerate() {
        for old in &group.old {
            consumers.insert(old.id, FragmentConsumer { group_index, row_count: old.rows });
        }
    }
    if history.layouts().any(|(id, _)| id == FragmentId::TOMBSTONE) {
        return Err(TOMBSTONE);
    } else if groups.iter().any(|group| group.old.is_empty()) {
        return Err(NO_SOURCE);
    } else if consumers.len() < history.old_fragments().count() {
        return Err(READ_TWICE);
    } else if !history.new_fragments().map(|new| new.id).all_unique() {
        return Err(WRITTEN_TWICE);
    }
    let mut in_degrees = vec![0; groups.len()];
    for new in history.new_fragments() {
        let Some(consumer) = consumers.get(&new.id) else { continue };
        if consumer.row_count != new.rows {
            return Err(ROWS_DIFFER);
        }
        in_degrees[consumer.group_index] += 1;
    }
    let mut ready = in_degrees.iter().positions(|&degree| degree == 0).collect_vec();
    let mut sorted = Vec::new();
    while let Some(index) = ready.pop() {
        sorted.push(groups[index]);
        for consumer in groups[index].new.iter().filter_map(|new| consumers.get(&new.id)) {
            in_degrees[consumer.group_index] -= 1;
            if in_degrees[consumer.group_index] == 0 {
                ready.push(consumer.group_index);
            }
        }
    }
    if sorted.len() < groups.len() { Err(CYCLE) } else { Ok(sorted) }
}
