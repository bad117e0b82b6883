//! A quantized index gives a row the same distance until it is trained again.

use std::collections::HashMap;

use table::{backend::Assertion, index::Row};

use crate::{
    events::Event,
    model::{IndexState, Snapshot},
};

/// Finds the oldest snapshot in which the index must give the distances that it gives in `snapshot`.
pub fn find_reference<'a>(snapshot: &'a Snapshot, state: &IndexState) -> Option<&'a Snapshot> {
    // Lance computes exact distances if a query also reads rows outside the index.
    let is_comparable = |candidate: &Snapshot| {
        candidate.get_index(&state.index.name) == Ok(state)
            && candidate.is_fully_covered_by(&state.index.name)
            && !candidate.has_had(Event::Overlay)
    };
    // Staged segments may replace an index that was trained on the same snapshot.
    let keeps_quantizer = |candidate: &&Snapshot| {
        ![Event::OptimizeIndices, Event::StagedSegments, Event::VersionCleanup]
            .iter()
            .any(|&event| candidate.has_event(event))
    };
    let older = snapshot
        .list_ancestors()
        .take_while(keeps_quantizer)
        .filter_map(|newer| newer.parent.as_deref());
    older.filter(|candidate| is_comparable(candidate)).last().filter(|_| is_comparable(snapshot))
}

/// Compares two results whose rows are a key and a distance.
pub fn have_same_distances(reference: &[Row], actual: &[Row]) -> bool {
    let reference: HashMap<_, _> =
        reference.iter().map(|row| (&row[0], row[1].as_float())).collect();
    actual.iter().all(|row| match (reference.get(&row[0]), row[1].as_float()) {
        (None, _) => true,
        (Some(Some(old)), Some(new)) => (new - old).abs() <= Assertion::TOLERANCE * (old + 1.0),
        (Some(_), _) => false,
    })
}
