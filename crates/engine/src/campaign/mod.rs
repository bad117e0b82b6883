//! Runs many cases, and turns the failing ones into reported findings.

mod bug_group;
mod finding_processor;
mod finding_store;
mod output_directory;
mod plan;
mod progress;
pub mod random;
mod releases;
mod replay;

pub use finding_processor::FindingProcessor;
pub use finding_store::FindingStore;
pub use output_directory::OutputDirectory;
pub(crate) use plan::TargetResults;
pub use plan::{RunLength, RunPlan};
pub use progress::Progress;
pub use releases::compare_releases;
pub use replay::{load_cases, replay_cases};
