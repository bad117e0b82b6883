//! Interprets generic calls. Each does what the method or Python function of that name does.

mod arguments;
mod compaction;
mod dispatch;
mod indexes;
mod metadata;
mod namespace;
mod reads;
mod versions;
mod writes;

pub use dispatch::evaluate_call;
pub use namespace::{Namespace, Object};
pub use versions::remove_directory;
