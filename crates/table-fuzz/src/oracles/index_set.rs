//! A table lists exactly the indexes that have been created and not dropped.
//!
//! Lance's conflict resolver makes races on an index name conflicts so that this holds, and a write
//! through a stale handle is no exception.

use itertools::Itertools;
use table::index::Expected;

use super::{OracleResult, Symptom, Transition, Violation};
use crate::{
    model::{IndexState, Snapshot},
    queries::metadata,
};

pub fn check_index_set(transition: &Transition) -> OracleResult {
    let Transition { predicted, observed, session, .. } = transition;
    let listed = observed
        .layout
        .segments
        .iter()
        .map(|segment| segment.index.as_str())
        .unique()
        .collect_vec();
    let create_violation = |symptom, expected, name| {
        let actual = listed.iter().map(|&name| vec![name.into()]).collect();
        Err(Violation::from_read(symptom, metadata::list_indexes(), expected, actual)
            .with_index(name))
    };
    for &name in &listed {
        if !predicted
            .indexes
            .iter()
            .chain(&predicted.unlisted_indexes)
            .any(|state| state.index.name == name)
        {
            return create_violation(
                Symptom::UnexpectedIndex,
                Expected::Excluding(vec![name.into()]),
                name,
            );
        }
    }
    // Under a tagged fragment reuse index, `withdraw_rewritten_coverage` unlists an index that covers
    // nothing. The coverage oracle decides whether it may cover nothing.
    for name in predicted.indexes.iter().map(|state| state.index.name.as_str()) {
        if !listed.contains(&name) && !session.has_tagged_reuse_index {
            return create_violation(
                Symptom::MissingIndex,
                Expected::Including(vec![name.into()]),
                name,
            );
        }
    }
    Ok(())
}

/// Gives `observed` the indexes that Lance lists, so that a case can continue after a violation.
pub fn adopt_listed_indexes(
    observed: &mut Snapshot,
    handle: &Snapshot,
    has_tagged_reuse_index: bool,
) {
    let is_listed = |state: &IndexState| observed.layout.has_index(&state.index.name);
    let expected = observed.indexes.iter().chain(&observed.unlisted_indexes);
    let unlisted = expected
        .clone()
        .filter(|state| has_tagged_reuse_index && !is_listed(state))
        .cloned()
        .collect();
    let earlier = observed.parent.iter().flat_map(|parent| &parent.indexes).chain(&handle.indexes);
    let listed = expected
        .chain(earlier)
        .filter(|state| is_listed(state) && observed.get_column(&state.index.column).is_ok())
        .unique_by(|state| &state.index.name)
        .cloned()
        .collect();
    (observed.indexes, observed.unlisted_indexes) = (listed, unlisted);
}
