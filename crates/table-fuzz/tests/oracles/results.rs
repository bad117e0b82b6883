//! Wrong rows, system columns, query results, coverage and remaps are findings.

use serde_json::json;
use table::{
    backend::{CREATED_AT, ROW_ADDRESS, ROW_ID, UPDATED_AT},
    index::{Row, Value},
};

use crate::mutant::*;

#[test]
fn wrong_rows_and_a_changed_version_are_detected() {
    let fixture = Fixture::new();
    let steps = json!([open_second_actor(), { "delete": select_first_row() }, as_second_actor(json!({ "check": {} }))]);
    let case = create_case(false, steps);
    for (filter, symptom) in [("id < 0", "scan_wrong_rows"), ("id < 2", "scan_missing_rows")] {
        fixture.assert_detects(&case, symptom, move |intercepted| {
            intercepted.forward_changed(|call| {
                if call.method == "delete" {
                    call.positional = vec![filter.into()];
                }
            })
        });
    }
    fixture.assert_detects(&case, "changed_version", |intercepted| {
        intercepted.forward_changed(|call| call.keywords.retain(|(name, _)| *name != "version"))
    });
}

#[test]
fn wrong_addresses_ids_and_versions_are_detected() {
    let fixture = Fixture::new();
    let (update, reinsert) =
        (json!([update_first_row()]), json!([{ "delete": select_first_row() }, append_row()]));
    // Stable row ids, steps, and the key, column and value that scans return after the last step.
    let mutations = [
        (false, &update, 2, ROW_ADDRESS, 1, "duplicate_address"),
        (false, &update, 2, ROW_ID, 9, "row_id_not_address"),
        (true, &update, 0, ROW_ID, 9, "changed_row_id"),
        (true, &reinsert, 6, ROW_ID, 0, "reused_row_id"),
        (true, &update, 0, CREATED_AT, 2, "wrong_created_version"),
        (true, &update, 0, UPDATED_AT, 1, "stale_updated_version"),
        (true, &update, 1, UPDATED_AT, 2, "changed_updated_version"),
    ];
    for (stable_row_ids, steps, key, column, value, symptom) in mutations {
        fixture.assert_detects(
            &create_case(stable_row_ids, steps.clone()),
            symptom,
            move |intercepted| {
                let position = intercepted
                    .get_scan()
                    .and_then(|scan| scan.columns.iter().position(|name| name == column));
                let is_selected = position.is_some()
                    && (intercepted.has_earlier_call("update")
                        || intercepted.has_earlier_call("insert"));
                intercepted.change_rows(is_selected, |rows| {
                    for row in rows.iter_mut().filter(|row| row[0] == Value::Int(key)) {
                        row[position.unwrap()] = Value::Int(value);
                    }
                })
            },
        );
    }
}

#[test]
fn wrong_query_results_are_detected() {
    type Change = fn(&mut Vec<Row>);
    let fixture = Fixture::new();
    let mutations: [(_, _, Change, _); _] = [
        ("n", "btree", |rows| _ = rows.pop(), "index_missing_rows"),
        ("n", "btree", |rows| rows.extend(rows.last().cloned()), "index_duplicate_rows"),
        ("n", "btree", |rows| rows.push(vec![9.into()]), "index_wrong_rows"),
        ("v", "ivf_flat", |rows| rows[0][1] = 0.5.into(), "index_wrong_rows"),
        ("v", "ivf_pq", |rows| _ = rows.pop(), "index_missing_rows"),
        ("v", "ivf_hnsw_flat", |rows| rows.truncate(2), "index_missing_rows"),
    ];
    for (column, kind, change, symptom) in mutations {
        let case = create_case(false, json!([create_index(column, kind), { "check": {} }]));
        fixture.assert_detects(&case, symptom, move |intercepted| {
            let is_selected = intercepted.may_use_index();
            intercepted.change_rows(is_selected, change)
        });
    }
    let shapes = [
        (json!("count"), "count_rows"),
        (json!({ "pages": 2 }), "read_pages"),
        (json!({ "take_by_position": [4] }), "take"),
        (json!({ "take_by_row_id": [4] }), "_take_rows"),
    ];
    for (shape, method) in shapes {
        let case = create_case(true, json!([{ "query": { "query": { "shape": shape } } }]));
        fixture.assert_detects(&case, "read_wrong_rows", move |intercepted| {
            let is_selected = intercepted.has_call(method);
            intercepted.change_rows(is_selected, |rows| rows[0][0] = 9.into())
        });
    }
}

#[test]
fn a_changed_distance_is_detected() {
    let case = create_case(
        false,
        json!([create_index("v", "ivf_pq"), { "compact": {} }, { "check": {} }]),
    );
    Fixture::new().assert_detects(&case, "changed_distance", |intercepted| {
        let last_open =
            intercepted.history.iter().rfind(|request| has_call(request, "lance.dataset"));
        let reads_latest = last_open.is_some_and(|request| {
            request.statements[0].get_call().get_keyword("version").is_none()
        });
        let is_selected = reads_latest && intercepted.may_use_index();
        intercepted.change_rows(is_selected, |rows| {
            for distance in rows.iter_mut().filter_map(|row| row.get_mut(1)) {
                *distance = 99.0.into();
            }
        })
    });
}

#[test]
fn lost_coverage_and_a_wrong_remap_are_detected() {
    let fixture = Fixture::new();
    let case = create_case(
        false,
        json!([create_index("n", "btree"), { "compact": { "deferred": true } }]),
    );
    for (uncovered_fragment, symptom) in [(1, "incomplete_coverage"), (2, "lost_coverage")] {
        fixture.assert_detects(&case, symptom, move |intercepted| {
            let is_selected = intercepted.has_call("describe_layout");
            intercepted.change_rows(is_selected, |rows| {
                let mut layout = serde_json::to_value(&rows[0][0]).unwrap();
                for segment in layout["segments"].as_array_mut().unwrap() {
                    segment["fragments"]
                        .as_array_mut()
                        .unwrap()
                        .retain(|id| id != uncovered_fragment);
                }
                rows[0][0] = serde_json::from_value(layout).unwrap();
            })
        });
    }
    for (unmoved_count, symptom) in [(6, "missing_remap_entry"), (1, "wrong_remap_entry")] {
        fixture.assert_detects(&case, symptom, move |intercepted| {
            let is_selected = intercepted.has_call("remap_addresses");
            intercepted.change_rows(is_selected, |rows| {
                for row in rows.iter_mut().take(unmoved_count) {
                    row[1] = row[0].clone();
                }
            })
        });
    }
}
