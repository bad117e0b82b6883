//! Decides whether a finding is a known bug.
//!
//! A finding must have a variant's symptom and tags and satisfy its [`Conditions`]. The case is
//! then rerun up to the failing step without each of the variant's triggers. Only a match that
//! these reruns confirm is suppressed.

use std::{
    collections::{BTreeSet, HashMap},
    rc::Rc,
};

use engine::known_bug::{BugVariant, KnownBug};

use super::{
    conditions::Conditions,
    symptoms::{ERROR_ID, PANIC_ID, PendingFinding},
    trigger::Trigger,
};
use crate::case::Dataset;

/// How often a case without the trigger of a race must pass.
const RACE_RERUN_COUNT: usize = 3;
/// The maximum number of further triggers that one confirmation removes from a case.
const MAX_DEPTH: usize = 3;
/// The maximum number of reruns for one finding, however many records match it.
const MAX_RERUN_COUNT: usize = 40;

/// Runs cases on the backend under test.
pub trait CaseRunner {
    /// Returns `None` if the backend lacks a capability that `case` needs.
    fn run_case(&mut self, case: &Dataset) -> Option<Rerun>;
}

/// The result of a case without a trigger.
pub struct Rerun {
    pub findings: Vec<PendingFinding>,
    /// The indexes of the steps that applied and were not rejected.
    pub executed_steps: BTreeSet<usize>,
    /// The indexes of the steps that failed with an allowed error.
    pub rejected_steps: BTreeSet<usize>,
}

/// What reruns say about a match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confirmation {
    /// The failing step passed without the trigger, or an allowed error replaced its wrong one.
    Confirmed,
    /// The failure remained, and no other known bug explains it.
    Refuted,
    /// The case has no such trigger, or the rerun did not execute the failing step.
    Inconclusive,
}

/// Matches the findings of one case against known bugs.
pub struct BugMatcher<'a> {
    runner: &'a mut dyn CaseRunner,
    bugs: &'a [KnownBug],
    /// The reruns of each case so far.
    reruns: HashMap<Dataset, Vec<Rc<Rerun>>>,
    remaining_rerun_count: usize,
}

impl<'a> BugMatcher<'a> {
    pub fn new(runner: &'a mut dyn CaseRunner, bugs: &'a [KnownBug]) -> Self {
        Self { runner, bugs, reruns: HashMap::new(), remaining_rerun_count: 0 }
    }

    /// Returns the bug that `pending`, a finding of `case`, is confirmed to be.
    pub fn identify_bug(
        &mut self,
        case: &Dataset,
        pending: &PendingFinding,
    ) -> Option<&'a KnownBug> {
        self.remaining_rerun_count = MAX_RERUN_COUNT;
        self.find_confirmed_bug(case, pending, 0)
    }

    fn find_confirmed_bug(
        &mut self,
        case: &Dataset,
        pending: &PendingFinding,
        depth: usize,
    ) -> Option<&'a KnownBug> {
        let mut prefix = case.clone();
        prefix.steps.truncate(pending.finding.step? + 1);
        for candidate in list_candidates(self.bugs, pending) {
            let rerun_count = if candidate.variant.is_race { RACE_RERUN_COUNT } else { 1 };
            let mut confirmation = Confirmation::Inconclusive;
            for trigger in &candidate.triggers {
                match self.rerun_without(trigger, &prefix, pending, rerun_count, depth) {
                    Confirmation::Inconclusive => {}
                    conclusive => confirmation = conclusive,
                }
                if confirmation == Confirmation::Refuted {
                    break;
                }
            }
            // An accepted finding has only a guessed trigger, and the user has asked to suppress it.
            let is_accepted = candidate.variant.conditions.is_none();
            match confirmation {
                Confirmation::Confirmed => return Some(candidate.bug),
                Confirmation::Inconclusive if is_accepted => return Some(candidate.bug),
                Confirmation::Inconclusive | Confirmation::Refuted => {}
            }
        }
        None
    }

    /// Reruns `case`, whose last step gave the finding `original`, `rerun_count` times without `trigger`.
    fn rerun_without(
        &mut self,
        trigger: &Trigger,
        case: &Dataset,
        original: &PendingFinding,
        rerun_count: usize,
        depth: usize,
    ) -> Confirmation {
        let edited = trigger.remove_keeping_last_step(case);
        if edited == *case || depth > MAX_DEPTH {
            return Confirmation::Inconclusive;
        }
        for attempt in 0..rerun_count {
            let Some(rerun) = self.get_rerun(&edited, attempt) else {
                return Confirmation::Inconclusive;
            };
            let confirmation = self.evaluate_rerun(&edited, &rerun, original, depth);
            if confirmation != Confirmation::Confirmed {
                return confirmation;
            }
        }
        Confirmation::Confirmed
    }

    fn evaluate_rerun(
        &mut self,
        case: &Dataset,
        rerun: &Rerun,
        original: &PendingFinding,
        depth: usize,
    ) -> Confirmation {
        let failing_step = case.steps.len().saturating_sub(1);
        let mut is_executed = rerun.executed_steps.contains(&failing_step);
        for other in &rerun.findings {
            let is_at_failing_step = other.finding.step == Some(failing_step);
            // The executor reports a repeated failure only at its first step.
            let is_related = (is_at_failing_step || other.finding.cause == original.finding.cause)
                && !other.diagnosis.has_other_suspects_than(&original.diagnosis);
            if is_related {
                // Two known bugs can make the same step fail.
                if self.find_confirmed_bug(case, other, depth + 1).is_none() {
                    return Confirmation::Refuted;
                }
                is_executed |= is_at_failing_step;
            }
        }
        if is_executed {
            return Confirmation::Confirmed;
        }
        // An allowed error may have rejected the step, or another known bug may have ended the rerun.
        let mut obstacles = vec![Trigger::FailOnMatch, Trigger::OutdatedWork, Trigger::StaleHandle];
        if let Some(last_finding) = rerun.findings.last() {
            let candidates = list_candidates(self.bugs, last_finding).into_iter();
            obstacles.splice(..0, candidates.flat_map(|candidate| candidate.triggers));
        }
        for obstacle in &obstacles {
            match self.rerun_without(obstacle, case, original, 1, depth + 1) {
                Confirmation::Inconclusive => {}
                conclusive => return conclusive,
            }
        }
        // Some steps cannot succeed, such as the commit of a plan whose rows are gone. If the finding
        // is the step's own error, an allowed error is the correct outcome that the bug replaced.
        if rerun.rejected_steps.contains(&failing_step) && is_error_of_step(case, original) {
            return Confirmation::Confirmed;
        }
        Confirmation::Inconclusive
    }

    /// Returns the rerun of `case` with the index `attempt`, and runs it if it is not cached.
    fn get_rerun(&mut self, case: &Dataset, attempt: usize) -> Option<Rc<Rerun>> {
        let reruns = self.reruns.entry(case.clone()).or_default();
        if reruns.len() <= attempt {
            self.remaining_rerun_count = self.remaining_rerun_count.checked_sub(1)?;
            reruns.push(Rc::new(self.runner.run_case(case)?));
        }
        reruns.get(attempt).cloned()
    }
}

/// Returns whether `pending` is a panic, or an error that the last step of `case` returned.
fn is_error_of_step(case: &Dataset, pending: &PendingFinding) -> bool {
    let operation_name = case.steps.last().map(|step| step.operation.get_name());
    pending.finding.cause.symptom_key.as_ref().is_some_and(|key| {
        key.id == PANIC_ID || key.id == ERROR_ID && key.call.as_deref() == operation_name
    })
}

/// A variant that a finding matches, before any rerun.
struct Candidate<'a> {
    bug: &'a KnownBug,
    variant: &'a BugVariant,
    triggers: Vec<Trigger>,
}

fn list_candidates<'a>(bugs: &'a [KnownBug], pending: &PendingFinding) -> Vec<Candidate<'a>> {
    let mut candidates = Vec::new();
    for bug in bugs {
        for variant in bug.variants.iter().filter(|variant| variant.matches(&pending.finding)) {
            let triggers = match Conditions::from_variant(variant) {
                Ok(Some(conditions)) if conditions.are_satisfied_by(&pending.diagnosis) => {
                    conditions.triggers
                }
                Ok(None) => Trigger::guess_from_tags(&variant.tags.all).into_iter().collect(),
                // Invalid conditions match nothing, so the finding is reported.
                Ok(Some(_)) | Err(_) => continue,
            };
            candidates.push(Candidate { bug, variant, triggers });
        }
    }
    candidates
}
