//! The target `dataset`: a sequence of operations on a real table, checked against a model.
//!
//! Imports point down this list: `executor`, `diagnose`, `case`, `operations`, `generate` and
//! `oracles`, `queries`, `model`, `events`, `arguments`.

pub mod arguments;
mod case;
mod diagnose;
pub mod events;
mod executor;
mod generate;
mod model;
pub mod operations;
mod oracles;
pub mod queries;
mod target;

pub use case::Dataset;
pub use diagnose::{avoid::avoid_bugs, conditions::validate_variant};
pub use executor::audit_fixture;
pub use model::TableRef;
pub use target::SharedBackend;
