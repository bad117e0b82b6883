//! An operation that does nothing, or returns a wrong count, is a finding.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};
use strum::VariantNames;
use table::{
    backend::{Call, Statement},
    index::Value,
};
use table_fuzz::operations::Operation;

use crate::mutant::*;

/// The call `method` is skipped in `steps`, which gives the symptom.
struct NoOp {
    operation: &'static str,
    method: &'static str,
    steps: Json,
    symptom: &'static str,
}

fn list_no_ops() -> Vec<NoOp> {
    let no_op = |operation, method, steps, symptom| NoOp { operation, method, steps, symptom };
    let index = || create_index("n", "btree");
    let optimize = |count: usize| json!({ "optimize_indices": { "num_indices_to_merge": count } });
    let alter = |change| json!([{ "alter_column": { "column": "n", "change": change } }]);
    let patch = |method| json!([{ "patch": { "method": method, "ids": { "start": 0, "end": 1 }, "columns": ["n"], "class": 0 } }]);
    let merge = |when_matched| json!([{ "merge_insert": { "ids": { "start": 5, "end": 7 }, "fill": "unique", "when_matched": when_matched, "insert_unmatched": true } }]);
    let stage = json!([{ "stage_segments": index()["create_index"] }, { "commit_segments": {} }]);
    let plan = json!([{ "plan_compaction": { "options": {} } }, { "execute_plan": {} }, { "commit_plan": {} }]);
    let add_column =
        json!([{ "add_column": { "field": { "name": "m", "type": "int64" }, "source": "nulls" } }]);
    let restore = json!([open_second_actor(), index(), as_second_actor(json!({ "restore": {} }))]);
    let retrain =
        json!([create_index("v", "ivf_flat"), { "optimize_indices": { "retrain": true } }]);
    let stale_append = json!([open_second_actor(), as_second_actor(append_row()), { "check": {} }]);
    vec![
        no_op("append", "insert", json!([append_row()]), "scan_missing_rows"),
        no_op("delete", "delete", json!([{ "delete": select_first_row() }]), "scan_wrong_rows"),
        no_op("update", "update", json!([update_first_row()]), "scan_wrong_values"),
        no_op("merge_insert", "execute", merge("update"), "scan_missing_rows"),
        no_op("merge_insert", "execute", merge("fail"), "missing_rejection"),
        no_op("overwrite", "insert", json!([{ "overwrite": create_rows(0, 6) }]), "no_effect"),
        no_op(
            "recreate",
            "LanceDataset.drop",
            json!([{ "recreate": create_rows(6, 9) }]),
            "scan_wrong_rows",
        ),
        no_op("restore", "restore", restore, "no_effect"),
        no_op("add_column", "add_columns", add_column, "error"),
        no_op("drop_column", "drop_columns", json!([{ "drop_column": "n" }]), "wrong_columns"),
        no_op("alter_column", "alter_columns", alter(json!({ "cast": "int32" })), "wrong_field"),
        no_op("alter_column", "alter_columns", alter(json!({ "not_null": true })), "wrong_field"),
        no_op("patch", "update_columns", patch("update_columns"), "no_effect"),
        no_op("patch", "commit_overlay", patch("overlay"), "no_effect"),
        no_op("create_index", "create_scalar_index", json!([index()]), "missing_index"),
        no_op(
            "drop_index",
            "drop_index",
            json!([index(), { "drop_index": "n" }]),
            "unexpected_index",
        ),
        no_op(
            "optimize_indices",
            "optimize.optimize_indices",
            json!([index(), append_row(), optimize(1)]),
            "incomplete_coverage",
        ),
        no_op("optimize_indices", "optimize.optimize_indices", retrain, "no_effect"),
        no_op("commit_segments", "commit_existing_index_segments", stage, "missing_index"),
        no_op(
            "start_tagged_reuse_index",
            "renumber_fragment",
            json!([{ "start_tagged_reuse_index": {} }]),
            "no_effect",
        ),
        no_op("compact", "optimize.compact_files", json!([{ "compact": {} }]), "no_effect"),
        no_op("plan_compaction", "plan_tasks", json!([plan[0]]), "no_effect"),
        no_op("commit_plan", "commit_tasks", plan, "no_effect"),
        no_op("create_branch", "create_branch", json!([{ "create_branch": {} }]), "error"),
        no_op("shallow_clone", "shallow_clone", json!([{ "shallow_clone": {} }]), "error"),
        no_op("create_tag", "tags.create", json!([{ "create_tag": {} }]), "no_effect"),
        no_op(
            "cleanup_versions",
            "cleanup_old_versions",
            json!([append_row(), { "cleanup_versions": {} }]),
            "no_effect",
        ),
        no_op("open", "checkout_latest", stale_append, "handle_not_latest"),
    ]
}

#[test]
fn a_skipped_call_is_detected_for_every_operation() {
    let (fixture, no_ops) = (Fixture::new(), list_no_ops());
    let mut untested: BTreeSet<_> = Operation::VARIANTS.iter().copied().collect();
    for NoOp { operation, method, steps, symptom } in no_ops {
        untested.remove(operation);
        fixture.assert_detects(&create_case(false, steps), symptom, move |intercepted| {
            if intercepted.has_call(method) { intercepted.skip() } else { intercepted.forward() }
        });
    }
    let reads = ["check", "query"];
    let tested_below = [
        "prewarm",
        "stage_segments",
        "execute_plan",
        "drain_reuse_index",
        "cleanup_reuse_index",
        "remap_index",
    ];
    assert_eq!(untested, reads.into_iter().chain(tested_below).collect());
}

#[test]
fn a_skipped_rebuild_merge_or_prewarm_is_detected() {
    let (fixture, index) = (Fixture::new(), create_index("n", "btree"));
    let optimize = |count: usize| json!({ "optimize_indices": { "num_indices_to_merge": count } });
    let cases = [
        ("create_scalar_index", json!([index, index])),
        ("optimize.optimize_indices", json!([index, append_row(), optimize(0), optimize(2)])),
    ];
    for (method, steps) in cases {
        fixture.assert_detects(&create_case(false, steps), "no_effect", move |intercepted| {
            if intercepted.has_call(method) && intercepted.has_earlier_call(method) {
                intercepted.skip()
            } else {
                intercepted.forward()
            }
        });
    }
    fixture.assert_detects(
        &create_case(false, json!([index, { "prewarm": "n" }])),
        "no_effect",
        |intercepted| {
            let _: () = intercepted
                .wheel
                .evaluate("LanceDataset.prewarm_index = lambda *args: None")
                .unwrap();
            intercepted.forward()
        },
    );
}

#[test]
fn an_ignored_file_limit_or_merge_count_is_detected() {
    let fixture = Fixture::new();
    let add_column =
        json!({ "add_column": { "field": { "name": "m", "type": "int64" }, "source": "stream" } });
    // Each fragment has the target size, so none is rewritten.
    let repack = json!({ "target_rows": 3, "max_data_files_per_fragment": 1 });
    let append_segment = json!({ "optimize_indices": { "num_indices_to_merge": 0 } });
    for (steps, symptom) in [
        (json!([add_column, { "compact": repack }]), "no_effect"),
        (json!([create_index("n", "btree"), append_row(), append_segment]), "unrequested_merge"),
    ] {
        fixture.assert_detects(&create_case(false, steps), symptom, |intercepted| {
            let ignored = ["max_data_files_per_fragment", "num_indices_to_merge"];
            intercepted
                .forward_changed(|call| call.keywords.retain(|(name, _)| !ignored.contains(name)))
        });
    }
    let plan = json!([add_column, { "plan_compaction": { "options": repack } }, { "execute_plan": {} }, { "commit_plan": {} }]);
    fixture.assert_detects(&create_case(false, plan), "no_effect", |intercepted| {
        if intercepted.has_call("commit_tasks") {
            intercepted.skip()
        } else {
            intercepted.forward()
        }
    });
}

#[test]
fn prepared_work_that_is_incomplete_is_detected_at_its_commit() {
    let fixture = Fixture::new();
    let stage = json!([{ "stage_segments": create_index("n", "btree")["create_index"] }, { "commit_segments": {} }]);
    fixture.assert_detects(&create_case(false, stage), "incomplete_coverage", |intercepted| {
        let is_staging = intercepted.has_call("stage_segments");
        intercepted.forward_changed(|call| {
            if is_staging {
                call.positional[1] = vec![0_u32].into();
            }
        })
    });
    let plan = json!([{ "plan_compaction": { "options": {} } }, { "execute_plan": {} }, { "commit_plan": {} }]);
    fixture.assert_detects(&create_case(false, plan), "error", |intercepted| {
        let is_executing = intercepted.has_call("execute_tasks");
        intercepted.forward_changed(|call| {
            if is_executing {
                call.positional[1] = Call::global("list").into();
            }
        })
    });
}

/// 15.0.0 can neither remap an index nor clean up the fragment reuse index, so the mutation simulates both.
#[test]
fn a_fragment_reuse_index_that_does_not_drain_is_detected() {
    const INITIAL_VERSION_COUNT: i64 = 2;
    let fixture = Fixture::new();
    let case = create_case(false, json!([create_index("n", "btree"), { "drain_reuse_index": {} }]));
    let expectations = [
        (2, vec![]),
        (1, vec!["reuse_index_needs_second_cleanup"]),
        (0, vec!["reuse_index_not_drained"]),
    ];
    for (removed_per_cleanup, expected) in expectations {
        let symptoms = fixture.list_symptoms(&case, move |intercepted| {
            let cleanup_count = intercepted
                .history
                .iter()
                .filter(|request| has_call(request, "cleanup_frag_reuse_index"))
                .count() as i64;
            match &intercepted.request.statements[0] {
                Statement::Run(call)
                    if ["cleanup_frag_reuse_index", "remap_column_index"]
                        .contains(&call.method) =>
                {
                    intercepted.skip()
                }
                Statement::Return(call, _) if call.method == "count_frag_reuse_versions" => {
                    let count =
                        (INITIAL_VERSION_COUNT - cleanup_count * removed_per_cleanup).max(0);
                    Ok(table::backend::Reply {
                        rows: vec![vec![count.into()]],
                        ..Default::default()
                    })
                }
                _ => intercepted.forward(),
            }
        });
        assert_eq!(symptoms, expected);
    }
}

#[test]
fn every_returned_count_is_checked() {
    let fixture = Fixture::new();
    let merge = json!({ "merge_insert": { "ids": { "start": 5, "end": 7 }, "fill": "unique", "when_matched": "update", "insert_unmatched": true } });
    let cases: [(_, &[&str]); _] = [
        (json!({ "delete": select_first_row() }), &["num_deleted_rows"]),
        (update_first_row(), &["num_rows_updated"]),
        (merge, &["num_inserted_rows", "num_updated_rows", "num_deleted_rows"]),
        (
            json!({ "compact": {} }),
            &["fragments_removed", "fragments_added", "files_removed", "files_added"],
        ),
        (json!({ "cleanup_versions": {} }), &["old_versions"]),
    ];
    for (step, keys) in cases {
        for &key in keys {
            fixture.assert_detects(
                &create_case(false, json!([step])),
                "wrong_count",
                move |intercepted| {
                    intercepted.change_rows(true, |rows| {
                        for row in
                            rows.iter_mut().filter(|row| row.first() == Some(&Value::from(key)))
                        {
                            row[1] = (row[1].as_int().unwrap() + 1).into();
                        }
                    })
                },
            );
        }
    }
}
