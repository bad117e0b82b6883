//! Checks the query shapes whose results depend on the table's layout, beyond the contents of one
//! index. Each is compared with a simpler query for the same rows.

mod context;
mod indexed;
mod pagination;
mod samples;
mod searches;
mod takes;
mod unindexed;

pub use context::ReadShapeCheck;
pub use indexed::{ServedFilter, check_filter_pair, check_served_filter, find_served_filters};
pub use searches::{Prefilter, check_search};
pub use unindexed::check_unindexed_reads;
