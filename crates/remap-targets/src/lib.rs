//! Rewrite histories, their model, the remaps under test and the in-process targets.
//!
//! Each module imports only those before it: `history`, `subject`, `model`, `allocation`,
//! `codegen`, `checks`, `targets`.

pub mod allocation;
pub mod checks;
pub mod codegen;
#[warn(missing_docs)]
pub mod history;
pub mod model;
#[warn(missing_docs)]
pub mod subject;
pub mod targets;
