//! Shrinks, deduplicates and saves failing cases.

mod catalogue;
mod deduplicator;
mod legacy_record;
mod reproducer;
mod saved_case;
mod saved_finding;
mod shrink;
mod signature;

pub use catalogue::{EmbeddedFile, list_known_cases, parse_records};
pub use deduplicator::Deduplicator;
pub use reproducer::{Reproducer, render_reproducer};
pub use saved_case::{LoadError, SavedCase, may_be_a_case};
pub use saved_finding::{SavedFinding, load_saved_findings};
pub use shrink::{FailingCase, shrink, shrink_ignoring_writer};
pub use signature::Signature;
