//! Shrinks a case through its JSON form.

use engine::edit::{Edit, edit, list_removal_ranges};
use serde_json::Value;

use super::{
    TableApiCase,
    tags::{from_json, is_default, list_unusual_names, remove_at, rename_field, to_json},
};

/// The keys that identify a step's subject, and have no simpler value.
const FIXED_KEYS: &[&str] = &["steps", "call", "op", "kind", "name", "column"];
/// Longer lists are shrunk by ranges alone.
const MAX_LENGTH_FOR_SINGLE_REMOVALS: usize = 40;

/// Lists the edits of `case`, whose step with index `failing_step` has failed.
pub fn list_edits(case: &TableApiCase, failing_step: Option<usize>) -> Vec<Edit<TableApiCase>> {
    let step_count = failing_step.map_or(case.steps.len(), |index| index + 1);
    let mut edits = vec![edit(move |case: &mut TableApiCase| case.steps.truncate(step_count))];
    let json = to_json(case);
    // Each pass removes smaller things, since every edit that fails costs a run.
    let mut level = vec![("/steps".to_owned(), &json["steps"])];
    while !level.is_empty() {
        let mut next_level = Vec::new();
        for (pointer, value) in level {
            add_edits(&pointer, value, &mut edits);
            let items = value.as_array().into_iter().flatten().enumerate();
            next_level.extend(items.map(|(index, item)| (format!("{pointer}/{index}"), item)));
            let entries =
                value.as_object().into_iter().flatten().filter(|(key, _)| *key != "column");
            next_level.extend(entries.map(|(key, item)| (format!("{pointer}/{key}"), item)));
        }
        level = next_level;
    }
    for name in list_unusual_names(&json) {
        edits.push(edit_json(move |json| rename_field(json, &name)));
    }
    edits
}

fn add_edits(pointer: &str, value: &Value, edits: &mut Vec<Edit<TableApiCase>>) {
    if let Value::Array(items) = value {
        let singles =
            (0..items.len()).rev().filter(|_| items.len() <= MAX_LENGTH_FOR_SINGLE_REMOVALS);
        for range in list_removal_ranges(items.len()).chain(singles.map(|index| index..index + 1)) {
            let pointer = pointer.to_owned();
            edits.push(edit_json(move |json| {
                range
                    .clone()
                    .rev()
                    .for_each(|index| remove_at(json, &format!("{pointer}/{index}")));
            }));
        }
    }
    for (key, entry) in value.as_object().into_iter().flatten() {
        let is_option = pointer.ends_with("/options");
        if is_option || !is_default(entry) && !FIXED_KEYS.contains(&key.as_str()) {
            let pointer = format!("{pointer}/{key}");
            edits.push(edit_json(move |json| remove_at(json, &pointer)));
        }
    }
    // A filter is replaced by one of its operands, and a field takes the type of one of its children.
    for child in value["children"].as_array().into_iter().flatten() {
        let (pointer, mut child) = (pointer.to_owned(), child.clone());
        if let Some(name) = value.get("name") {
            child["name"] = name.clone();
        }
        edits.push(edit_json(move |json| {
            json.pointer_mut(&pointer).into_iter().for_each(|it| *it = child.clone())
        }));
    }
}

/// An edit whose result is no case changes nothing.
fn edit_json(change: impl Fn(&mut Value) + 'static) -> Edit<TableApiCase> {
    edit(move |case: &mut TableApiCase| {
        let mut json = to_json(case);
        change(&mut json);
        *case = from_json(&json).unwrap_or_else(|| case.clone());
    })
}
