//! The invariants of a table. Each oracle is a pure function of snapshots and results.

pub mod counts;
pub mod coverage;
pub mod distances;
pub mod index_set;
pub mod rejection;
pub mod reuse_index;
pub mod rows;
pub mod schema;
mod symptom;
pub mod system_columns;
mod transition;
mod violation;

pub use symptom::Symptom;
pub use transition::Transition;
pub use violation::{AssertedRequest, OracleResult, ReadCheck, Violation, to_row};
