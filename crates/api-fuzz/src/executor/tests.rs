//! Each oracle, and its reproducer, passes on the surveyed wheel and fails on a mutant of it.

use itertools::Itertools;
use pylance::Wheel;
use serde_json::{Value, json};
use table::python::render_string;

use super::{execute_case, render_reproducer, symptom::ApiSymptom};
use crate::{TableApiCase, case::tags::from_json, test_wheel::start_wheel};

/// `mutate` replaces a method on every table but the reference, or with `is_reference` only there.
/// The mutant receives the original call and the table's handle.
const HELPERS: &str = r#"import lance, sys
from unittest import mock

def mutate(path, mutant, is_reference=False):
    class_name, name = path.split(".")
    owner = getattr(sys.modules["lance.dataset"], class_name)
    original = getattr(owner, name)
    def call(self, *arguments, **keywords):
        table = getattr(self, "_dataset", self)
        run = lambda: original(self, *arguments, **keywords)
        return mutant(run, table) if ("-reference" in getattr(table, "uri", "")) == is_reference else run()
    mock.patch.object(owner, name, call).start()

def fail(message):
    raise OSError(message)

def is_failing(program):
    try:
        exec(program, {})
    except SystemExit as status:
        return bool(status.code)
    except Exception:
        return True
    return False
"#;

struct OracleMutant {
    symptom: ApiSymptom,
    /// The steps after the creation of a table with eight rows.
    steps: Value,
    /// The arguments of `mutate`.
    mutation: &'static str,
}

fn list_mutants() -> Vec<OracleMutant> {
    use ApiSymptom::*;
    let below = |class: u16| json!({"test": "lt", "column": ["id"], "classes": [class]});
    let delete = json!({"call": {"op": "delete", "filter": below(2)}});
    let update = json!({"call": {"op": "update", "assignments": [{"column": ["c1"], "class": 7}], "filter": below(4)}});
    let append = json!({"call": {"op": "append", "rows": {"seeds": [20, 21]}}});
    let scan = json!({"call": {"op": "scan", "filter": below(5)}});
    let search = json!({"call": {"op": "vector_search", "column": ["c2"], "class": 3, "limit": 3}});
    let (compact, cleanup) =
        (json!({"call": {"op": "compact"}}), json!({"call": {"op": "cleanup"}}));
    let open = json!({"handle": 1, "call": {"op": "open"}});
    let create = |symptom, steps, mutation| OracleMutant { symptom, steps, mutation };
    vec![
        create(
            Error,
            json!([compact]),
            r#""DatasetOptimizer.compact_files", lambda run, ds: fail("no")"#,
        ),
        create(
            InternalError,
            json!([{"call": {"op": "tag"}}]),
            r#""Tags.create", lambda run, ds: fail("Internal error")"#,
        ),
        create(
            Unreadable,
            json!([append]),
            r#""LanceDataset.insert", lambda run, ds: (run(), shutil.rmtree(ds.uri + "/data"))"#,
        ),
        create(
            WriteResult,
            json!([delete]),
            r#""LanceDataset.delete", lambda run, ds: {"num_deleted_rows": 2}"#,
        ),
        create(
            WriteCounts,
            json!([delete]),
            r#""LanceDataset.delete", lambda run, ds: run() | {"num_deleted_rows": 3}"#,
        ),
        create(
            OutsideFrame,
            json!([update]),
            r#""LanceDataset.update", lambda run, ds: (run(), ds.delete("id = 7"))[0]"#,
        ),
        create(
            WrittenRows,
            json!([append]),
            r#""LanceDataset.insert", lambda run, ds: (run(), ds.delete("id = 21"))"#,
        ),
        create(
            ChangedByMaintenance,
            json!([compact]),
            r#""DatasetOptimizer.compact_files", lambda run, ds: ds.delete("id = 7")"#,
        ),
        create(
            ChangedByFailure,
            json!([{"call": {"op": "configure", "method": "migrate_manifest_paths"}}]),
            r#""LanceDataset.migrate_manifest_paths_v2", lambda run, ds: (ds.delete("id = 7"), fail("no"))"#,
        ),
        create(
            CopiedVersion,
            json!([delete, {"call": {"op": "restore", "age": 1}}]),
            r#""LanceDataset.restore", lambda run, ds: (run(), ds.delete("id = 7"))"#,
        ),
        create(
            OtherVersion,
            json!([{"call": {"op": "branch"}}, {"handle": 2, "call": {"op": "compact"}}]),
            r#""DatasetOptimizer.compact_files", lambda run, ds: lance.dataset(ds.uri.split("/tree/")[0]).delete("id = 7")"#,
        ),
        // The stale update undoes the delete before it.
        create(
            NotSerializable,
            json!([open, delete, {"handle": 1, "call": update["call"]}]),
            r#""LanceDataset.update", lambda run, ds: (ds.restore(), run())[1]"#,
        ),
        create(
            Postcondition,
            json!([delete, compact, cleanup]),
            r#""LanceDataset.cleanup_old_versions", lambda run, ds: ds.expire_versions(before_version=ds.version)"#,
        ),
        create(
            QueryRows,
            json!([scan]),
            r#""LanceDataset.to_table", lambda run, ds: run() if run().num_rows != 5 else run().slice(1)"#,
        ),
        create(
            QuerySchema,
            json!([{"call": {"op": "take", "columns": [["id"]], "seeds": [1]}}]),
            r#""LanceDataset.take", lambda run, ds: pa.table({"id": run()["id"].cast(pa.int64())})"#,
        ),
        create(
            QueryRowCount,
            json!([search]),
            r#""LanceDataset.to_table", lambda run, ds: run().slice(1) if "_distance" in run().column_names else run()"#,
        ),
        create(
            QueryDistances,
            json!([search]),
            r#""LanceDataset.to_table", lambda run, ds: run().take([2, 1, 0]) if "_distance" in run().column_names else run()"#,
        ),
    ]
}

fn create_case(steps: &Value) -> TableApiCase {
    let fields =
        json!([{"name": "id"}, {"name": "c1"}, {"name": "c2", "type": "vector", "required": true}]);
    let call =
        json!({"op": "create", "fields": fields, "rows": {"seeds": [0, 1, 2, 3, 4, 5, 6, 7]}});
    let mut all_steps = vec![json!({"call": call, "options": {"max_rows_per_file": 3}})];
    all_steps.extend_from_slice(steps.as_array().unwrap());
    from_json(&json!({"steps": all_steps})).unwrap()
}

fn is_failing(wheel: &mut Wheel, program: &str) -> bool {
    wheel.evaluate(&format!("reply = is_failing({})", render_string(program))).unwrap()
}

#[test]
fn each_oracle_and_its_reproducer_fail_on_a_mutant() {
    let (mut wheel, _directory) = start_wheel();
    wheel.define(HELPERS).unwrap();
    for OracleMutant { symptom, steps, mutation } in list_mutants() {
        let case = create_case(&steps);
        let execution = execute_case(&case, &mut wheel);
        assert!(execution.failures.is_empty() && execution.skipped_steps.is_empty(), "{symptom}");

        wheel.evaluate::<()>(&format!("mutate({mutation})")).unwrap();
        let failures = execute_case(&case, &mut wheel).failures;
        assert_eq!(failures.iter().map(|failure| failure.symptom).collect_vec(), [symptom]);
        let program = render_reproducer(&failures[0]);
        assert!(is_failing(&mut wheel, &program), "{program}");
        wheel.evaluate::<()>("mock.patch.stopall()").unwrap();
        assert!(!is_failing(&mut wheel, &program), "{program}");
    }
}

#[test]
fn a_write_that_only_the_reference_table_rejects_is_a_failure() {
    let (mut wheel, _directory) = start_wheel();
    wheel.define(HELPERS).unwrap();
    wheel
        .evaluate::<()>(r#"mutate("LanceDataset.drop_columns", lambda run, ds: fail("no"), True)"#)
        .unwrap();
    let case = create_case(&json!([{"call": {"op": "drop_column", "column": ["c1"]}}]));
    let failures = execute_case(&case, &mut wheel).failures;
    assert_eq!(
        failures.iter().map(|failure| failure.symptom).collect_vec(),
        [ApiSymptom::MissingRejection]
    );
    assert!(is_failing(&mut wheel, &render_reproducer(&failures[0])));
}

#[test]
fn a_name_that_looks_like_code_stays_a_name() {
    let (mut wheel, _directory) = start_wheel();
    let name = "x\"), fail('a\\'\n";
    let rename = json!({"call": {"op": "alter_column", "column": ["c1"], "new_name": name}});
    let scan = json!({"call": {"op": "scan", "columns": [[name]], "filter": {"column": [name]}}});
    let execution = execute_case(&create_case(&json!([rename, scan])), &mut wheel);
    assert_eq!(execution.features, ["create", "alter_column", "scan"]);
    assert!(execution.failures.is_empty());
}
