//! What the executor has observed, and what a step asks of it. Nothing here predicts a result.

mod context;
mod definition;
mod plan;
pub mod prelude;
mod state;

pub use context::PlanContext;
pub use definition::CallDefinition;
pub use plan::*;
pub use state::*;
