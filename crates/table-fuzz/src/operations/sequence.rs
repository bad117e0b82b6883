//! Builds the sequence of steps in a case, action by action.

use super::{
    Action, Operation, Step, check::Check, compact, definition::Effect, open::Open,
    optimize_indices,
};
use crate::{
    arguments::{Actor, PRIMARY_ACTOR},
    generate::{CaseGenerator, ChoiceSource, Probability::*, WorkloadProfile},
    model::{Applicable, View},
};

/// An enabled action gets its weight times one of these factors.
const WEIGHT_FACTORS: [usize; 4] = [1, 1, 2, 4];
/// Each stale actor is behind all commits before its own, so three of them test three pairs.
const STALE_ACTOR_COUNTS: [usize; 4] = [1, 1, 2, 3];
/// The limit on nesting actions between the steps of others.
const MAX_DEPTH: usize = 2;
/// An action may not apply, and another is then drawn.
const MAX_ACTION_ATTEMPTS: usize = 3;

pub type Generator = CaseGenerator<Sequence>;

pub struct Sequence {
    pub steps: Vec<Step>,
    /// The actions that this case has enabled, with their weights.
    actions: Vec<(Action, usize)>,
    depth: usize,
}

impl Sequence {
    /// Creates an empty sequence with a random subset of the actions.
    pub fn new(choices: &mut ChoiceSource, profile: WorkloadProfile) -> Self {
        let mut actions = Vec::new();
        for action in Operation::list_actions() {
            let (frequency, factor) =
                (action.get_frequency(profile), choices.choose(&WEIGHT_FACTORS));
            if choices.draw_bool(frequency.probability) {
                actions.push((action, frequency.weight * factor));
            }
        }
        // Every case can compact, so that none is left without an action.
        let compaction_weight = if profile == WorkloadProfile::Compaction { 8 } else { 1 };
        actions.push((Action::new("compact", compact::generate_compaction), compaction_weight));
        Self { steps: Vec::new(), actions, depth: 0 }
    }

    pub fn has_action(&self, name: &str) -> bool {
        self.actions.iter().any(|(action, _)| action.name == name)
    }
}

impl Generator {
    /// Adds a step of the current actor, if it applies.
    pub fn push(&mut self, operation: impl Into<Operation>) -> Applicable {
        let operation = operation.into();
        let handle = self.get_snapshot();
        let time = self.sequence.steps.len() + 1;
        self.latest = operation.predict_snapshot(View {
            handle,
            latest: &self.latest,
            selection: handle,
            time,
        })?;
        self.sequence.steps.push(Step { actor: self.actor, operation });
        Ok(())
    }

    /// Adds a step of `actor`, if it applies.
    pub fn push_as(&mut self, actor: Actor, operation: impl Into<Operation>) -> Applicable {
        self.run_as(actor, |generator| generator.push(operation))
    }

    /// Adds a `check`, unless the last step is the same one.
    pub fn push_check(&mut self) {
        let step = Step {
            actor: self.actor,
            operation: Check { warm: self.config.uses_warm_reads }.into(),
        };
        if self.sequence.steps.last() != Some(&step) {
            self.sequence.steps.push(step);
        }
    }

    /// Opens a new actor at the latest version.
    pub fn open_actor(&mut self) -> Actor {
        let actor = self.actor_snapshots.len() as Actor + 1;
        self.actor_snapshots.insert(actor, self.latest.clone());
        let open = Open { branch: None, new_session: self.choices.draw_bool(Quarter) };
        self.sequence.steps.push(Step { actor, operation: open.into() });
        actor
    }

    pub fn run_as<T>(&mut self, actor: Actor, generate: impl FnOnce(&mut Self) -> T) -> T {
        let previous = std::mem::replace(&mut self.actor, actor);
        let result = generate(self);
        self.actor = previous;
        result
    }

    /// Runs `generate` as a part of another action, unless the nesting is at its limit.
    pub fn run_nested(&mut self, generate: impl FnOnce(&mut Self)) {
        if self.sequence.depth < MAX_DEPTH {
            self.sequence.depth += 1;
            generate(self);
            self.sequence.depth -= 1;
        }
    }

    /// Adds an action of the primary actor between the steps of another action.
    pub fn interleave_action(&mut self) {
        self.run_nested(|generator| generator.run_as(PRIMARY_ACTOR, Self::generate_action));
    }

    /// Adds an action or a race, and possibly the maintenance that follows it.
    pub fn generate_round(&mut self) {
        if self.choices.draw_bool(self.config.race_probability) {
            self.generate_race();
        } else {
            self.generate_action();
        }
        let has_changed_rows =
            self.sequence.steps.last().is_some_and(|Step { operation, .. }| {
                let write_set = operation.get_write_set();
                let arguments = operation.get_arguments();
                let names_rows = arguments.rows.is_some()
                    || arguments.keys.is_some()
                    || arguments.filter.is_some();
                write_set.effect == Effect::Data && (names_rows || !write_set.columns.is_empty())
            });
        if has_changed_rows && self.choices.draw_bool(self.config.maintenance_probability) {
            _ = self.generate_maintenance();
        }
    }

    fn generate_action(&mut self) {
        for _ in 0..MAX_ACTION_ATTEMPTS {
            let action = self.choices.choose_weighted(&self.sequence.actions);
            if (action.generate)(self).is_ok() {
                return;
            }
        }
    }

    /// Adds an action of the primary actor, and then those of actors that were opened before it.
    fn generate_race(&mut self) {
        let stale_actors: Vec<_> =
            (0..self.choices.choose(&STALE_ACTOR_COUNTS)).map(|_| self.open_actor()).collect();
        self.interleave_action();
        if self.choices.draw_bool(Low) {
            self.interleave_action();
        }
        for actor in stale_actors {
            // Maintenance runs in the background, so it often has the stale handle.
            let is_maintenance = self.choices.draw_bool(self.config.maintenance_probability)
                && self.run_as(actor, Self::generate_maintenance).is_ok();
            if !is_maintenance {
                self.run_as(actor, Self::generate_action);
            }
        }
    }

    fn generate_maintenance(&mut self) -> Applicable {
        if self.choices.draw_bool(Quarter) {
            compact::generate_compaction(self)
        } else {
            optimize_indices::generate_optimize_indices(self)
        }
    }
}
