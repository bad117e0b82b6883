//! Turns a failure into a finding, and matches it against the known bugs.

mod confirm;
mod finding;

pub use confirm::{identify_bug, validate_variant};
pub use finding::{SUBJECT, create_finding};
