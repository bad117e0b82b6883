//! The argument types that several operations share, as saved cases store them.

mod compaction;
mod filter;
mod index;
mod rows;
pub mod validation;

pub use compaction::CompactionOptions;
pub use filter::{Filter, FilterExt, Selector, SystemColumn};
pub use index::{IndexDefinition, MAX_EXTRA_PARTITIONS};
pub use rows::{Class, FillPattern, KEY_LIMIT, Key, NewRows, shrink_range};
use serde::{Deserialize, Serialize};
use table::types::FileVersion;

/// The name of the key column, which every table has. No two live rows share a key.
pub const KEY: &str = "id";

/// The number of a handle, which also owns a compaction plan and staged index segments.
pub type Actor = u8;
/// The actor that creates the table. Only it moves to the latest version before each step.
pub const PRIMARY_ACTOR: Actor = 0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TableOptions {
    #[serde(skip_serializing_if = "is_default")]
    pub stable_row_ids: bool,
    /// `None` is the default version of the release.
    #[serde(skip_serializing_if = "is_default")]
    pub file_version: Option<FileVersion>,
    /// Stores the table in Lance's in-memory object store instead of in files.
    #[serde(skip_serializing_if = "is_default")]
    pub in_memory: bool,
}

/// Saved cases omit the fields that have their default value.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Returns a copy of `original` for each of `changes`, with that change applied.
pub fn apply_each<T: Clone>(original: &T, changes: &[fn(&mut T)]) -> Vec<T> {
    let mut copies = vec![original.clone(); changes.len()];
    for (copy, change) in copies.iter_mut().zip(changes) {
        change(copy);
    }
    copies
}
