//! Decides whether two shrunk findings have the same cause.
//!
//! A stale index misses rows in one case and duplicates them in another, and one error can end a
//! delete or an update. Shrinking may also keep a rare event that is only setup, such as an
//! overwrite in place of a delete. The kind of failure and the most specific event are stable.

use std::collections::BTreeSet;

use engine::finding::{Finding, Property};
use itertools::Itertools;
use table::index::{IndexFamily, IndexKind};

use super::tag::{self, EventTime, Tag};
use crate::events::{Event, ReadFeature};

/// Returns whether `first` and `second` are likely to be the same bug.
pub fn is_same_bug(first: &Finding, second: &Finding) -> bool {
    let (first, second) = (GroupingKey::new(first), GroupingKey::new(second));
    match (first.get_message(), second.get_message()) {
        (Some(first_message), Some(second_message)) => {
            // One message has several causes only if the rare events are disjoint.
            first_message == second_message
                && (first.rare_events.is_empty()
                    || second.rare_events.is_empty()
                    || first.rare_events.iter().any(|event| second.rare_events.contains(event)))
        }
        (None, None) => first.may_explain(&second) || second.may_explain(&first),
        _ => false,
    }
}

/// The parts of a finding that grouping compares.
struct GroupingKey<'a> {
    finding: &'a Finding,
    /// In descending order of specificity.
    rare_events: Vec<Event>,
    /// The events of the step that introduced the failure.
    step_tags: BTreeSet<Tag>,
    /// All vector indexes count as one kind, because they share their maintenance code.
    index_kinds: BTreeSet<IndexKind>,
    /// The most specific of the query's rare features.
    rare_feature: Option<ReadFeature>,
}

impl<'a> GroupingKey<'a> {
    fn new(finding: &'a Finding) -> Self {
        let (mut step_tags, mut index_kinds) = (BTreeSet::new(), BTreeSet::new());
        let mut rare_features = Vec::new();
        for tag in finding.tags.iter().filter_map(|id| Tag::from_id(id)) {
            match tag {
                Tag::Event { when: EventTime::Now, .. } => step_tags.extend([tag]),
                Tag::Index(kind) if kind.get_family() == IndexFamily::Vector => {
                    index_kinds.extend([IndexKind::IvfFlat]);
                }
                Tag::Index(kind) => index_kinds.extend([kind]),
                Tag::Read(feature) if !feature.is_common() => rare_features.push(feature),
                _ => {}
            }
        }
        let events = tag::list_events(&finding.tags).into_iter();
        Self {
            finding,
            rare_events: events.filter(|event| !event.is_common()).collect_vec(),
            step_tags,
            index_kinds,
            rare_feature: rare_features.into_iter().max_by_key(|it| it.get_specificity()),
        }
    }

    /// Returns the normalized message of an error or panic, whichever call it ended.
    fn get_message(&self) -> Option<&str> {
        self.finding.cause.symptom_key.as_ref()?.message.as_deref()
    }

    /// Returns whether the bug behind this wrong result is likely to cause `other` too.
    fn may_explain(&self, other: &Self) -> bool {
        let (cause, other_cause) = (&self.finding.cause, &other.finding.cause);
        if cause.property != other_cause.property {
            return false;
        }
        let has_same_feature = self.rare_feature == other.rare_feature;
        let shares_rare_feature = has_same_feature && self.rare_feature.is_some();
        let is_same_failure = match cause.property {
            Property::IndexedQuery | Property::Coverage => {
                has_same_feature && !self.index_kinds.is_disjoint(&other.index_kinds)
            }
            Property::Reads => has_same_feature,
            _ => cause == other_cause,
        };
        match self.rare_events.first() {
            // A bug in a query feature occurs with any kind of index.
            Some(event) => {
                other.rare_events.contains(event) && (is_same_failure || shares_rare_feature)
            }
            // Common events do not identify a bug, so the step or the query must also agree.
            None => {
                is_same_failure
                    && (shares_rare_feature || self.step_tags.is_subset(&other.step_tags))
                    && (other.rare_events.is_empty() || cause == other_cause)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use table::backend::{Failure, FailureKind};

    use super::*;
    use crate::diagnose::symptoms::describe_failure;

    fn add_tags(mut finding: Box<Finding>, tag_ids: &str) -> Finding {
        finding.tags = tag_ids.split(' ').map(str::to_owned).collect();
        *finding
    }

    fn build_missing_rows(tag_ids: &str) -> Finding {
        add_tags(Finding::new(Property::IndexedQuery, "", "").with_symptom("missing"), tag_ids)
    }

    fn build_duplicate_rows(tag_ids: &str) -> Finding {
        add_tags(Finding::new(Property::IndexedQuery, "", "").with_symptom("duplicate"), tag_ids)
    }

    fn build_error(call: &str, message: &str, tag_ids: &str) -> Finding {
        let failure = Failure { kind: FailureKind::Error, message: message.to_owned() };
        add_tags(describe_failure(call, &failure), tag_ids)
    }

    #[test]
    fn rare_events_and_index_kinds_split_groups_but_symptoms_do_not() {
        let stale = &build_missing_rows("overlay index:btree delete");
        assert!(is_same_bug(stale, &build_duplicate_rows("now:overlay index:btree update")));
        assert!(is_same_bug(stale, &build_missing_rows("overlay index:btree stale_handle")));
        assert!(!is_same_bug(stale, &build_missing_rows("overlay index:bitmap delete")));
        assert!(!is_same_bug(stale, &build_missing_rows("restore index:btree delete")));
        let paged = &build_missing_rows("overlay index:btree read:pages read:negation");
        assert!(!is_same_bug(stale, paged));
        assert!(is_same_bug(paged, &build_missing_rows("overlay index:fm read:pages")));
        assert!(!is_same_bug(paged, &build_missing_rows("overlay index:fm read:negation")));
    }

    #[test]
    fn without_rare_events_the_step_or_query_feature_must_agree() {
        let plain = &build_missing_rows("index:btree now:update");
        assert!(is_same_bug(plain, &build_missing_rows("index:btree now:update restore")));
        assert!(!is_same_bug(plain, &build_duplicate_rows("index:btree now:update restore")));
        assert!(!is_same_bug(plain, &build_missing_rows("index:btree now:compact")));
        let negated = &build_missing_rows("index:fm now:update read:negation");
        assert!(is_same_bug(negated, &build_missing_rows("index:fm now:append read:negation")));
        assert!(!is_same_bug(negated, &build_missing_rows("index:btree now:update read:negation")));
    }

    #[test]
    fn equal_messages_are_grouped_unless_rare_events_are_disjoint() {
        let first = &build_error("update", "no", "overlay");
        assert!(is_same_bug(first, &build_error("delete", "no", "overlay stale_handle")));
        assert!(is_same_bug(first, &build_error("delete", "no", "append")));
        assert!(!is_same_bug(first, &build_error("update", "no", "restore")));
        assert!(!is_same_bug(first, &build_error("update", "never", "overlay")));
    }
}
