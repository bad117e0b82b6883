//! No record of a known bug suppresses a mutant of pylance.

use std::path::{Path, PathBuf};

use tempfile::tempdir;

use crate::cli::*;

const MUTANT_CASES: &str = "tests/mutants/cases";

/// Creates an environment with the mutant `name` in `directory`, and returns its interpreter.
fn install_mutant(name: &str, directory: &Path) -> PathBuf {
    run_mutant_script(&[Path::new(name), directory]);
    directory.join("bin/python")
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn the_cases_of_the_mutants_pass_on_the_release() {
    run_for_report(&format!("replay {MUTANT_CASES} --lance {LATEST_RELEASE} --no-known"), 0);
}

/// `--known` loads every record, including those that detection would exclude for this build.
#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn every_mutant_is_reported_and_matches_no_record() {
    let names = run_mutant_script(&[]);
    assert_eq!(names.lines().count(), std::fs::read_dir(MUTANT_CASES).unwrap().count());
    for name in names.lines() {
        let directory = tempdir().unwrap();
        let python = install_mutant(name, directory.path());
        let replay = format!("replay {MUTANT_CASES}/{name}.json --lance {python:?}");
        let output = run_with_json(&format!("{replay} --no-known --known {KNOWN_CASES}"));
        assert_eq!(output.status.code(), Some(1), "{name}: {output:?}");
        let report = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(list_known_ids(&report), [""; 0], "{name}");
    }
}

/// The mutant makes the case of K46 fail with K46's symptom, which detection must not accept.
#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn detection_does_not_take_a_mutant_for_a_known_bug() {
    let directory = tempdir().unwrap();
    let python = install_mutant("optimize_skips_vector_indexes", directory.path());
    let cases = format!(
        "{KNOWN_CASES}/K46-optimize-empties-hnsw.json {KNOWN_CASES}/K28-in-lists-and-null.json"
    );
    let report = run_for_report(&format!("replay {cases} --lance {python:?}"), 1);
    assert_eq!(list_known_ids(&report), ["K28"]);
}
