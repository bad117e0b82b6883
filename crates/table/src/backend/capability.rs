//! The calls that only some backends and releases have.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub type Capabilities = BTreeSet<Capability>;

/// Every backend has each call that is not listed here.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
pub enum Capability {
    #[strum(to_string = "remapping an index")]
    RemapIndex,
    /// Cleaning the fragment reuse index, and counting its versions.
    #[strum(to_string = "cleaning the fragment reuse index")]
    ReuseIndexCleanup,
    #[strum(to_string = "reading the fragment reuse index")]
    ReadReuseIndex,
    #[strum(to_string = "committing a deferred plan")]
    DeferredCommit,
    #[strum(to_string = "compact remaps")]
    CompactRemap,
    /// A compaction uses a compact remap unless the table's configuration asks for a direct map.
    #[strum(to_string = "compact remaps by default")]
    CompactRemapByDefault,
    #[strum(to_string = "repacking data files")]
    Repack,
    #[strum(to_string = "a limit on the fragments that a compaction takes")]
    SourceLimit,
    #[strum(to_string = "FM indexes")]
    Fm,
    /// Points, filters on them, and their index.
    #[strum(to_string = "points and RTree indexes")]
    Geometry,
    #[strum(to_string = "staged index segments")]
    StagedSegments,
    #[strum(to_string = "limits on the size of segments")]
    SegmentLimits,
    #[strum(to_string = "the write modes of merge-insert")]
    WriteMode,
    /// Passing the offsets that `update_columns` matched to the commit.
    #[strum(to_string = "the offsets of updated columns")]
    UpdatedOffsets,
    #[strum(to_string = "data overlays")]
    Overlays,
    #[strum(to_string = "starting a tagged fragment reuse index")]
    TaggedReuseIndex,
    #[strum(to_string = "tables in an object store in memory")]
    InMemory,
}

impl Capability {
    /// Returns whether it is a call, so that a backend without it is tested less.
    pub fn is_call(self) -> bool {
        self != Self::CompactRemapByDefault
    }
}
