//! Audits tables whose indexes have correct contents, and on which only some query shapes are wrong.

use std::path::Path;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{find_table, list_tables, project_indexes, run_audit_with, write_tables};

const SCRIPT: &str = "tests/audit/layouts.py";

/// Asserts that each of the `table_count` tables is corrupt, and attributed to the bug in its name.
fn assert_all_corrupt(report: &Value, table_count: usize) {
    assert_eq!(list_tables(report).len(), table_count);
    for table in list_tables(report) {
        let name = Path::new(table["table"].as_str().unwrap()).file_stem().unwrap();
        let bug_id = name.to_str().unwrap().split('-').next().unwrap();
        let mut checks = table["indexes"].as_array().unwrap().iter().chain([&table["reads"]]);
        let Some(check) = checks.find(|check| check["status"] == "damaged") else {
            panic!("{name:?} passes: {table:#}");
        };
        // A compaction has removed the overlay from which K71 could be recognized.
        if bug_id != "K71" {
            assert_eq!(check["looks_like"]["id"], bug_id, "{name:?}: {check:#}");
        }
    }
}

fn list_warnings(table: &Value, trigger: &str) -> Vec<String> {
    let warnings = table["warnings"].as_array().unwrap().iter();
    let warnings = warnings.filter(|warning| warning["trigger"] == trigger);
    warnings.map(|warning| warning["id"].as_str().unwrap().to_owned()).collect_vec()
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn wrong_pages_searches_filters_and_blobs_make_a_table_corrupt() {
    let directory = write_tables("15.0.0", SCRIPT, "corrupt");
    assert_all_corrupt(&run_audit_with(&["--lance", "15.0.0"], directory.path(), 1), 17);
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn overlapping_pages_are_reported_only_under_an_affected_reader() {
    let directory = write_tables("14.0.2", SCRIPT, "fixed_in_15");
    assert_all_corrupt(&run_audit_with(&["--lance", "14.0.2"], directory.path(), 1), 3);
    run_audit_with(&["--lance", "15.0.0"], directory.path(), 0);
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn healthy_tables_pass_with_warnings_unless_the_reader_hides_an_index() {
    let directory = write_tables("15.0.0", SCRIPT, "healthy");
    let report = run_audit_with(&["--lance", "15.0.0"], directory.path(), 0);
    assert_eq!(list_warnings(find_table(&report, "nulls"), "query"), ["K28"]);
    assert_eq!(list_warnings(find_table(&report, "nulls"), "maintenance"), [""; 0]);
    assert_eq!(list_warnings(find_table(&report, "team/fm"), "maintenance"), ["K20"]);
    assert_eq!(find_table(&report, "team/reports/empty")["reads"]["status"], "healthy");

    let table = directory.path().join("new_bitmap.lance");
    let report = run_audit_with(&["--lance", "14.0.2"], &table, 3);
    let expected = json!([["id_idx", "healthy"], ["n_idx", "not_checked"]]);
    assert_eq!(project_indexes(&report, &["name", "status"]), expected);
}
