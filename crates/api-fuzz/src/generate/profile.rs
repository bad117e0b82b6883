//! The areas of the API on which a case may concentrate.
//!
//! Most bugs need two or three features of one area together, which independent weights rarely give.

/// Each entry lists the operations, types, options and features that such a case favors. A case
/// still draws everything else at its usual weight.
pub const PROFILES: &[&[&str]] = &[
    &[],
    &[],
    // Schema evolution of nested fields.
    &[
        "struct",
        "list",
        "fixed_size_list",
        "add_columns",
        "alter_column",
        "drop_column",
        "required",
    ],
    &["struct", "required", "merge_insert", "append", "update", "add_columns", "partial_sources"],
    &["list", "fixed_size_list", "struct", "alter_column", "add_columns", "delete"],
    &["json", "blob", "legacy_blob", "list", "metadata", "field_metadata", "update", "replace"],
    // Indexes while the rows change.
    &["string", "INVERTED", "first_index", "append", "patch", "maintain_index"],
    &["string", "list", "struct", "INVERTED", "first_index", "append"],
    &["vector", "multivector", "first_index", "append", "maintain_index", "distance_range"],
    &[
        "dictionary",
        "json",
        "list",
        "float32",
        "first_index",
        "append",
        "maintain_index",
        "target_index_type",
    ],
    // Joins on keys of any type.
    &[
        "merge_insert",
        "any_key_type",
        "index_on_key",
        "first_index",
        "repeated_keys",
        "json",
        "float64",
    ],
    &["merge_insert", "any_key_type", "primary_key", "races", "struct"],
    // Concurrent changes of the schema and its metadata.
    &["races", "add_columns", "alter_column", "drop_column", "append", "metadata", "create_index"],
    // Versions and references.
    &[
        "races",
        "branch",
        "tag",
        "cleanup",
        "restore",
        "configure",
        "append",
        "enable_v2_manifest_paths",
    ],
    // Data files outside the table's directory.
    &["target_bases", "target_all_bases", "append", "merge_insert", "compact", "cleanup", "branch"],
    // Files of several versions.
    &[
        "blob",
        "legacy_blob",
        "list",
        "struct",
        "append",
        "compact",
        "patch",
        "data_storage_version",
        "compaction_mode",
    ],
];
