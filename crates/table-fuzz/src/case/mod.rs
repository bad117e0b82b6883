//! A case of the target `dataset`: its definition, generation, validation, shrinking and migration.

mod dataset;
mod format1;
mod generate;
pub mod migration;
mod shrink;
mod trace;
mod validate;

pub use dataset::Dataset;
pub use generate::generate_case;
pub use shrink::list_edits;
pub use trace::describe_steps;
pub use validate::validate_case;
