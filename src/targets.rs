//! The targets, and the registry through which every engine and command reaches them.

use engine::registry::{OptionalTarget, Registry};
use remap_targets::history::recipe::Budget;

use crate::{environment::get_capabilities, known_bugs::get_known_cases};

pub use api_fuzz::TableApiCase;
pub use engine::{
    case::{AnyCase, Case, Target},
    check::{CheckContext, CheckResult, CheckRun, Verdict, catch_panics},
    explanation::Explanation,
    registry::NoSuchTarget,
};
pub use remap_targets::{
    allocation::{COUNTING_ALLOCATOR, CountingAllocator, counts_allocations},
    targets::*,
};
pub use table_fuzz::Dataset;

/// Each line is a target's name, its type of case, and any Cargo feature.
macro_rules! registry {
    ($($name:ident: $case:ident $(if $feature:literal)?,)*) => {
        /// The targets of this build.
        pub static TARGETS: &[Target] = &[$($(#[cfg(feature = $feature)])? Target::of::<$case>(),)*];

        /// The targets that only some builds have, each with the Cargo feature that it needs.
        pub const OPTIONAL: &[OptionalTarget] =
            &[$($(OptionalTarget { name: stringify!($name), feature: $feature },)?)*];
    };
}

registry! {
    step: StepCase,
    chain: ChainCase,
    invalid: InvalidCase,
    id_cost: IdCostCase,
    frag_reuse: FragReuseCase if "table",
    decode: DecodeCase if "table",
    partition: PartitionCase if "table",
    row_map: RowMapCase if "table",
    retention: RetentionCase if "table",
    row_ids: RowIdsCase if "table",
    transpose: TransposeCase if "runtime",
    dataset: Dataset,
    table_api: TableApiCase,
}

/// The targets and known bugs of this build.
pub static REGISTRY: Registry = Registry {
    targets: TARGETS,
    optional_targets: OPTIONAL,
    get_known_cases,
    get_capabilities,
    is_scheduled: |digest, index| Budget::drawn(digest) == Budget::scheduled(index),
};

/// Returns the target called `name`.
pub fn find_target(name: &str) -> Result<&'static Target, NoSuchTarget> {
    REGISTRY.find_target(name)
}
