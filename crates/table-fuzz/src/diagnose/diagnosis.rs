//! The context of a finding, derived from the model's version lineage.

use std::collections::BTreeSet;

use table::{
    backend::Assertion,
    index::{Expected, PredicateOp, Row},
    precondition::{Fact, Facts},
};

use super::{
    facts,
    filter_pattern::FilterPattern,
    row_pattern::{self, RowPattern},
    tag::{EventTime, Tag},
};
use crate::{
    arguments::{Filter, FilterExt, Key},
    events::{self, Event},
    model::{IndexState, Snapshot},
    queries::Query,
};

/// Everything that matching and grouping know about a finding, apart from its symptom.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Diagnosis {
    /// The only part that is reported and saved.
    pub tags: BTreeSet<Tag>,
    /// The names of the indexes that the failure has been localized to.
    pub suspects: BTreeSet<String>,
    /// The facts about each relevant index before the step that introduced the failure.
    pub states_before: BTreeSet<Facts>,
    /// The same after that step, and in the version that was queried.
    pub states_after: BTreeSet<Facts>,
    /// The patterns that the filter of the failing query matches.
    pub filter_patterns: BTreeSet<FilterPattern>,
    /// The patterns that the wrong rows match, if the finding is a wrong result.
    pub row_patterns: Option<BTreeSet<RowPattern>>,
}

impl Extend<Tag> for Diagnosis {
    fn extend<I: IntoIterator<Item = Tag>>(&mut self, tags: I) {
        self.tags.extend(tags);
    }
}

impl Diagnosis {
    /// Returns the diagnosis of a failure that first occurs in `version`. `suspects` are the
    /// indexes that it has been localized to, if any.
    pub fn new(version: &Snapshot, suspects: &[&IndexState]) -> Self {
        let before = version.parent.as_deref().unwrap_or(version);
        let indexes = if suspects.is_empty() {
            version.indexes.iter().chain(&before.indexes).collect()
        } else {
            suspects.to_vec()
        };
        let mut diagnosis = Self {
            tags: list_history_tags(version, suspects),
            suspects: suspects.iter().map(|state| state.index.name.clone()).collect(),
            states_before: facts::list_states(before, &indexes),
            states_after: facts::list_states(version, &indexes),
            ..Self::default()
        };
        let has_fact = |states: &BTreeSet<Facts>, fact| states.iter().any(|it| it.contains(&fact));
        if has_fact(&diagnosis.states_before, Fact::PendingRemap) {
            diagnosis.tags.insert(Tag::PendingRemap);
        }
        if has_fact(&diagnosis.states_before, Fact::MultipleSegments)
            || has_fact(&diagnosis.states_after, Fact::MultipleSegments)
        {
            diagnosis.tags.insert(Tag::MultipleSegments);
        }
        if version.events.contains(&Event::StaleHandle) {
            // The step was prepared on an ancestor, which may have had other indexes.
            for ancestor in before.list_ancestors() {
                let indexes: Vec<_> = ancestor.indexes.iter().collect();
                diagnosis.states_before.extend(facts::list_states(ancestor, &indexes));
            }
        }
        diagnosis.extend(indexes.iter().map(|state| Tag::Index(state.index.kind)));
        for column in &version.columns {
            let is_relevant = suspects.is_empty()
                || suspects.iter().any(|state| state.index.column == column.declared_name);
            if is_relevant && !column.field.data_type.is_assignable() {
                diagnosis.tags.insert(Tag::Column(column.field.data_type.to_string()));
            }
        }
        diagnosis
    }

    /// Adds which rows of `got`, a result that `query` returned in `version`, violate `assertion`.
    pub fn add_wrong_result(
        &mut self,
        version: &Snapshot,
        query: &Query,
        assertion: &Assertion,
        got: &[Row],
    ) {
        self.row_patterns = Some(match assertion {
            Assertion::Rows(expected) => row_pattern::list_matches(version, query, expected, got),
            _ => BTreeSet::new(),
        });
    }

    /// Adds the rows that the index `state` should cover in `version` and does not.
    pub fn add_uncovered_rows(&mut self, version: &Snapshot, state: &IndexState, keys: &[Key]) {
        // They have the patterns of rows that a query on the index's column misses.
        let query = Query::from_filter(Filter::on_column(&state.index.column, PredicateOp::IsNull));
        let expected = Expected::exactly(keys.iter().map(|&key| vec![key.into()]).collect());
        self.row_patterns = Some(row_pattern::list_matches(version, &query, &expected, &[]));
    }

    /// Adds the diagnosis of another version that may have introduced the failure.
    pub fn merge(&mut self, other: Self) {
        self.tags.extend(other.tags);
        self.states_before.extend(other.states_before);
        self.states_after.extend(other.states_after);
    }

    /// Adds a tag for an `event` that affects every branch and index, whenever it was built.
    pub fn add_global_event(&mut self, event: Event) {
        self.tags.insert(Tag::from_event(event, EventTime::Since));
    }

    /// Returns whether both failures have been localized to indexes, and share none.
    pub fn has_other_suspects_than(&self, other: &Self) -> bool {
        !self.suspects.is_empty()
            && !other.suspects.is_empty()
            && self.suspects.is_disjoint(&other.suspects)
    }
}

/// Returns a tag for each table option, and for each operation and event that led to `version`.
fn list_history_tags(version: &Snapshot, suspects: &[&IndexState]) -> BTreeSet<Tag> {
    let options = events::list_table_events(version.table).into_iter();
    let mut tags: BTreeSet<_> =
        options.map(|event| Tag::from_event(event, EventTime::Since)).collect();
    let has_suspects = !suspects.is_empty();
    for (age, ancestor) in version.list_ancestors().enumerate() {
        let is_earlier =
            has_suspects && suspects.iter().all(|state| ancestor.time <= state.built_at);
        let on_other_column = has_suspects
            && suspects.iter().all(|state| ancestor.wrote_only_other_columns(&state.index.column));
        let event_ids = ancestor.events.iter().map(|event| event.get_id());
        for id in event_ids.chain(ancestor.operation) {
            let to_tag = |when| Tag::Event { id: id.to_owned(), when, on_other_column };
            tags.insert(to_tag(if is_earlier { EventTime::Earlier } else { EventTime::Since }));
            if age == 0 {
                tags.insert(to_tag(EventTime::Now));
            }
        }
    }
    tags
}
