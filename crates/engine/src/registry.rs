//! The targets and known bugs of a program.

use std::any::Any;

use itertools::Itertools;

use crate::{
    case::Target,
    environment::BackendConfig,
    input::schedule_input,
    known_bug::{KnownBug, KnownCase},
};

/// Everything that the engine must know about the program that it is part of.
pub struct Registry {
    /// The targets of this build.
    pub targets: &'static [Target],
    /// The targets that only some builds have.
    pub optional_targets: &'static [OptionalTarget],
    /// Returns the catalogue of known bugs.
    pub get_known_cases: fn() -> &'static [KnownCase],
    /// Returns the value that [`Case::adapt_to`](crate::case::Case::adapt_to) gets for a backend.
    pub get_capabilities: fn(&BackendConfig) -> Box<dyn Any>,
    /// Whether an input with the given digest may be the case at the given index of a run. This
    /// spreads expensive cases evenly.
    pub is_scheduled: fn(digest: u64, index: u64) -> bool,
}

/// A target behind a Cargo feature.
#[derive(Debug)]
pub struct OptionalTarget {
    pub name: &'static str,
    pub feature: &'static str,
}

/// A name that is not a target of this build.
#[derive(Debug, thiserror::Error)]
pub enum NoSuchTarget {
    /// The target exists, behind a Cargo feature.
    #[error(
        "target `{}` is not in this build: build with `--features {}`",
        .0.name,
        .0.feature
    )]
    NotBuiltIn(&'static OptionalTarget),
    /// No build has the target.
    #[error("there is no target {name:?}; this build has {available}")]
    Unknown { name: String, available: String },
}

impl Registry {
    /// Returns the target called `name`.
    pub fn find_target(&self, name: &str) -> Result<&'static Target, NoSuchTarget> {
        if let Some(target) = self.targets.iter().find(|target| target.name == name) {
            return Ok(target);
        }
        Err(match self.optional_targets.iter().find(|target| target.name == name) {
            Some(target) => NoSuchTarget::NotBuiltIn(target),
            None => NoSuchTarget::Unknown {
                name: name.to_owned(),
                available: self.targets.iter().map(|target| target.name).join(", "),
            },
        })
    }

    /// Returns the record with this `id`, with all its variants.
    pub fn find_known_bug(&self, id: &str) -> Option<KnownBug> {
        let bugs = (self.get_known_cases)().iter().filter(|known| known.bug.id == id);
        bugs.map(|known| known.bug.clone()).reduce(|mut merged, bug| {
            merged.variants.extend(bug.variants);
            merged
        })
    }

    /// Whether `name` is a target of this build that runs on a backend.
    pub fn needs_backend(&self, name: &str) -> bool {
        self.find_target(name).is_ok_and(|target| target.needs_backend)
    }

    /// Returns the input of the case at `index` of `target` in a run with `seed`.
    pub fn schedule_input(&self, seed: u64, target: &str, index: u64) -> [u8; 8] {
        schedule_input(seed, target, index, self.is_scheduled)
    }
}
