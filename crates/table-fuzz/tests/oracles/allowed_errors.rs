//! Only the errors that the model allows pass, and they must leave the table unchanged.

use serde_json::{Value, json};
use table::backend::{FailureKind, Handle};

use crate::mutant::*;

#[test]
fn an_error_without_a_rule_is_detected() {
    let (fixture, case) =
        (Fixture::new(), create_case(false, json!([{ "compact": {} }, { "check": {} }])));
    for method in ["optimize.compact_files", "validate"] {
        for kind in [
            FailureKind::Conflict,
            FailureKind::Rejection,
            FailureKind::Unsupported,
            FailureKind::Error,
        ] {
            fixture.assert_detects(&case, "error", move |intercepted| {
                if intercepted.has_call(method) {
                    create_failure(kind, "no")
                } else {
                    intercepted.forward()
                }
            });
        }
    }
}

#[test]
fn a_rule_allows_neither_an_internal_error_nor_the_message_of_another_release() {
    let (fixture, case) =
        (Fixture::new(), create_case(true, json!([{ "compact": { "deferred": true } }])));
    let current_message = "Cannot compact with defer_index_remap: the dataset uses stable row IDs";
    let earlier_message = "defer_index_remap=true is not supported on datasets with stable row IDs";
    let failures = [
        (FailureKind::Rejection, current_message, vec![]),
        (FailureKind::Internal, current_message, vec!["error"]),
        (FailureKind::Rejection, earlier_message, vec!["error"]),
    ];
    for (kind, message, expected) in failures {
        let symptoms = fixture.list_symptoms(&case, move |intercepted| {
            if intercepted.has_call("optimize.compact_files") {
                create_failure(kind, message)
            } else {
                intercepted.forward()
            }
        });
        assert_eq!(symptoms, expected, "{kind:?}: {message}");
    }
}

#[test]
fn an_allowed_conflict_must_leave_the_table_unchanged() {
    let fixture = Fixture::new();
    let writes = [
        (json!({ "compact": {} }), "rejection_moves_rows"),
        (create_index("n", "btree"), "rejection_changes_index"),
    ];
    for (write, symptom) in writes {
        let case =
            create_case(false, json!([open_second_actor(), append_row(), as_second_actor(write)]));
        let is_stale_write = |intercepted: &InterceptedRequest| {
            intercepted.request.handle == Handle::Actor(1) && !intercepted.has_call("lance.dataset")
        };
        let symptoms = fixture.list_symptoms(&case, move |intercepted| {
            if is_stale_write(&intercepted) {
                create_failure(FailureKind::Conflict, "no")
            } else {
                intercepted.forward()
            }
        });
        assert_eq!(symptoms, [""; 0]);
        fixture.assert_detects(&case, symptom, move |intercepted| {
            let must_fail = is_stale_write(&intercepted);
            let response = intercepted.forward();
            if must_fail { create_failure(FailureKind::Conflict, "no") } else { response }
        });
    }
}

#[test]
fn a_stale_delete_may_miss_a_new_row_but_must_not_remove_a_deselected_one() {
    let fixture = Fixture::new();
    let delete = as_second_actor(
        json!({ "delete": { "condition": { "column": { "name": "n", "op": { "in": [0, 6] } } } } }),
    );
    let case = create_case(false, json!([open_second_actor(), append_row(), delete]));
    assert_eq!(fixture.list_symptoms(&case, |intercepted| intercepted.forward()), [""; 0]);

    let case = create_case(false, json!([open_second_actor(), update_first_row(), delete]));
    fixture.assert_detects(&case, "scan_missing_rows", |intercepted| {
        intercepted.forward_changed(|call| {
            if call.method == "delete" {
                call.positional = vec!["id = 0".into()];
            }
        })
    });
}

/// A rejection that Lance has added after 15.0.0.
struct LaterRejection {
    first_version: u64,
    method: &'static str,
    message: &'static str,
    /// The steps whose last one may be rejected, and similar steps whose last one may not.
    invalid_steps: Value,
    valid_steps: Value,
}

fn list_later_rejections() -> Vec<LaterRejection> {
    let run_task = |task: &[usize]| json!([{ "plan_compaction": { "options": {}, "manual_task": task } }, { "execute_plan": {} }]);
    let stage = json!({ "stage_segments": create_index("n", "btree")["create_index"] });
    let reject_task = |first_version, message, task| LaterRejection {
        first_version,
        method: "execute_tasks",
        message,
        invalid_steps: run_task(task),
        valid_steps: run_task(&[0, 1]),
    };
    vec![
        reject_task(4, "Rewrite groups must contain at least one old fragment", &[]),
        reject_task(16, "the task is invalid", &[]),
        reject_task(16, "the task is invalid", &[1, 0]),
        LaterRejection {
            first_version: 16,
            method: "commit_existing_index_segments",
            message: "the segments are outdated",
            invalid_steps: json!([stage, update_first_row(), { "commit_segments": {} }]),
            valid_steps: json!([stage, { "commit_segments": {} }]),
        },
        LaterRejection {
            first_version: 17,
            method: "create_index",
            message: "Cannot create a vector index: the dataset uses stable row IDs",
            invalid_steps: json!([{ "compact": { "deferred": true } }, create_index("v", "ivf_flat")]),
            valid_steps: json!([{ "compact": {} }, create_index("v", "ivf_flat")]),
        },
    ]
}

#[test]
fn a_later_release_may_reject_only_invalid_input_and_only_cleanly() {
    let fixture = Fixture::new();
    for rejection in list_later_rejections() {
        let LaterRejection { first_version, method, message, .. } = rejection;
        let is_reported = |major_version, steps: &Value, kind| {
            fixture.set_major_version(major_version);
            let symptoms =
                fixture.list_symptoms(&create_case(true, steps.clone()), move |intercepted| {
                    if intercepted.has_call(method) {
                        return create_failure(kind, message);
                    }
                    // 15.0.0 cannot defer the remap of a table with stable row ids.
                    intercepted.forward_changed(|call| {
                        call.keywords.retain(|(name, _)| *name != "defer_index_remap")
                    })
                });
            symptoms.contains(&"error".to_owned())
        };
        let (invalid, valid) = (&rejection.invalid_steps, &rejection.valid_steps);
        assert!(!is_reported(first_version, invalid, FailureKind::Rejection), "{message}");
        assert!(is_reported(first_version, invalid, FailureKind::Internal), "{message}");
        assert!(is_reported(first_version, valid, FailureKind::Rejection), "{message}");
        assert_eq!(
            is_reported(15, invalid, FailureKind::Rejection),
            first_version > 15,
            "{message}"
        );
    }
}
