//! Values, predicates, queries and index kinds of a Lance table, and the interface to a backend.

pub mod backend;
pub mod cells;
pub mod distance;
pub mod index;
pub mod multiset;
pub mod precondition;
pub mod python;
pub mod scan;

pub use scan::Scan;
pub mod types;
