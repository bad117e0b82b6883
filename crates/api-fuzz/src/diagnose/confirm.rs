//! Confirms that a failure is a known bug, by rerunning the case without each of the bug's triggers.

use engine::{
    case::Case,
    known_bug::{BugVariant, KnownBug, TagPattern},
};
use itertools::Itertools;
use pylance::Wheel;
use serde::Deserialize;

use super::finding::{create_finding, truncate_case};
use crate::{
    case::{TableApiCase, tags::remove_tag},
    executor::{ApiFailure, ApiSymptom, execute_case},
};

/// A rerun may fail because of another known bug, whose own rerun may too.
const MAX_CONFIRMATION_DEPTH: usize = 2;

/// The `conditions` of a variant.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TriggerConditions {
    /// The tags without which the bug does not occur. There is none if the failing call alone causes
    /// an error, which its message then identifies.
    triggers: Vec<String>,
}

#[derive(PartialEq)]
enum RerunResult {
    Confirmed,
    Refuted,
    Inconclusive,
}

/// Checks that `variant` has triggers, or else names its calls, its messages and a tag.
pub fn validate_variant(variant: &BugVariant) -> Result<(), String> {
    let conditions =
        variant.parse_conditions::<TriggerConditions>().map_err(|error| error.to_string())?;
    let has_triggers = !conditions.ok_or("the variant has no conditions")?.triggers.is_empty();
    for symptom in &variant.symptoms {
        if let Some(id) = symptom.ids.iter().find(|id| id.parse::<ApiSymptom>().is_err()) {
            return Err(format!("there is no symptom {id:?}"));
        }
        if let Some(call) =
            symptom.calls.iter().find(|call| !TableApiCase::features().contains(&call.as_str()))
        {
            return Err(format!("there is no call {call:?}"));
        }
        let is_specific =
            symptom.message.is_some() && !symptom.calls.is_empty() && !variant.tags.all.is_empty();
        if symptom.ids.is_empty() || !has_triggers && !is_specific {
            return Err("a symptom needs `ids`, and without triggers also `calls`, `message` and `tags.all`".to_owned());
        }
    }
    Ok(())
}

/// Returns the known bug that `failure` of `case` is confirmed to be.
pub fn identify_bug<'k>(
    case: &TableApiCase,
    failure: &ApiFailure,
    known: &'k [KnownBug],
    wheel: &mut Wheel,
) -> Option<&'k KnownBug> {
    TriggerConfirmer { known, wheel }.identify_bug(case, failure, &[])
}

struct TriggerConfirmer<'k, 'w> {
    known: &'k [KnownBug],
    wheel: &'w mut Wheel,
}

impl<'k> TriggerConfirmer<'k, '_> {
    /// `excluded` holds the ids of the bugs whose triggers `case` already lacks.
    fn identify_bug(
        &mut self,
        case: &TableApiCase,
        failure: &ApiFailure,
        excluded: &[&str],
    ) -> Option<&'k KnownBug> {
        let (finding, case) =
            (create_finding(case, failure), truncate_case(case, failure.step_index));
        // Without a trigger, a step that was rejected may be accepted and end the rerun early.
        let mut accepted_steps = case.clone();
        for line in failure
            .transcript
            .iter()
            .rev()
            .filter(|line| line.has_failed && line.step_index < failure.step_index)
        {
            accepted_steps.steps.remove(line.step_index);
        }
        let (known, cases) = (self.known, [case, accepted_steps]);
        known.iter().filter(|bug| !excluded.contains(&bug.id.as_str())).find(|bug| {
            let excluded = [excluded, &[bug.id.as_str()]].concat();
            bug.variants.iter().any(|variant| {
                variant.matches(&finding) && self.is_confirmed(&cases, variant, &excluded)
            })
        })
    }

    fn is_confirmed(
        &mut self,
        cases: &[TableApiCase],
        variant: &BugVariant,
        excluded: &[&str],
    ) -> bool {
        // A finding that a user has accepted has no conditions.
        let Ok(conditions) = variant.parse_conditions::<TriggerConditions>() else { return false };
        let Some(TriggerConditions { triggers }) = conditions else { return true };
        let mut is_confirmed = triggers.is_empty();
        for trigger in &triggers {
            let mut results = cases
                .iter()
                .dedup()
                .map(|case| self.rerun_without(case, variant, trigger, excluded));
            match results
                .find(|result| *result != RerunResult::Inconclusive)
                .unwrap_or(RerunResult::Inconclusive)
            {
                RerunResult::Confirmed => is_confirmed = true,
                RerunResult::Refuted => return false,
                RerunResult::Inconclusive => {}
            }
        }
        is_confirmed
    }

    /// A trigger is one or more tags with `+` between them.
    fn rerun_without(
        &mut self,
        case: &TableApiCase,
        variant: &BugVariant,
        trigger: &str,
        excluded: &[&str],
    ) -> RerunResult {
        let reduced = trigger.split('+').try_fold(case.clone(), |case, tag| remove_tag(&case, tag));
        let Some(reduced) = reduced.filter(|it| it != case && it.validate_steps().is_ok()) else {
            return RerunResult::Inconclusive;
        };
        let (execution, last_step) = (execute_case(&reduced, self.wheel), reduced.steps.len() - 1);
        if execution.last_executed_step != Some(last_step) || execution.environment_error.is_some()
        {
            return RerunResult::Inconclusive;
        }
        let mut failures =
            execution.failures.iter().filter(|failure| failure.step_index == last_step);
        let is_explained = failures.all(|failure| {
            // Where messages identify the bug, another message is another bug, which other cases report.
            let has_messages = variant.symptoms.iter().all(|symptom| symptom.message.is_some());
            let untagged = BugVariant { tags: TagPattern::default(), ..variant.clone() };
            has_messages && !untagged.matches(&create_finding(&reduced, failure))
                || excluded.len() <= MAX_CONFIRMATION_DEPTH
                    && self.identify_bug(&reduced, failure, excluded).is_some()
        });
        if is_explained { RerunResult::Confirmed } else { RerunResult::Refuted }
    }
}
