//! An action of the generator: one step, or a few that belong together.

use strum::VariantArray;

use super::Generator;
use crate::{
    generate::{Probability, WorkloadProfile},
    model::Applicable,
};

#[derive(Clone, Copy)]
pub struct Action {
    pub name: &'static str,
    pub generate: fn(&mut Generator) -> Applicable,
    frequencies: [Frequency; WorkloadProfile::VARIANTS.len()],
}

#[derive(Clone, Copy)]
pub struct Frequency {
    /// That a case enables the action at all.
    pub probability: Probability,
    pub weight: usize,
}

impl Action {
    /// Creates an action that is occasional in the general profile and rare in the others.
    pub fn new(name: &'static str, generate: fn(&mut Generator) -> Applicable) -> Self {
        let rare = Frequency { probability: Probability::Low, weight: 2 };
        Self { name, generate, frequencies: [rare; _] }
            .with_frequency(&[WorkloadProfile::General], Probability::Quarter, 3)
            .with_frequency(&[WorkloadProfile::Concurrency], Probability::VeryLow, 2)
    }

    pub fn with_frequency(
        mut self,
        profiles: &[WorkloadProfile],
        probability: Probability,
        weight: usize,
    ) -> Self {
        for &profile in profiles {
            self.frequencies[profile as usize] = Frequency { probability, weight };
        }
        self
    }

    pub fn get_frequency(&self, profile: WorkloadProfile) -> Frequency {
        self.frequencies[profile as usize]
    }
}
