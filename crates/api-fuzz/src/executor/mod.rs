//! Runs the steps of a case on the table under test and on reference tables, and compares them.

mod compare;
mod definitions;
mod history;
mod read;
mod reference;
mod reproducer;
mod run;
mod session;
mod stale;
mod symptom;
#[cfg(test)]
mod tests;
mod write;

pub use reproducer::render_reproducer;
pub use run::execute_case;
pub use symptom::{ApiFailure, ApiSymptom, FailedCheck};
