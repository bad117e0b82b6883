//! Migrates the JSON of a saved case from formats 1 and 2 to format 3.
//!
//! It does not validate. JSON that it does not recognize passes through, and the parser reports it.

use serde_json::{Map, Value as Json, json};

use super::format1;

/// Pairs of a name in format 2 and in format 3.
type Renames = &'static [(&'static str, &'static str)];

const OPERATION_NAMES: Renames = &[
    ("ask", "query"),
    ("branch", "create_branch"),
    ("clean_history", "cleanup_reuse_index"),
    ("clean_versions", "cleanup_versions"),
    ("clone", "shallow_clone"),
    ("drain_history", "drain_reuse_index"),
    ("plan", "plan_compaction"),
    ("tag", "create_tag"),
    ("tag_history", "start_tagged_reuse_index"),
];

/// These keys have one meaning, wherever in a case they are.
const KEYS: Renames = &[
    ("any_deletion", "materialize_all_deletions"),
    ("beside", "fragment_of_row"),
    ("by_hand", "manual_task"),
    ("delete_others", "delete_unmatched"),
    ("form", "shape"),
    ("in_strip", "in_x_range"),
    ("insert", "insert_unmatched"),
    ("last", "top_keys"),
    ("line", "branch"),
    ("located", "system_column"),
    ("matched", "when_matched"),
    ("merge", "num_indices_to_merge"),
    ("mixed", "hashed"),
    ("more_partitions", "extra_partitions"),
    ("of", "owner"),
    ("per_fragment", "rows_per_fragment"),
    ("question", "query"),
    ("same", "constant"),
    ("shown", "projection"),
    ("test", "op"),
    ("unknown", "is_unknown"),
];

const COMPARISONS: Renames = &[
    ("equal", "eq"),
    ("unequal", "not_eq"),
    ("below", "lt"),
    ("at_most", "lt_eq"),
    ("above", "gt"),
    ("at_least", "gt_eq"),
];
const SYSTEM_COLUMNS: Renames = &[("created", "created_at"), ("updated", "updated_at")];

/// Returns the format 3 form of `case`, which was saved in `format`.
pub fn migrate_case(format: u32, case: Json) -> serde_json::Result<Json> {
    let mut case = if format == 1 { format1::migrate_to_format2(case)? } else { case };
    for step in case.get_mut("steps").and_then(Json::as_array_mut).into_iter().flatten() {
        if let Some(operation) = step.get_mut("do") {
            migrate_operation(operation);
        }
    }
    rename_nested_keys(&mut case);
    Ok(case)
}

/// Returns the format 3 name of an operation.
pub fn migrate_operation_name(name: &str) -> &str {
    OPERATION_NAMES.iter().find(|(old, _)| *old == name).map_or(name, |(_, new)| new)
}

fn migrate_operation(operation: &mut Json) {
    if let Json::String(name) = operation {
        *operation = json!({ &*name: {} });
    }
    let Some(tagged) = operation.as_object_mut() else { return };
    rename_keys(tagged, OPERATION_NAMES);
    for (name, arguments) in tagged {
        let Some(arguments) = arguments.as_object_mut() else { continue };
        match name.as_str() {
            "update" | "patch" => {
                merge_column_lists(arguments, "column");
                rename_keys(arguments, &[("by", "method")]);
            }
            "merge_insert" => {
                merge_column_lists(arguments, "only");
                if let Some(Json::Object(clauses)) = arguments.remove("clauses") {
                    arguments.extend(clauses);
                }
            }
            "optimize_indices" => rename_keys(arguments, &[("only", "index_name")]),
            _ => {}
        }
    }
}

/// Replaces the keys `first_key` and `also` by `columns`.
fn merge_column_lists(arguments: &mut Map<String, Json>, first_key: &str) {
    let mut columns = Vec::from_iter(arguments.remove(first_key).filter(|first| !first.is_null()));
    match arguments.remove("also") {
        Some(Json::Array(others)) => columns.extend(others),
        malformed => arguments.extend(malformed.map(|value| ("also".to_owned(), value))),
    }
    if !columns.is_empty() {
        arguments.insert("columns".to_owned(), columns.into());
    }
}

fn rename_nested_keys(json: &mut Json) {
    match json {
        Json::Array(items) => items.iter_mut().for_each(rename_nested_keys),
        Json::Object(fields) => {
            rename_keys(fields, KEYS);
            // `is` names a filter's leaf, or the expected result of `remainder`.
            let is_remainder = fields.contains_key("divisor");
            rename_keys(
                fields,
                if is_remainder { &[("is", "remainder")] } else { &[("is", "condition")] },
            );
            if let Some(comparison) =
                fields.get_mut("compare").and_then(|operands| operands.get_mut(0))
            {
                rename_value(comparison, COMPARISONS);
            }
            if let Some(mut column) = fields.remove("by") {
                rename_value(&mut column, SYSTEM_COLUMNS);
                fields.insert("column".to_owned(), column);
            }
            fields.values_mut().for_each(rename_nested_keys);
        }
        _ => {}
    }
}

fn rename_keys(fields: &mut Map<String, Json>, renames: Renames) {
    for (old, new) in renames {
        if let Some(value) = fields.remove(*old) {
            fields.insert((*new).to_owned(), value);
        }
    }
}

fn rename_value(value: &mut Json, renames: Renames) {
    if let Some((_, new)) = renames.iter().find(|(old, _)| value == old) {
        *value = (*new).into();
    }
}
