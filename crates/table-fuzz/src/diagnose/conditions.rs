//! The part of a known bug's record that is specific to tables.

use engine::known_bug::BugVariant;
use serde::Deserialize;
use strum::VariantNames;
use table::precondition::{Activation, Precondition};

use super::{
    Diagnosis,
    filter_pattern::FilterPattern,
    row_pattern::RowPattern,
    symptoms::{ERROR_ID, PANIC_ID},
    tag::Tag,
    trigger::Trigger,
};
use crate::{events::Event, operations::Operation};

/// The `conditions` of a variant whose target is `dataset`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Conditions {
    #[serde(default)]
    pub precondition: Precondition,
    pub activation: Activation,
    /// The structure that the filter of the localized query must have.
    pub filter: Option<FilterPattern>,
    /// The pattern that a wrong result, or the rows that an index fails to cover, must match. It does not constrain an error.
    pub wrong_rows: Option<RowPattern>,
    /// The bug needs each of these, so a rerun without any one of them must pass.
    pub triggers: Vec<Trigger>,
    /// Removed from most generated cases that could reach the bug, because it would end them early.
    pub avoid: Option<Trigger>,
}

impl Conditions {
    /// Returns the conditions of `variant`. A finding that a user has accepted has none.
    pub fn from_variant(variant: &BugVariant) -> serde_json::Result<Option<Self>> {
        variant.parse_conditions()
    }

    /// Returns whether a finding with this `diagnosis` satisfies all conditions but the triggers.
    pub fn are_satisfied_by(&self, diagnosis: &Diagnosis) -> bool {
        let states = match self.activation {
            Activation::Query(_) => &diagnosis.states_after,
            _ => &diagnosis.states_before,
        };
        let has_wrong_rows = match (self.wrong_rows, &diagnosis.row_patterns) {
            (Some(expected), Some(actual)) => actual.contains(&expected),
            _ => true,
        };
        has_wrong_rows
            && self.filter.is_none_or(|pattern| diagnosis.filter_patterns.contains(&pattern))
            && states.iter().any(|facts| self.precondition.is_satisfied_by(facts))
    }
}

/// Returns an error if `variant` has no trigger or refers to an id that no finding can have.
/// Such a record would silently match nothing.
pub fn validate_variant(variant: &BugVariant) -> Result<(), String> {
    let conditions = Conditions::from_variant(variant).map_err(|error| error.to_string())?;
    let Some(Conditions { triggers, avoid, .. }) = conditions.filter(|it| !it.triggers.is_empty())
    else {
        return Err("conditions.triggers must not be empty".to_owned());
    };
    let mut event_ids = Vec::new();
    for tag_id in variant.tags.all.iter().chain(&variant.tags.any).chain(&variant.tags.none) {
        if let Tag::Event { id, .. } =
            Tag::from_id(tag_id).ok_or(format!("unknown tag {tag_id:?}"))?
        {
            event_ids.push(id);
        }
    }
    for trigger in triggers.into_iter().chain(avoid) {
        if let Trigger::Steps(ids) = trigger {
            event_ids.extend(ids);
        }
    }
    let is_known = |id: &str| Event::from_id(id).is_some() || Operation::VARIANTS.contains(&id);
    if let Some(id) = event_ids.iter().find(|id| !is_known(id)) {
        return Err(format!("{id:?} is neither an event id nor an operation name"));
    }
    for symptom in &variant.symptoms {
        let is_failure = symptom.ids.iter().any(|id| id == ERROR_ID || id == PANIC_ID);
        if symptom.ids.is_empty() || is_failure && symptom.message.is_none() {
            return Err(
                "each symptom needs `ids`, and an error or panic needs `message`".to_owned()
            );
        }
    }
    Ok(())
}
