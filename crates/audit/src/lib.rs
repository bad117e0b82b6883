//! Checks whether a table returns wrong results when a given Lance reads it. It never writes to
//! the table.
//!
//! `checks` verifies the contents of each index, and `reads` the query shapes that span the table:
//! unindexed filters, takes, counts, pagination, combined filters and prefiltered searches.

// Lance's futures nest deeply.
#![recursion_limit = "256"]

mod advice;
mod checks;
mod compare;
#[cfg(feature = "history")]
pub mod history;
pub mod host;
mod job;
mod metadata;
mod reads;
pub mod report;
mod verdict;
mod version;

pub use compare::AuditProgress;
pub use job::{AuditJob, SMALL_TABLE_ROWS};
pub use metadata::get_local_path;
pub use version::AuditConfig;
