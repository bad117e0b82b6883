//! Edits generated cases so that they avoid the known bugs that would end them early.

use std::collections::BTreeSet;

use engine::{
    case::Case,
    known_bug::{BugVariant, KnownBug, TagPattern},
};
use table::precondition::{Fact, Facts, Precondition};

use super::{
    conditions::Conditions,
    facts,
    tag::Tag,
    trigger::{Trigger, list_possible_events},
};
use crate::{case::Dataset, events};

/// Returns `case` without the `avoid` trigger of each of `bugs` that it can reach.
pub fn avoid_bugs(mut case: Dataset, bugs: &[KnownBug]) -> Dataset {
    let variants = bugs.iter().flat_map(|bug| &bug.variants);
    for variant in variants.filter(|variant| variant.target == Dataset::TARGET) {
        if let Ok(Some(Conditions { avoid: Some(trigger), precondition, .. })) =
            Conditions::from_variant(variant)
            && can_have_tags(&case, variant)
            && can_satisfy(&case, &precondition)
        {
            case = Trigger::remove(&trigger, &case);
        }
    }
    case
}

/// Returns whether `case` can have the events that the tags of `variant` require.
fn can_have_tags(case: &Dataset, variant: &BugVariant) -> bool {
    let mut possible_ids = BTreeSet::new();
    possible_ids.extend(events::list_table_events(case.table).iter().map(|event| event.get_id()));
    for step in &case.steps {
        possible_ids.insert(step.operation.get_name());
        possible_ids.extend(list_possible_events(step).iter().map(|event| event.get_id()));
    }
    // An event that is possible may not occur, so `none` excludes nothing here.
    let required = TagPattern { none: BTreeSet::new(), ..variant.tags.clone() };
    required.matches(|tag| match Tag::from_id(tag) {
        Some(Tag::Event { id, .. }) => possible_ids.contains(id.as_str()),
        _ => true,
    })
}

/// Returns whether `case` declares the options, columns and indexes that `precondition` needs.
fn can_satisfy(case: &Dataset, precondition: &Precondition) -> bool {
    let kinds =
        || case.steps.iter().filter_map(|step| Some(step.operation.get_arguments().index?.kind));
    let mut possible_facts: Facts =
        facts::list_declared_facts(case.table, case.list_fields(), kinds());
    possible_facts.extend(kinds().flat_map(Fact::from_index_kind));
    let required_facts = precondition.all.iter().chain(&precondition.any).copied();
    possible_facts.extend(required_facts.filter(|&fact| !facts::is_declared(fact)));
    precondition.is_satisfied_by(&possible_facts)
}
