//! Random choices, and the generators of the arguments that several operations share.

mod choices;
mod columns;
mod config;
mod filters;
mod generator;
mod queries;
mod rows;
mod schema;

pub use choices::{ChoiceSource, Probability};
pub use config::{SwarmConfig, WorkloadProfile};
pub use generator::{CaseGenerator, TINY_BATCH_SIZES};
pub use schema::{
    GeneratedTable, create_field, generate_index, generate_index_kind, generate_table,
};
