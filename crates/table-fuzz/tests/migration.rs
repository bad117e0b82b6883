//! Every case that a released format has saved still opens, whole.

use engine::case::Case;
use serde_json::{Value as Json, json};
use table_fuzz::Dataset;

/// The cases in the repository at the commits that released formats 1 and 2, one document per line.
const RELEASED_CASES: [&str; 2] =
    [include_str!("data/cases-49805c6.jsonl"), include_str!("data/cases-999c130.jsonl")];

fn migrate(document: &Json) -> serde_json::Result<Dataset> {
    Dataset::migrate(&document.to_string())
}

/// Lists the numbers and the `true` flags in `json`, which a migration only moves.
fn collect_scalars(json: &Json, scalars: &mut Vec<String>) {
    match json {
        Json::Array(items) => items.iter().for_each(|item| collect_scalars(item, scalars)),
        Json::Object(fields) => fields.values().for_each(|value| collect_scalars(value, scalars)),
        Json::Number(number) if number.as_i64() != Some(0) => scalars.push(number.to_string()),
        Json::Bool(true) => scalars.push("true".to_owned()),
        _ => {}
    }
}

fn list_scalars(json: &Json) -> Vec<String> {
    let mut scalars = Vec::new();
    collect_scalars(json, &mut scalars);
    scalars.sort();
    scalars
}

#[test]
fn every_released_case_migrates_to_a_valid_case_with_all_its_steps() {
    let mut case_count = 0;
    for line in RELEASED_CASES.iter().flat_map(|text| text.lines()) {
        let document: Json = serde_json::from_str(line).unwrap();
        let (name, old) = (&document["name"], &document["case"]);
        let case = migrate(&document).unwrap_or_else(|error| panic!("{name}: {error}"));
        case.validate().unwrap_or_else(|error| panic!("{name}: {error}"));
        let new = serde_json::to_value(&case).unwrap();
        assert_eq!(serde_json::from_value::<Dataset>(new.clone()).unwrap(), case, "{name}");
        if document["format"] == 1 {
            // Each operation but `hold` becomes a step and a check.
            let operation_count = old["operations"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|operation| *operation != "hold")
                .count();
            let steps = case
                .steps
                .iter()
                .filter(|step| step.actor == 0 || step.operation.get_name() != "open");
            assert_eq!(steps.count(), 2 * operation_count, "{name}");
        } else {
            assert_eq!(case.steps.len(), old["steps"].as_array().unwrap().len(), "{name}");
            assert_eq!(list_scalars(&new), list_scalars(old), "{name}");
        }
        case_count += 1;
    }
    assert_eq!(case_count, 150);
}

#[test]
fn each_format2_name_keeps_its_meaning() {
    let ids = json!({ "start": 0, "end": 2 });
    let compare = |leaf: &str, op: &str, comparison: &str| json!({ leaf: { "column": { "name": "n", op: { "compare": [comparison, 1] } } } });
    let mut pairs = vec![
        (json!("clone"), json!({ "shallow_clone": {} })),
        (json!({ "open": { "line": 1 } }), json!({ "open": { "branch": 1 } })),
        (
            json!({ "optimize_indices": { "merge": 2, "only": "i" } }),
            json!({ "optimize_indices": { "num_indices_to_merge": 2, "index_name": "i" } }),
        ),
        (
            json!({ "merge_insert": { "ids": ids, "fill": { "mixed": 3 }, "only": "n", "also": ["m"], "clauses": { "matched": "keep", "insert": true } } }),
            json!({ "merge_insert": { "ids": ids, "fill": { "hashed": 3 }, "columns": ["n", "m"], "when_matched": "keep", "insert_unmatched": true } }),
        ),
        (
            json!({ "ask": { "question": { "form": { "last": 2 }, "beside": 1, "filter": { "unknown": { "is": { "located": { "by": "updated", "ids": ids } } } } } } }),
            json!({ "query": { "query": { "shape": { "top_keys": 2 }, "fragment_of_row": 1,
                "filter": { "is_unknown": { "condition": { "system_column": { "column": "updated_at", "ids": ids } } } } } } }),
        ),
    ];
    let comparisons = [
        ("equal", "eq"),
        ("unequal", "not_eq"),
        ("below", "lt"),
        ("at_most", "lt_eq"),
        ("above", "gt"),
        ("at_least", "gt_eq"),
    ];
    for (old, new) in comparisons {
        pairs.push((
            json!({ "delete": compare("is", "test", old) }),
            json!({ "delete": compare("condition", "op", new) }),
        ));
    }
    for (old, expected) in pairs {
        let case = json!({ "columns": [], "rows": { "ids": ids, "per_fragment": 1, "fill": "unique" }, "steps": [{ "do": old }] });
        let migrated = migrate(&json!({ "format": 2, "case": case })).unwrap();
        assert_eq!(serde_json::to_value(&migrated.steps[0].operation).unwrap(), expected);
    }
}

#[test]
fn an_unknown_key_in_an_old_case_is_reported() {
    let rows = json!({ "ids": { "start": 0, "end": 2 }, "per_fragment": 1, "fill": "unique" });
    let case = json!({ "columns": [], "rows": rows, "steps": [{ "do": { "compact": { "defered": true } } }] });
    let error = migrate(&json!({ "format": 2, "case": case })).unwrap_err();
    assert!(error.to_string().contains("unknown field `defered`"), "{error}");
}
