//! The probabilities that each case draws anew, as in swarm testing. A case that does a few things
//! often finds more bugs than one that does everything once.

use strum::VariantArray;

use super::{ChoiceSource, Probability, Probability::*};

#[derive(Clone, Copy, PartialEq, strum::VariantArray)]
pub enum WorkloadProfile {
    General,
    /// Indexes that store addresses, through many compactions.
    Compaction,
    /// Indexes that are optimized while rows change.
    Maintenance,
    /// Writers with stale handles, on a table with few indexes.
    Concurrency,
}

pub struct SwarmConfig {
    pub profile: WorkloadProfile,
    /// That an action is prepared before another and committed after it.
    pub race_probability: Probability,
    /// That the indexes are checked after an action. They always are at the end.
    pub check_probability: Probability,
    pub deferral_probability: Probability,
    pub tagged_reuse_index_probability: Probability,
    /// That an optimization or a compaction directly follows a change to rows.
    pub maintenance_probability: Probability,
    /// That a rarely used option is set.
    pub option_probability: Probability,
    /// Whether reads go through the handles that write.
    pub uses_warm_reads: bool,
}

impl SwarmConfig {
    pub fn generate(choices: &mut ChoiceSource) -> Self {
        let profile = choices.choose(WorkloadProfile::VARIANTS);
        let is_compaction = profile == WorkloadProfile::Compaction;
        Self {
            profile,
            race_probability: match profile {
                WorkloadProfile::Concurrency => ThreeQuarters,
                _ => choices.choose(&[Never, Low, Quarter]),
            },
            check_probability: choices.choose(&[Never, Never, Low, Quarter]),
            deferral_probability: choices.choose(if is_compaction {
                &[Never, Never, Half, Always, Always, Always]
            } else {
                &[Never, Quarter, Half, ThreeQuarters]
            }),
            tagged_reuse_index_probability: if is_compaction { Quarter } else { Low },
            maintenance_probability: match profile {
                WorkloadProfile::Maintenance => choices.choose(&[Half, ThreeQuarters]),
                _ => choices.choose(&[Never, Low, Quarter]),
            },
            option_probability: choices.choose(&[Low, Quarter, Quarter, Half]),
            uses_warm_reads: choices.draw_bool(Quarter),
        }
    }
}
