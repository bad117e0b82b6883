//! The generic fuzzing engine: cases, findings, shrinking, known bugs, workers and reports.
//!
//! The top-level modules define what a target is. The directories are layers, each of which
//! imports only those before it: `triage`, `worker`, `report`, `campaign`, `guided`.

pub mod address;
pub mod campaign;
pub mod case;
pub mod check;
pub mod edit;
pub mod environment;
pub mod exit;
pub mod explanation;
pub mod finding;
pub mod guided;
pub mod input;
pub mod known_bug;
mod log;
pub mod panics;
pub mod registry;
pub mod report;
pub mod scratch;
pub mod triage;
pub mod validation;
pub mod worker;
