//! The definition of an index.

use serde::{Deserialize, Serialize};
use table::index::{IndexFamily, IndexKind};

use super::{apply_each, is_default};

pub const MAX_EXTRA_PARTITIONS: usize = 2;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IndexDefinition {
    pub name: String,
    pub column: String,
    pub kind: IndexKind,
    /// Uses pages or zones of two rows, so that a small table has several.
    #[serde(default, skip_serializing_if = "is_default")]
    pub small_pages: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub with_position: bool,
    /// The partition count of a vector index, minus one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extra_partitions: usize,
}

impl IndexDefinition {
    pub fn shrink(&self) -> Vec<Self> {
        apply_each(
            self,
            &[
                |index| index.small_pages = false,
                |index| index.with_position = false,
                |index| index.extra_partitions = 0,
                // A bug that several index kinds share then shrinks to one finding.
                |index| {
                    index.kind = match index.kind.get_family() {
                        IndexFamily::Vector => IndexKind::IvfFlat,
                        _ => IndexKind::Btree,
                    }
                },
            ],
        )
    }
}
