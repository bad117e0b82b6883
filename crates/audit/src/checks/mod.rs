//! Verifies the contents of one index, with queries that account for every row.
//!
//! Only a query result counts as corruption. The index files determine which keys to query and,
//! on a large table, which keys need no query.

mod bounds;
mod context;
mod entries;
mod full_text;
mod json;
mod keyed;
mod keys;
mod sampling;
mod spatial;
mod substring;
mod vector;

use anyhow::Result;
pub use context::{IndexCheck, IndexProfile, SampleSearch};
use table::{cells::UnsupportedType, index::IndexFamily};

use crate::compare::ReadSession;

/// The cache size for a text index, which serves many queries and must be loaded only once.
const TEXT_CACHE_BYTES: usize = 4 << 30;

/// Returns the size of the index cache during the check of an index of this `family`.
pub fn get_cache_bytes(family: Option<IndexFamily>) -> usize {
    match family {
        Some(IndexFamily::FullText | IndexFamily::Substring) => TEXT_CACHE_BYTES,
        _ => ReadSession::CACHE_BYTES,
    }
}

/// An error means that a file cannot be read.
pub fn check_contents(check: &mut IndexCheck, family: IndexFamily) -> Result<()> {
    let result = match family {
        IndexFamily::Comparison | IndexFamily::LabelList => keyed::check_index(check),
        IndexFamily::Substring => substring::check_index(check),
        IndexFamily::Spatial => spatial::check_index(check),
        IndexFamily::FullText => full_text::check_index(check),
        IndexFamily::Vector => vector::check_index(check),
    };
    if let Err(error) = result {
        check.result.mark_incomplete(error.downcast::<UnsupportedType>()?.to_string());
    }
    Ok(())
}
