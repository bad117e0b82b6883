//! Runs queries and records how their results differ from the expected rows.
//!
//! Results are first compared by checksums of their row ids, which take constant memory. Only
//! queries whose checksums differ are run again and compared row by row.

pub mod checksum;
mod evidence;
mod session;

pub use evidence::{CheckResult, Evidence, QuerySymptom, ReadCall, describe_resource_failure};
pub use session::{AuditProgress, ReadSession, ScanError, get_u64_column};

/// Maps the addresses that an index stores through the fragment reuse index.
pub trait AddressTranslator: Sync {
    /// Returns the current address of each row, or `None` for a deleted one.
    fn translate(&self, addresses: &[u64]) -> anyhow::Result<Vec<Option<u64>>>;
}
