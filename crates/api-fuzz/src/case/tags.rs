//! Derives tags from the JSON form of a case, and removes what a tag stands for.
//!
//! A key that is absent has its default, which is the plainest choice. So every operation gets its
//! tags and its shrinking edits without code of its own.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::TableApiCase;

/// The keys whose values identify a column or a row, and say nothing about the bug.
const UNTAGGED_KEYS: &[&str] = &[
    "steps", "call", "fields", "field", "rows", "children", "column", "seeds", "class", "classes",
    "revision", "age",
];
/// The keys whose entries are tagged with this prefix.
const MAP_PREFIXES: &[(&str, &str)] = &[("options", "option"), ("metadata", "metadata")];
/// A type that a trigger removes becomes one that the same calls accept.
const PLAIN_TYPES: &[(&str, &str)] = &[
    ("json", "string"),
    ("dictionary", "string"),
    ("large_string", "string"),
    ("blob", "large_binary"),
    ("legacy_blob", "large_binary"),
    ("fixed_size_binary", "binary"),
    ("large_list", "list"),
    ("multivector", "vector"),
    ("multivector_float16", "vector"),
    ("vector_float16", "vector"),
    ("vector_float64", "vector"),
    ("vector_int8", "vector"),
    ("vector_uint8", "vector"),
];
pub const UNUSUAL_NAME: &str = "unusual_name";

/// A tag, and the JSON pointer of the value that gives it.
struct TagSite {
    tag: String,
    pointer: String,
}

pub fn to_json(case: &TableApiCase) -> Value {
    serde_json::to_value(case).expect("a case is JSON")
}

pub fn from_json(json: &Value) -> Option<TableApiCase> {
    TableApiCase::deserialize(json).ok()
}

pub fn list_tags(case: &TableApiCase) -> BTreeSet<String> {
    list_sites(&to_json(case)).into_iter().map(|site| site.tag).collect()
}

/// Returns `case` without whatever gives `tag`. The first and the last step stay.
pub fn remove_tag(case: &TableApiCase, tag: &str) -> Option<TableApiCase> {
    let mut json = to_json(case);
    if tag == UNUSUAL_NAME {
        list_unusual_names(&json).iter().for_each(|name| rename_field(&mut json, name));
        return from_json(&json);
    }
    let kept_steps = [0, case.steps.len() - 1].map(|index| format!("/steps/{index}"));
    let plain_type = PLAIN_TYPES.iter().find(|(name, _)| tag.strip_prefix("type:") == Some(name));
    for site in list_sites(&json).iter().rev().filter(|site| site.tag == tag) {
        match plain_type {
            Some((_, plain_type)) => *json.pointer_mut(&site.pointer)? = (*plain_type).into(),
            None if kept_steps.contains(&site.pointer) => {}
            None => remove_at(&mut json, &site.pointer),
        }
    }
    from_json(&json)
}

/// Removes the element or the entry at `pointer`.
pub fn remove_at(json: &mut Value, pointer: &str) {
    let Some((parent, key)) = pointer.rsplit_once('/') else { return };
    match (json.pointer_mut(parent), key.parse::<usize>()) {
        (Some(Value::Array(items)), Ok(index)) if index < items.len() => drop(items.remove(index)),
        (Some(Value::Object(entries)), _) => drop(entries.remove(key)),
        _ => {}
    }
}

pub fn is_default(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
        _ => false,
    }
}

pub fn list_unusual_names(json: &Value) -> BTreeSet<String> {
    let sites = list_sites(json).into_iter().filter(|site| site.tag == UNUSUAL_NAME);
    sites.filter_map(|site| Some(json.pointer(&site.pointer)?.as_str()?.to_owned())).collect()
}

/// Gives the field `name` a plain name that `json` does not have.
pub fn rename_field(json: &mut Value, name: &str) {
    let text = json.to_string();
    let mut candidates = (1..).map(|number| format!("c{number}"));
    let new_name = candidates
        .find(|it| !text.contains(&format!("\"{it}\"")))
        .expect("there is no last number");
    replace_string(json, name, &new_name);
}

fn replace_string(json: &mut Value, old: &str, new: &str) {
    match json {
        Value::String(text) if text == old => new.clone_into(text),
        Value::Array(items) => items.iter_mut().for_each(|item| replace_string(item, old, new)),
        Value::Object(entries) => {
            entries.values_mut().for_each(|item| replace_string(item, old, new))
        }
        _ => {}
    }
}

fn list_sites(json: &Value) -> Vec<TagSite> {
    let mut sites = Vec::new();
    collect_sites(json, "", &mut sites);
    sites
}

fn collect_sites(json: &Value, pointer: &str, sites: &mut Vec<TagSite>) {
    for (index, item) in json.as_array().into_iter().flatten().enumerate() {
        collect_sites(item, &format!("{pointer}/{index}"), sites);
    }
    for (key, value) in json.as_object().into_iter().flatten() {
        let child_pointer = format!("{pointer}/{key}");
        let mut add_site =
            |tag, pointer: &str| sites.push(TagSite { tag, pointer: pointer.to_owned() });
        if let Some((_, prefix)) = MAP_PREFIXES.iter().find(|(name, _)| name == key) {
            for (name, value) in value.as_object().into_iter().flatten() {
                let entry_pointer = format!("{child_pointer}/{name}");
                add_site(format!("{prefix}:{name}"), &entry_pointer);
                value
                    .as_str()
                    .inspect(|value| add_site(format!("{prefix}:{name}={value}"), &entry_pointer));
            }
            if key == "metadata" && !is_default(value) {
                add_site(key.clone(), &child_pointer);
            }
            continue;
        }
        match (key.as_str(), value) {
            ("op", Value::String(name)) => {
                add_site(format!("op:{name}"), pointer.trim_end_matches("/call"))
            }
            ("name" | "new_name", Value::String(name)) => {
                if key == "new_name" {
                    add_site(key.clone(), &child_pointer);
                }
                if name != "id"
                    && name.strip_prefix('c').is_none_or(|it| it.parse::<u32>().is_err())
                {
                    add_site(UNUSUAL_NAME.to_owned(), &child_pointer);
                }
            }
            // An index without a kind is no step.
            ("kind", Value::String(name)) => {
                add_site(format!("kind:{name}"), pointer.trim_end_matches("/call"))
            }
            ("handle", number) if *number == 0 => {}
            _ if is_default(value) && key != "nullable"
                || value.is_null()
                || UNTAGGED_KEYS.contains(&key.as_str()) => {}
            (_, Value::String(name)) => add_site(format!("{key}:{name}"), &child_pointer),
            _ => add_site(key.clone(), &child_pointer),
        }
        collect_sites(value, &child_pointer, sites);
    }
}

/// Removes the entries that are empty or false, except among options.
pub fn remove_defaults(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(remove_defaults),
        Value::Object(entries) => entries.retain(|key, value| {
            if key != "options" {
                remove_defaults(value);
            }
            !is_default(value) || key == "nullable" && !value.is_null()
        }),
        _ => {}
    }
}
