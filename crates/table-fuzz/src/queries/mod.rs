//! Reads whose correct result the model knows. Each kind of query is one file.

mod count;
pub mod metadata;
mod pages;
mod probe_values;
pub mod probes;
mod query;
mod read;
mod scan;
mod selection;
mod take;
mod take_blobs;
mod text_search;
mod vector_search;

pub use query::{PlannedQuery, Query, QueryShape};
pub use read::Read;
pub use scan::get_row_offset_rule;
