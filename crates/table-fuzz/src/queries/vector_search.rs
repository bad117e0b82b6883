//! Nearest-neighbor searches from the origin, over all partitions.

use table::{
    backend::DISTANCE,
    index::{Accuracy, IndexKind, Search},
};

use super::selection::Selection;
use crate::{
    arguments::validation::{Declarations, Validation, require_rule, validate_sizes},
    model::Applicable,
};

/// HNSW is approximate, and Lance documents no recall. On these small tables it must return at least
/// one in this many of the requested rows.
const MIN_GRAPH_RECALL_DIVISOR: usize = 2;

/// Keeps the rows that a search for the `k` nearest vectors in `column` may return.
pub fn apply_search(selection: &mut Selection, column: &str, k: usize, refine: bool) -> Applicable {
    let snapshot = selection.snapshot;
    let name = snapshot.get_lance_name(column)?;
    let index = snapshot.list_indexes_on(column).next();
    let accuracy = index.map_or(Accuracy::default(), |state| state.index.kind.get_accuracy());

    let mut ranked = Vec::new();
    for row in selection.rows.drain(..) {
        if let Some(distance) = Search::compute_distance(&snapshot.get_cell(row.source, &name)) {
            ranked.push((distance, row));
        }
    }
    ranked.sort_by(|(left, _), (right, _)| left.total_cmp(right));
    selection.max_count = k.min(ranked.len());
    selection.min_count = if accuracy.may_miss {
        selection.max_count.div_ceil(MIN_GRAPH_RECALL_DIVISOR)
    } else {
        selection.max_count
    };
    // An exact search may choose among the rows that tie at the k-th distance.
    if accuracy == Accuracy::default()
        && let Some(&(max_distance, _)) = ranked[..selection.max_count].last()
    {
        ranked.retain(|(distance, _)| *distance <= max_distance);
    }

    let has_exact_distances = refine || !accuracy.is_quantized;
    for (distance, mut row) in ranked {
        row.projected.extend(has_exact_distances.then(|| distance.into()));
        selection.rows.push(row);
    }
    selection.scan.columns.extend(has_exact_distances.then(|| DISTANCE.to_owned()));
    selection.scan.search = Some(Search::Nearest { column: name, k, refine }.into());
    Ok(())
}

pub fn validate_search(declarations: &Declarations, column: &str, k: usize) -> Validation {
    let is_vector = declarations.get_column_type(column)?.supports_index(IndexKind::IvfFlat);
    require_rule(is_vector, "`nearest` needs a vector column")?;
    validate_sizes([Some(k)])
}
