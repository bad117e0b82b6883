//! Which records of a fragment reuse index must be retained, by the rules that Lance documents.
//!
//! Lance walks the lineage depth first. The model repeats each rule until nothing changes.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::driver::{StoredRecord, StoredSegment, StoredTable};

struct LineageEdge<'a> {
    record_index: usize,
    is_tagged: bool,
    old: &'a [u32],
    new: &'a [u32],
}

fn list_edges(table: &StoredTable) -> Vec<LineageEdge<'_>> {
    let mut edges = Vec::new();
    for (record_index, record) in table.records.iter().enumerate() {
        let (is_tagged, rewrites) = match record {
            StoredRecord::LegacyVersion { rewrites, .. } => (false, rewrites.as_slice()),
            StoredRecord::TaggedTransition(rewrite) => (true, std::slice::from_ref(rewrite)),
        };
        edges.extend(rewrites.iter().map(|(old, new)| LineageEdge {
            record_index,
            is_tagged,
            old,
            new,
        }));
    }
    edges
}

/// Returns the smallest set of indexes of `edges` that `is_member` adds nothing to.
fn find_fixed_point(
    edges: &[LineageEdge],
    is_member: impl Fn(&LineageEdge, &[&LineageEdge]) -> bool,
) -> Vec<usize> {
    let mut indexes = Vec::new();
    loop {
        let members = indexes.iter().map(|&index| &edges[index]).collect_vec();
        let next_indexes = edges.iter().positions(|edge| is_member(edge, &members)).collect_vec();
        if next_indexes == indexes {
            return indexes;
        }
        indexes = next_indexes;
    }
}

/// Whether a segment still stores addresses from before the legacy version at `record_index`.
fn is_legacy_version_needed(
    table: &StoredTable,
    edges: &[LineageEdge],
    record_index: usize,
) -> bool {
    let StoredRecord::LegacyVersion { dataset_version, rewrites } = &table.records[record_index]
    else {
        return false;
    };
    let legacy_edges = edges.iter().filter(|edge| !edge.is_tagged);
    let legacy_ids =
        BTreeSet::from_iter(legacy_edges.flat_map(|edge| edge.old.iter().chain(edge.new)));
    let mut is_needed = false;
    for segment in table.segments.iter().filter(|segment| segment.index.is_some()) {
        if segment
            .fragments
            .as_ref()
            .is_some_and(|ids| !ids.iter().any(|id| legacy_ids.contains(id)))
        {
            continue;
        }
        if segment.dataset_version <= *dataset_version {
            is_needed = true;
            continue;
        }
        let is_covered = |id: &u32| segment.fragments.iter().flatten().contains(id);
        match rewrites.iter().find(|(old, _)| old.iter().any(is_covered)) {
            Some((old, _)) if old.iter().all(is_covered) => is_needed = true,
            // Lance takes a partly covered group as corruption, and does not retain the version.
            Some(_) => return false,
            None => {}
        }
    }
    is_needed
}

/// Lists the records of the transitions through which the logical index of `segments` translates.
fn list_needed_transitions(
    table: &StoredTable,
    edges: &[LineageEdge],
    segments: &[&StoredSegment],
) -> Vec<usize> {
    let has_fragment =
        |segment: &&StoredSegment, id: &u32| segment.fragments.iter().flatten().contains(id);
    let is_stored = |id: &u32| segments.iter().any(|segment| has_fragment(segment, id));
    let is_covered =
        |id: &u32| segments.iter().any(|segment| segment.is_usable && has_fragment(segment, id));
    let leads_to_live_rows = find_fixed_point(edges, |edge, members| {
        let is_read = |id: &u32| {
            table.live_fragments.contains(id) || members.iter().any(|it| it.old.contains(id))
        };
        edge.new.iter().any(|id| !is_covered(id) && is_read(id))
    });
    let carries_stored_rows = find_fixed_point(edges, |edge, members| {
        let is_written = |id: &u32| members.iter().any(|member| member.new.contains(id));
        edge.old.iter().any(|id| is_stored(id) || is_written(id))
    });
    let needed = leads_to_live_rows.into_iter().filter(|index| carries_stored_rows.contains(index));
    needed.filter(|&index| edges[index].is_tagged).map(|index| edges[index].record_index).collect()
}

/// Returns whether each record is retained: an index needs it, or it reads the output of a retained one.
pub fn compute_retention(table: &StoredTable) -> Vec<bool> {
    let edges = list_edges(table);
    let record_indexes = 0..table.records.len();
    let mut needed = record_indexes
        .clone()
        .filter(|&it| is_legacy_version_needed(table, &edges, it))
        .collect_vec();
    let user_segments = table.segments.iter().filter(|segment| segment.index.is_some());
    for segments in user_segments.into_group_map_by(|segment| segment.index).values() {
        needed.extend(list_needed_transitions(table, &edges, segments));
    }
    let retained_edges = find_fixed_point(&edges, |edge, members| {
        let is_upstream = |member: &&LineageEdge| {
            member.record_index == edge.record_index
                || member.new.iter().any(|id| edge.old.contains(id))
        };
        needed.contains(&edge.record_index) || members.iter().any(is_upstream)
    });
    needed.extend(retained_edges.into_iter().map(|index| edges[index].record_index));
    record_indexes.map(|index| needed.contains(&index)).collect()
}
