//! Audits tables that pylance wrote, with wheels and, if they are built in, with the linked crates.

use std::{fs, path::Path, thread, time::Duration};

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use super::{
    copy_fixture, create_python_command, find_table, list_tables, project_indexes, read_files,
    run_audit, run_audit_with, run_command, run_successfully, write_tables,
};

/// The release whose bugs corrupt these tables.
const BUGGY_RELEASE: &str = "14.0.2";
const BUGGY_READER: &str = if cfg!(feature = "dataset") { "linked" } else { BUGGY_RELEASE };

/// Writes one of the sets of `tables.py`.
fn write_table_set(set: &str) -> TempDir {
    write_tables(BUGGY_RELEASE, "tests/audit/tables.py", set)
}

/// Returns the name and the row counts of each corrupt index.
fn list_corrupt_indexes(table: &Value) -> Value {
    let all = project_indexes(table, &["name", "lost", "wrong", "doubled"]);
    all.as_array().unwrap().iter().filter(|index| !index[1].is_null()).cloned().collect()
}

#[test]
fn some_corruption_shows_under_only_one_release() {
    let directory = Path::new("tests/data/tables");
    let before = read_files(directory);
    let [old, new] =
        [BUGGY_READER, "15.0.0"].map(|it| run_audit_with(&["--lance", it], directory, 1));
    assert!(read_files(directory) == before);
    assert_eq!(find_table(&new, "lost_rows")["lance"], "15.0.0 (wheel)");
    for (name, under_old, shows_under_new) in [
        ("btree_page_bounds", json!([["id_idx", 104, 0, 0]]), true),
        ("btree_stale_stable_ids", json!([["v_idx", 0, 1, 0]]), false),
        ("dead_btree_segment", json!([]), false),
        ("fm_lost_japanese", json!([["t_idx", 8, 0, 0]]), false),
        ("json_lost", json!([["j_idx", 7, 0, 0]]), true),
        ("labels_stale", json!([["c_idx", 0, 50, 0]]), false),
        ("lost_rows", json!([["id_idx", 8, 0, 0]]), true),
        ("text_lost_then_grown", json!([["t_idx", 10, 0, 0]]), true),
        // K40: an unindexed fragment precedes the indexed one, so pages overlap.
        ("tiny_chain", json!([["k_idx", 4, 0, 4]]), false),
        ("vector_doubled", json!([["v_idx", 0, 0, 1]]), true),
        ("wrong_at_address_0", json!([["y_idx", 1, 1, 0]]), true),
    ] {
        assert_eq!(list_corrupt_indexes(find_table(&old, name)), under_old, "{name}");
        let under_new = if shows_under_new { under_old } else { json!([]) };
        assert_eq!(list_corrupt_indexes(find_table(&new, name)), under_new, "{name}");
    }
    let bug = &find_table(&old, "lost_rows")["indexes"][0]["looks_like"];
    assert_eq!((&bug["id"], &bug["fixed_in"]), (&json!("K1"), &json!("15.0.0")));
}

#[test]
fn healthy_tables_with_each_index_kind_pass() {
    let report = run_audit_with(&["--lance", BUGGY_READER], write_table_set("healthy").path(), 0);
    for name in ["stable", "deferred", "types"] {
        assert_eq!(
            project_indexes(find_table(&report, name), &["status"]),
            json!(vec![["healthy"]; 11]),
            "{name}"
        );
    }
}

#[test]
fn counts_are_totals_and_the_printed_repairs_keep_the_options() {
    let directory = write_table_set("corrupt");
    let report = run_audit_with(&["--lance", BUGGY_READER], directory.path(), 1);
    // A full-text search also returns the rows at the former addresses.
    let corrupt = json!([
        ["btree", 2999, 0, 0],
        ["id", 2999, 0, 0],
        ["ngram", 2999, 0, 0],
        ["text", 2999, 3000, 0]
    ]);
    assert_eq!(list_corrupt_indexes(find_table(&report, "lost")), corrupt);
    let stale = json!([["btree", 0, 500, 0], ["labellist", 0, 500, 0], ["text", 0, 500, 1000]]);
    assert_eq!(list_corrupt_indexes(find_table(&report, "stale")), stale);

    let mut program = "import lance\n".to_owned();
    for table in list_tables(&report) {
        program += &format!("dataset = lance.dataset({})\n", table["table"]);
        let repairs =
            table["indexes"].as_array().unwrap().iter().filter_map(|it| it["repair"].as_str());
        repairs.for_each(|repair| program += &format!("{repair}\n"));
        program += "phrase = lance.query.PhraseQuery('word2000 running', 'text')\n\
                    assert len(dataset.to_table(full_text_query=phrase)) == 1\n\
                    assert len(dataset.to_table(full_text_query='run')) == 0\n\
                    assert dataset.stats.index_stats('btree')['indices'][0]['num_pages'] == 12\n";
    }
    run_successfully(create_python_command(BUGGY_RELEASE).args(["-c", &program]));
    run_audit_with(&["--lance", BUGGY_READER], directory.path(), 0);
}

#[test]
fn every_branch_is_audited_unless_one_is_chosen() {
    let directory = write_table_set("branched");
    let path = directory.path().join("table.lance");
    let report = run_audit(format!("file://{}", path.display()).as_ref(), 1);
    assert!(report["lance"].as_str().unwrap().starts_with(BUGGY_RELEASE), "the writer reads it");
    assert_eq!(list_corrupt_indexes(&report), json!([]));
    assert_eq!(list_corrupt_indexes(&report["branches"][0]), json!([["id_idx", 8, 0, 0]]));
    assert!(report["warnings"].as_array().unwrap().iter().any(|warning| warning["id"] == "K1"));

    assert_eq!(run_audit_with(&["--tag", "early"], &path, 0)["branch"], "work");
    assert_eq!(run_audit_with(&["--branch", "work"], &path, 1)["branches"], json!([]));
    assert_eq!(run_audit_with(&["--branch", "main", "--version", "1"], &path, 0)["version"], 1);
    assert_eq!(run_command(&["audit", "--branch", "none"], &path, b"").0, 2);
}

#[test]
fn a_missing_or_zeroed_file_makes_a_table_unreadable() {
    let (directory, source) = (tempdir().unwrap(), copy_fixture("tiny_chain.lance"));
    let source = read_files(source.path());
    // Each table's name, which is the directory whose files are missing or zeroed.
    for (name, is_zeroed) in
        [("_versions", true), ("data", false), ("_deletions", false), ("_indices", false)]
    {
        for (path, bytes) in source.iter().filter(|(path, _)| is_zeroed || !path.starts_with(name))
        {
            let copy = directory.path().join(format!("{name}.lance")).join(path);
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::write(
                copy,
                if path.starts_with(name) { vec![0; bytes.len()] } else { bytes.clone() },
            )
            .unwrap();
        }
    }
    let (status, stdout, _) =
        run_command(&["audit", "--lance", BUGGY_READER], directory.path(), b"");
    assert!(status == 2 && stdout.ends_with("4 tables: 4 unreadable.\n"), "{stdout}");
}

#[test]
fn an_unchecked_index_is_reported_by_name() {
    let (status, stdout, _) =
        run_command(&["audit"], &write_table_set("unchecked").path().join("table.lance"), b"");
    assert!(status == 3 && stdout.contains("on JSON cannot be checked"), "{stdout}");
    assert!(stdout.ends_with("incomplete. Not checked: index \"json_idx\".\n"), "{stdout}");
}

#[test]
fn concurrent_compaction_and_cleanup_cause_no_false_positive() {
    let directory = tempdir().unwrap();
    let mut writer = create_python_command(BUGGY_RELEASE)
        .args(["tests/audit/tables.py", "concurrently"])
        .arg(directory.path())
        .spawn()
        .unwrap();
    while !directory.path().join("ready").exists() {
        assert!(writer.try_wait().unwrap().is_none());
        thread::sleep(Duration::from_millis(50));
    }
    let (status, stdout, error) =
        run_command(&["audit"], &directory.path().join("table.lance"), b"");
    fs::write(directory.path().join("stop"), "").unwrap();
    assert!(writer.wait().unwrap().success());
    assert!(status == 0 || status == 3 && stdout.contains("a cleanup removed"), "{stdout}{error}");
}
