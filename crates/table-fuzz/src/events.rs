//! The events of a case and the features of a query, which the summary counts and tags refer to.

use strum::VariantArray;
use table::types::FileVersion;

use crate::arguments::TableOptions;

/// The specificity below which an event or a query feature occurs in a large share of all cases.
const MIN_RARE_SPECIFICITY: u16 = 100;

/// Defines an enum from one row per variant: its stable id, its name in the run summary, and its
/// specificity. Grouping attributes a finding to its most specific event and query feature.
macro_rules! define_features {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $id:literal $label:literal $specificity:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(strum::Display, strum::IntoStaticStr, strum::VariantArray)]
        pub enum $name {
            $(#[strum(to_string = $label)] $variant,)*
        }

        impl $name {
            /// Returns the id that saved findings and records of known bugs hold.
            pub fn get_id(self) -> &'static str {
                match self { $(Self::$variant => $id,)* }
            }

            pub fn from_id(id: &str) -> Option<Self> {
                Self::VARIANTS.iter().copied().find(|variant| variant.get_id() == id)
            }

            pub fn get_specificity(self) -> u16 {
                match self { $(Self::$variant => $specificity,)* }
            }

            /// Returns whether a large share of all cases has it.
            pub fn is_common(self) -> bool {
                self.get_specificity() < MIN_RARE_SPECIFICITY
            }
        }
    };
}

define_features! {
    /// A property of a step or of the table.
    Event {
        EmptyTask "empty_task" "task without fragments" 530,
        UnsortedTask "unsorted_task" "task out of id order" 520,
        MixedTask "mixed_task" "task of indexed and other fragments" 510,
        HandleOlderThanPlan "handle_older_than_plan" "handle older than the plan" 500,
        OutdatedWork "outdated_work" "commit of outdated work" 490,
        StaleHandle "stale_handle" "stale handle" 480,
        TaggedReuseIndex "tagged_reuse_index" "tagged reuse index" 470,
        MixedTaggedRewrite "mixed_tagged_rewrite" "tagged rewrite of indexed and other fragments" 460,
        Overlay "overlay" "overlay" 450,
        DataReplacement "data_replacement" "data replacement" 440,
        UpdateColumns "update_columns" "update_columns" 430,
        InPlaceRewrite "in_place_rewrite" "in-place rewrite" 420,
        Recreate "recreate" "drop and recreate" 410,
        VersionCleanup "version_cleanup" "version cleanup" 400,
        Clone "clone" "shallow clone" 390,
        Branch "branch" "branch" 380,
        Tag "tag" "tag" 370,
        Restore "restore" "restore" 360,
        MergedSegments "merged_segments" "merge of staged segments" 350,
        StagedSegments "staged_segments" "staged segments" 340,
        Cast "cast" "cast" 330,
        Rename "rename" "rename" 320,
        NullabilityChange "nullability_change" "nullability change" 310,
        DropColumn "drop_column" "drop column" 300,
        MergeCommit "merge_commit" "merge commit" 290,
        AddColumn "add_column" "add column" 280,
        PartialAppend "partial_append" "append without a column" 270,
        ReorderedAppend "reordered_append" "append with reordered columns" 260,
        Repack "repack" "repack requested" 250,
        DrainReuseIndex "drain_reuse_index" "drain reuse index" 240,
        ReuseIndexCleanup "clean_reuse_index" "reuse index cleanup" 230,
        RemapIndex "remap_index" "remap index" 220,
        Prewarm "prewarm" "prewarm" 210,
        Retrain "retrain" "retrain" 200,
        SegmentLimit "segment_limit" "segment row limit" 190,
        OptimizeWithoutMerge "optimize_without_merge" "optimize without merging" 180,
        DeferredCompaction "deferred_compaction" "deferred compaction" 170,
        BinaryCopy "binary_copy" "binary copy requested" 160,
        CompactRemap "compact_remap" "compact remap" 150,
        PlannedCommit "commit_plan" "planned commit" 140,
        MergeDelete "merge_delete" "merge-insert that deletes" 130,
        PartialMerge "partial_merge" "partial merge-insert" 120,
        Overwrite "overwrite" "overwrite" 110,
        OptimizeIndices "optimize_indices" "optimize indices" 70,
        DirectMap "direct_map" "direct map" 65,
        EagerCompaction "eager_compaction" "eager compaction" 60,
        Compaction "compact" "compaction" 55,
        MergeInsert "merge_insert" "merge-insert" 50,
        Update "update" "update" 45,
        Delete "delete" "delete" 40,
        DropIndex "drop_index" "drop index" 35,
        LegacyFormat "legacy_format" "legacy format" 100,
        StableRowIds "stable_row_ids" "stable row ids" 25,
        InMemory "in_memory" "in memory" 20,
        Append "append" "append" 15,
        CreateIndex "create_index" "create index" 10,
        Rejection "rejection" "rejection" 5,
    }
}

define_features! {
    /// A property of a query. The probe queries of an index have only the common ones.
    ReadFeature {
        Negation "negation" "read: negation" 100,
        NullTest "null_test" "read: null_test" 0,
        AndOr "and_or" "read: and_or" 120,
        ByRowId "by_row_id" "read: by_row_id" 130,
        ByAddress "by_address" "read: by_address" 140,
        ByOffset "by_offset" "read: by_offset" 150,
        ByVersion "by_version" "read: by_version" 160,
        FullText "full_text" "read: full_text" 0,
        Phrase "phrase" "read: phrase" 0,
        Boolean "boolean" "read: boolean" 190,
        Nearest "nearest" "read: nearest" 0,
        Refined "refined" "read: refined" 210,
        Prefilter "prefilter" "read: prefilter" 220,
        Count "count" "read: count" 230,
        Limit "limit" "read: limit" 240,
        Pages "pages" "read: pages" 250,
        Sort "sort" "read: sort" 260,
        SingleFragment "one_fragment" "read: one_fragment" 270,
        Take "take" "read: take" 280,
        Blobs "blobs" "read: blobs" 290,
        Projection "projection" "read: projection" 300,
        Options "options" "read: options" 310,
    }
}

/// Lists the events that the options of a table stand for.
pub fn list_table_events(table: TableOptions) -> Vec<Event> {
    let mut events = Vec::new();
    events.extend(table.stable_row_ids.then_some(Event::StableRowIds));
    events.extend(table.in_memory.then_some(Event::InMemory));
    events.extend((table.file_version == Some(FileVersion::Legacy)).then_some(Event::LegacyFormat));
    events
}
