//! The `table_api` target: any call of pylance on any Arrow schema, under oracles that need no model.

#[macro_use]
mod choice_enum;

mod arguments;
mod case;
pub mod coverage;
mod data;
mod diagnose;
mod executor;
mod generate;
mod model;
mod operations;
mod queries;
mod target;
#[cfg(test)]
mod test_wheel;

pub use case::TableApiCase;
pub use diagnose::validate_variant;
pub use target::SharedWheel;
