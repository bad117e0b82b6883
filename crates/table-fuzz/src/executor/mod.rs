//! Runs a case on a backend, beside the model.
//!
//! After each write a handle with empty caches reads the table, and the oracles check it. Indexes are
//! queried only where the case says so. After a finding the case continues as far as it can: the
//! executor drops a corrupt index, and stops only if the rows differ from the model's.

pub mod audit_fixture;
mod client;
mod drain;
mod execution;
mod query;
mod step;
mod verify;
mod write;

pub use execution::{Execution, get_index_feature};
pub use step::execute_case;
