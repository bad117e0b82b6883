//! The checks that the targets share, and the queries that they run.

mod bulk;
mod explain;
pub mod features;
#[cfg(feature = "table")]
pub mod invariants;
pub mod metadata;
mod nesting;
mod probes;
pub mod queries;
#[cfg(feature = "table")]
mod query_check;
mod remap_check;
mod reproducer;
mod shrink;

pub use explain::explain_history;
pub use nesting::ChainNesting;
pub use probes::{ProbeConfig, ProbeRecipe};
pub use queries::QuerySet;
#[cfg(feature = "table")]
pub use query_check::{QueryCheck, render_value};
pub use remap_check::{RemapCheck, build_group_inputs, check_outcome};
pub use shrink::build_history_edits;
