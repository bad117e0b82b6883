//! The targets that call Lance's remap crates in process.

mod chain;
#[cfg(feature = "table")]
mod decode;
#[cfg(feature = "table")]
pub mod frag_reuse;
mod id_cost;
mod invalid;
#[cfg(feature = "table")]
mod partition;
#[cfg(feature = "table")]
mod retention;
#[cfg(feature = "table")]
mod row_ids;
#[cfg(feature = "table")]
mod row_map;
mod step;
#[cfg(feature = "runtime")]
mod transpose;

pub use chain::ChainCase;
#[cfg(feature = "table")]
pub use decode::DecodeCase;
#[cfg(feature = "table")]
pub use frag_reuse::FragReuseCase;
pub use id_cost::IdCostCase;
pub use invalid::InvalidCase;
#[cfg(feature = "table")]
pub use partition::PartitionCase;
#[cfg(feature = "table")]
pub use retention::RetentionCase;
#[cfg(feature = "table")]
pub use row_ids::RowIdsCase;
#[cfg(feature = "table")]
pub use row_map::RowMapCase;
pub use step::StepCase;
#[cfg(feature = "runtime")]
pub use transpose::TransposeCase;
