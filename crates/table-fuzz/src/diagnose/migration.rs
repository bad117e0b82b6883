//! Migrates the signatures of formats 1 and 2, which held display text, to stable ids.
//!
//! The left column of each table is the text that those formats saved. It never changes.

use std::collections::BTreeSet;

use engine::finding::{Cause, Property, SymptomKey};

use super::{
    symptoms::{CRASH_ID, ERROR_ID, OUT_OF_MEMORY_ID, PANIC_ID, TIMEOUT_ID},
    tag::{EventTime, Tag},
};
use crate::case::migration::migrate_operation_name;

const SYMPTOM_IDS: &[(&str, &str)] = &[
    ("a scan doubles rows", "scan_duplicate_rows"),
    ("a scan returns wrong rows", "scan_wrong_rows"),
    ("a scan misses rows", "scan_missing_rows"),
    ("an index doubles rows", "index_duplicate_rows"),
    ("an index returns wrong rows", "index_wrong_rows"),
    ("an index misses rows", "index_missing_rows"),
    ("a read doubles rows", "read_duplicate_rows"),
    ("a read returns wrong rows", "read_wrong_rows"),
    ("a read misses rows", "read_missing_rows"),
    ("a scan returns wrong values", "scan_wrong_values"),
    ("a version reads otherwise than it did", "changed_version"),
    ("a row's distance changes", "changed_distance"),
    ("two rows have one address", "duplicate_address"),
    ("a row id is not the row's address", "row_id_not_address"),
    ("a row's id changes", "changed_row_id"),
    ("a row id is given twice", "reused_row_id"),
    ("a row's creation version is wrong", "wrong_created_version"),
    ("a changed row does not have the new version", "stale_updated_version"),
    ("an unchanged row gets another version", "changed_updated_version"),
    ("an index loses coverage", "lost_coverage"),
    ("an index does not cover what it was built on", "incomplete_coverage"),
    ("a move is not recorded", "missing_remap_entry"),
    ("a move is recorded wrongly", "wrong_remap_entry"),
    ("versions stay", "reuse_index_not_drained"),
    ("it takes more than one cleanup", "reuse_index_needs_second_cleanup"),
    ("rows move", "rejection_moves_rows"),
    ("an index changes", "rejection_changes_index"),
];

/// The suffixes that followed the name of a call that ended the child process.
const FATAL_SYMPTOM_IDS: &[(&str, &str)] = &[
    (" ends Python", CRASH_ID),
    (" does not end", TIMEOUT_ID),
    (" takes too much", OUT_OF_MEMORY_ID),
];

/// The names with which the symptom of a wrong indexed query began in format 1.
const FORMAT_1_INDEX_TAG_IDS: &[(&str, &str)] = &[
    ("id", "index:btree"),
    ("btree", "index:btree"),
    ("bitmap", "index:bitmap"),
    ("zonemap", "index:zone_map"),
    ("bloom", "index:bloom_filter"),
    ("labels", "index:label_list"),
    ("ngram", "index:ngram"),
    ("fm", "index:fm"),
    ("text", "index:inverted"),
    ("vector", "column:vector"),
    ("hnsw", "column:vector"),
];

/// Any other call was saved under its id.
const CALL_IDS: &[(&str, &str)] = &[
    ("a query", "query"),
    ("a scan", "scan"),
    ("opening the table", "open"),
    ("listing fragments and indexes", "list_layout"),
    ("explaining a query", "explain_plan"),
    ("reading the history", "read_reuse_index"),
];

const EVENT_IDS: &[(&str, &str)] = &[
    ("task without fragments", "empty_task"),
    ("task out of id order", "unsorted_task"),
    ("task of indexed and other fragments", "mixed_task"),
    ("handle older than the plan", "handle_older_than_plan"),
    ("commit of outdated work", "outdated_work"),
    ("stale handle", "stale_handle"),
    ("tagged history", "tagged_reuse_index"),
    ("tagged rewrite of indexed and other fragments", "mixed_tagged_rewrite"),
    ("overlay", "overlay"),
    ("data replacement", "data_replacement"),
    ("update_columns", "update_columns"),
    ("rewrite in place", "in_place_rewrite"),
    ("drop and create again", "recreate"),
    ("version cleanup", "version_cleanup"),
    ("shallow clone", "clone"),
    ("branch", "branch"),
    ("tag", "tag"),
    ("restore", "restore"),
    ("merge of staged segments", "merged_segments"),
    ("staged segments", "staged_segments"),
    ("cast", "cast"),
    ("rename", "rename"),
    ("change of nullability", "nullability_change"),
    ("drop column", "drop_column"),
    ("merge commit", "merge_commit"),
    ("add column", "add_column"),
    ("append without a column", "partial_append"),
    ("append with reordered columns", "reordered_append"),
    ("repack asked for", "repack"),
    ("drain history", "drain_reuse_index"),
    ("clean history", "clean_reuse_index"),
    ("remap index", "remap_index"),
    ("prewarm", "prewarm"),
    ("retrain", "retrain"),
    ("limit on segments", "segment_limit"),
    ("optimize without merging", "optimize_without_merge"),
    ("deferred compaction", "deferred_compaction"),
    ("binary copy asked for", "binary_copy"),
    ("compact remap", "compact_remap"),
    ("planned commit", "commit_plan"),
    ("merge-insert that deletes", "merge_delete"),
    ("partial merge-insert", "partial_merge"),
    ("overwrite", "overwrite"),
    ("optimize indices", "optimize_indices"),
    ("direct map", "direct_map"),
    ("eager compaction", "eager_compaction"),
    ("compaction", "compact"),
    ("merge-insert", "merge_insert"),
    ("update", "update"),
    ("delete", "delete"),
    ("drop index", "drop_index"),
    ("legacy format", "legacy_format"),
    ("stable row ids", "stable_row_ids"),
    ("in memory", "in_memory"),
    ("append", "append"),
    ("create index", "create_index"),
    ("refusal", "rejection"),
];

/// The tags that are not events and that no rule in [`migrate_tag`] covers.
const TAG_IDS: &[(&str, &str)] = &[
    ("read: words", "read:full_text"),
    ("read: more_columns", "read:projection"),
    ("index behind the history", "pending_remap"),
    ("index in several segments", "multiple_segments"),
    ("only through a warm handle", "warm_handle_only"),
];

/// Gives `cause` its symptom key, and replaces the display text in `tags` by ids.
pub fn migrate_signature(cause: &mut Cause, tags: &mut BTreeSet<String>) {
    if cause.symptom_key.is_none() {
        cause.symptom_key = parse_symptom(cause);
        *tags = tags.iter().map(|text| migrate_tag(text)).collect();
        let index_name = cause.symptom.split(' ').next().unwrap_or_default();
        if cause.property == Property::IndexedQuery {
            tags.extend(find_id(FORMAT_1_INDEX_TAG_IDS, index_name).map(str::to_owned));
        }
    }
}

/// Returns `None` for the crash of a worker, which has no key in any format.
fn parse_symptom(cause: &Cause) -> Option<SymptomKey> {
    let text = cause.symptom.as_str();
    let build_key = |id: &str, call: Option<&str>, message: Option<&str>| SymptomKey {
        id: id.to_owned(),
        call: call
            .map(|call| find_id(CALL_IDS, call).unwrap_or(migrate_operation_name(call)).to_owned()),
        message: message.map(str::to_owned),
    };
    if cause.property == Property::NoPanic {
        return Some(build_key(PANIC_ID, None, Some(text)));
    }
    if let Some((call, message)) = text.split_once(" fails with: ") {
        return Some(build_key(ERROR_ID, Some(call), Some(message)));
    }
    for (suffix, id) in FATAL_SYMPTOM_IDS {
        if let Some(call) = text.strip_suffix(suffix) {
            return Some(build_key(id, Some(call), None));
        }
    }
    // Format 1 began with the name of an index instead of "an index".
    let with_any_index = text.split_once(' ').map(|(_, suffix)| format!("an index {suffix}"));
    let index_symptom = with_any_index.filter(|_| cause.property == Property::IndexedQuery);
    let id = find_id(SYMPTOM_IDS, text).or_else(|| find_id(SYMPTOM_IDS, &index_symptom?));
    id.map(|id| build_key(id, None, None))
}

fn migrate_tag(text: &str) -> String {
    let (when, suffix) = match text.split_once(": ") {
        Some(("now", suffix)) => (EventTime::Now, suffix),
        Some(("earlier", suffix)) => (EventTime::Earlier, suffix),
        _ => (EventTime::Since, text),
    };
    let other_column_event = suffix.strip_suffix(" on another column");
    if let Some(id) = find_id(EVENT_IDS, other_column_event.unwrap_or(suffix)) {
        let on_other_column = other_column_event.is_some();
        Tag::Event { id: id.to_owned(), when, on_other_column }.get_id()
    } else if let Some(id) = find_id(TAG_IDS, text) {
        id.to_owned()
    } else if let Some(feature) = text.strip_prefix("read: ") {
        format!("read:{feature}")
    } else if let Some(kind) = text.strip_suffix(" index") {
        format!("index:{kind}")
    } else if let Some(type_name) = text.strip_suffix(" column") {
        format!("column:{type_name}")
    } else {
        text.to_owned()
    }
}

fn find_id(table: &[(&str, &'static str)], text: &str) -> Option<&'static str> {
    table.iter().find(|(saved_text, _)| *saved_text == text).map(|&(_, id)| id)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::Event;

    #[test]
    fn every_migrated_event_id_exists() {
        for (_, id) in EVENT_IDS {
            assert!(Event::from_id(id).is_some(), "{id}");
        }
    }

    #[test]
    fn tags_migrate_to_ids() {
        for (text, expected) in [
            ("now: update on another column", "now:other_column:update"),
            ("earlier: deferred compaction", "earlier:deferred_compaction"),
            ("drop index", "drop_index"),
            ("add column", "add_column"),
            ("zone_map index", "index:zone_map"),
            ("point column", "column:point"),
            ("read: words", "read:full_text"),
            ("read: pages", "read:pages"),
        ] {
            assert_eq!(migrate_tag(text), expected);
            assert_eq!(Tag::from_id(expected).unwrap().get_id(), expected);
        }
    }
}
