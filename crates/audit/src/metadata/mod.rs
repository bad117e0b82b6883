//! What the audit knows about a table before it runs queries: its location and its indexes.

pub mod index;
mod location;
mod message;

#[cfg(feature = "history")]
pub use location::get_table_uri;
pub use location::{AuditTarget, get_local_path};
pub use message::{describe_open_failure, shorten_message};
