//! Recipes: small, relative descriptions of a history. Every recipe resolves to a valid one.

mod budget;
mod resolve;
mod rows;

use arbitrary::Arbitrary;
pub use budget::Budget;
pub use engine::input::{RECIPE_BYTES, Random, decode, digest};
pub use rows::Magnitude;
use rows::SplitRecipe;
pub(crate) use rows::SurvivorPattern;

use super::Form;

/// A history of up to `VERSIONS` different versions. Longer lists repeat their recipes.
#[derive(Arbitrary, Clone, Debug)]
pub struct HistoryRecipe<const VERSIONS: usize> {
    seed: u64,
    flags: SwarmFlags,
    ids: IdDistribution,
    dimension: ScaledDimension,
    scaled_count: Magnitude,
    version_count: u8,
    versions: [VersionRecipe; VERSIONS],
}

impl<const VERSIONS: usize> HistoryRecipe<VERSIONS> {
    /// Disables manually built maps and removals, for targets that accept only compactions.
    pub fn compactions_only(mut self) -> Self {
        self.flags.enabled_mask &=
            !(1 << SwarmFeature::Maps as u32 | 1 << SwarmFeature::Removals as u32);
        self
    }

    /// Scales up the number of versions, if the budget scales a count.
    pub fn with_many_versions(self) -> Self {
        Self { dimension: ScaledDimension::Versions, ..self }
    }

    /// Restricts the recipe to the default writer's output, with many groups if the budget allows.
    pub fn long_lineage(self) -> Self {
        Self {
            flags: SwarmFlags { writer_choice: u8::MAX, ..self.flags },
            ids: IdDistribution::Dense,
            dimension: if self.dimension == ScaledDimension::Versions {
                self.dimension
            } else {
                ScaledDimension::Groups
            },
            ..self
        }
    }
}

/// Swarm testing: each case disables a random set of features. That makes a history without a
/// feature, or with only that feature, far more likely than independent choices would.
#[derive(Arbitrary, Clone, Copy, Debug)]
struct SwarmFlags {
    enabled_mask: u32,
    /// Decides whether only the features of Lance's default writer may be enabled.
    writer_choice: u8,
}

#[derive(Clone, Copy)]
enum SwarmFeature {
    WholeFragments,
    Deletions,
    Patterns,
    RunContainers,
    UncompressedContainers,
    Splits,
    ManyGroups,
    Merges,
    MixedForms,
    ShuffledGroups,
    FreshFragmentsLater,
    // Only a direct caller of the API can produce the features from here on.
    IrregularIds,
    ShuffledOld,
    ShuffledNew,
    ReusedIds,
    ChangedRowCounts,
    EmptyOld,
    EmptyNew,
    EmptyLists,
    DeletedFragments,
    DeletedGroups,
    Maps,
    Removals,
}

impl SwarmFlags {
    fn is_enabled(self, feature: SwarmFeature) -> bool {
        let allowed =
            self.writer_choice % 8 < 3 || (feature as u32) < SwarmFeature::IrregularIds as u32;
        allowed && self.enabled_mask >> feature as u32 & 1 == 1
    }
}

/// How unused fragment ids are allocated.
#[derive(Arbitrary, Clone, Copy, Debug)]
enum IdDistribution {
    Dense,
    DenseFrom(Magnitude),
    Strided { shift: u8 },
    Sparse,
    AtLimits,
}

/// The count that is scaled up when the budget allows it.
#[derive(Arbitrary, Clone, Copy, Debug, PartialEq)]
enum ScaledDimension {
    Groups,
    OldFragments,
    NewFragments,
    Versions,
    /// Isolated surviving rows, spread over a fragment of any size.
    Survivors,
}

#[derive(Arbitrary, Clone, Debug)]
struct VersionRecipe {
    form: Form,
    map: Option<MapRecipe>,
    group_count: u8,
    groups: [GroupRecipe; 3],
}

/// A direct map that does not correspond to a compaction. Each payload chooses the entry count.
#[derive(Arbitrary, Clone, Copy, Debug)]
enum MapRecipe {
    /// Some rows of one fragment are deleted.
    Deletes(u8),
    /// Some rows move to an unused fragment, and some are deleted.
    Partial(u8),
    /// Any address to any other, including identities, cycles and many-to-one entries.
    Arbitrary(u8),
}

#[derive(Arbitrary, Clone, Debug)]
struct GroupRecipe {
    old_count: u8,
    old: [FragmentRecipe; 4],
    split: SplitRecipe,
    new_count: u8,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
struct FragmentRecipe {
    /// Chooses between an unused fragment and one that an earlier version wrote.
    source: u8,
    rows: Magnitude,
    survivors: SurvivorPattern,
    run_compressed: bool,
}
