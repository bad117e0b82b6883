//! The options of a compaction.

use serde::{Deserialize, Serialize};
use table::backend::{Capabilities, Capability};

use super::{apply_each, is_default};

/// An absent option has Lance's default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CompactionOptions {
    #[serde(skip_serializing_if = "is_default")]
    pub target_rows: Option<usize>,
    /// Sets `materialize_deletions_threshold` to 0.
    #[serde(skip_serializing_if = "is_default")]
    pub materialize_all_deletions: bool,
    /// Sets `defer_index_remap`.
    #[serde(skip_serializing_if = "is_default")]
    pub deferred: bool,
    /// Remaps indexes through a compact remap instead of a direct map.
    #[serde(skip_serializing_if = "is_default")]
    pub compact_remap: bool,
    /// Sets `compaction_mode` to `try_binary_copy`.
    #[serde(skip_serializing_if = "is_default")]
    pub binary_copy: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub batch_size: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_bytes_per_file: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_source_fragments: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_data_files_per_fragment: Option<usize>,
}

impl CompactionOptions {
    pub fn list_required_capabilities(&self) -> Vec<Capability> {
        let mut capabilities = Vec::new();
        capabilities.extend(self.compact_remap.then_some(Capability::CompactRemap));
        capabilities.extend(self.max_data_files_per_fragment.map(|_| Capability::Repack));
        capabilities.extend(self.max_source_fragments.map(|_| Capability::SourceLimit));
        capabilities
    }

    pub fn remove_unsupported(&mut self, capabilities: &Capabilities) {
        self.compact_remap &= capabilities.contains(&Capability::CompactRemap);
        self.max_data_files_per_fragment.take_if(|_| !capabilities.contains(&Capability::Repack));
        self.max_source_fragments.take_if(|_| !capabilities.contains(&Capability::SourceLimit));
    }

    pub fn shrink(&self) -> Vec<Self> {
        apply_each(
            self,
            &[
                |options| {
                    *options = Self {
                        deferred: options.deferred,
                        materialize_all_deletions: options.materialize_all_deletions,
                        ..Self::default()
                    }
                },
                |options| options.deferred = false,
                |options| options.target_rows = None,
                |options| options.materialize_all_deletions = false,
                |options| options.compact_remap = false,
                |options| options.binary_copy = false,
                |options| options.batch_size = None,
                |options| options.max_bytes_per_file = None,
                |options| options.max_source_fragments = None,
                |options| options.max_data_files_per_fragment = None,
            ],
        )
    }
}
