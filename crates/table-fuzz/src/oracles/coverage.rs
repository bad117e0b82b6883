//! An index covers what it was built on, and loses coverage only where its operation allows that.
//!
//! Lance scans the rows outside an index, so no query detects an index that is silently disabled.

use std::collections::HashMap;

use itertools::Itertools;
use table::index::{Expected, IndexKind};

use super::{OracleResult, Symptom, Transition, Violation, violation::to_row};
use crate::{
    arguments::Key,
    model::{IndexState, RowChange},
    queries::metadata,
};

/// In 14.0.2, `frag_reuse_reader::load_indices` omits each segment that may need translation and
/// whose plugin lacks `supports_batch_row_id_remapping`, as those of FM and JSON indexes do.
const FIRST_VERSION_WITH_PARTIAL_WITHDRAWAL: u64 = 15;

/// Rows that an index does not cover after a step.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct UncoveredRows {
    /// Their fragment before the step, unless the step inserted them or moved them by an update.
    pub source: Option<u32>,
    /// Their fragment after the step.
    pub fragment: u32,
}

/// What an operation guarantees about the coverage of some rows.
#[derive(Clone, Copy, PartialEq)]
pub enum CoverageRule {
    /// The index must cover them.
    Required,
    /// The index must cover them if it did before.
    Preserved,
    Optional,
}

/// Whether the table has a tagged fragment reuse index, and this index cannot translate addresses through it.
pub fn is_untranslatable_index(transition: &Transition, state: &IndexState) -> bool {
    transition.session.has_tagged_reuse_index
        && matches!(state.index.kind, IndexKind::Fm | IndexKind::Json)
}

/// Checks one index, and reports every row that it should cover and does not.
pub fn check_coverage(
    transition: &Transition,
    state: &IndexState,
    get_rule: impl Fn(UncoveredRows) -> CoverageRule,
) -> OracleResult {
    let Transition { before, observed, session, .. } = transition;
    let name = &state.index.name;
    // The index set oracle reports a missing index.
    if !observed.layout.has_index(name) && !session.has_tagged_reuse_index {
        return Ok(());
    }
    if is_untranslatable_index(transition, state)
        && transition.major_version < FIRST_VERSION_WITH_PARTIAL_WITHDRAWAL
    {
        return Ok(());
    }
    let (mut first_violation, mut wrong_keys) = (None, Vec::new());
    for (rows, keys) in group_uncovered_rows(transition, name) {
        let was_covered =
            rows.source.is_some_and(|source| before.layout.is_fragment_covered(name, source));
        let symptom = match get_rule(rows) {
            CoverageRule::Required => Symptom::IncompleteCoverage,
            CoverageRule::Preserved if was_covered => Symptom::LostCoverage,
            _ => continue,
        };
        first_violation.get_or_insert((symptom, rows.fragment));
        wrong_keys.extend(keys);
    }
    let Some((symptom, fragment)) = first_violation else { return Ok(()) };
    let covered = observed.layout.list_segments(name).flat_map(|segment| &segment.fragments);
    let (expected, actual) = (Expected::Including(to_row(fragment)), covered.map(|&id| to_row(id)));
    let read = metadata::list_covered_fragments(name);
    let mut violation = Violation::from_read(symptom, read, expected, actual.collect());
    violation.uncovered_keys = wrong_keys;
    Err(violation.with_index(name))
}

/// Returns the keys of the rows outside `index`, in groups that are ordered by their first key.
fn group_uncovered_rows(transition: &Transition, index: &str) -> Vec<(UncoveredRows, Vec<Key>)> {
    let Transition { predicted, observed, .. } = transition;
    let mut groups: HashMap<UncoveredRows, Vec<Key>> = HashMap::new();
    for ((&key, old), new) in predicted.rows.iter().zip(observed.rows.values()) {
        let (source, fragment) = (old.get_fragment(), new.get_fragment());
        let has_source = match old.change {
            RowChange::Inserted => false,
            RowChange::Updated => source == fragment,
            RowChange::Unchanged | RowChange::Rewritten => true,
        };
        let rows = UncoveredRows { source: has_source.then_some(source), fragment };
        groups.entry(rows).or_default().push(key);
    }
    groups.retain(|rows, _| !observed.layout.is_fragment_covered(index, rows.fragment));
    groups.into_iter().sorted_by_key(|(_, keys)| keys[0]).collect()
}
