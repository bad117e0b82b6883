//! Tests of the table targets on pylance wheels, through the command line. A released wheel
//! never changes, so the tests may depend on its bugs.

mod catalogue;
mod child_process;
mod cli;
mod custom_build;
mod later_releases;
mod mutants;
mod saved_findings;
mod table_api;

use std::{fs, process::Command};

use cli::*;
use tempfile::tempdir;

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn a_reproducer_is_short_and_fails_until_the_bug_is_fixed() {
    let output = tempdir().unwrap();
    let shrink =
        format!("shrink {FIXED_BUG_CASE} --lance 14.0.2 --no-known --out {:?}", output.path());
    let report = run_for_report(&shrink, 1);
    let [finding] = get_array(&report, "findings") else { panic!("{report:#}") };
    let reproducer = finding["reproducer"].as_str().unwrap();
    assert!(fs::read_to_string(reproducer).unwrap().lines().count() < 25);
    let run_reproducer =
        |release| Command::new(install_python(release)).arg(reproducer).output().unwrap();
    assert!(expect_status(&run_reproducer("14.0.2"), 1).contains("expected [0], got []"));
    expect_status(&run_reproducer("15.0.0"), 0);
    let (_program, replay) = finding["replay"].as_str().unwrap().split_once(' ').unwrap();
    assert!(run_for_text(replay, 1).contains("misses rows"));
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn replay_reports_which_releases_have_a_bug() {
    let replay = format!("replay {FIXED_BUG_CASE} --json --lance");
    let text = build_command(&format!("{replay} 4.0.0,14.0.2..15.0.0")).output().unwrap();
    expect_status(&text, 1);
    let report: serde_json::Value = serde_json::from_slice(&text.stdout).unwrap();
    let releases = get_array(&report["cases"][0], "releases");
    let results: Vec<_> = releases.iter().map(|release| &release["result"]).collect();
    assert_eq!(results, ["cannot_run", "has", "has", "lacks"]);
    assert_eq!(report["cases"][0]["fixed_in"], "15.0.0");
    let text = run_for_text(&format!("replay {FIXED_BUG_CASE} --lance 4.0.0,15.0.0"), 3);
    assert!(text.contains("4.0.0: cannot run the case"), "{text}");
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn shrink_omits_the_findings_that_only_excludes() {
    let output = tempdir().unwrap();
    let shrink =
        format!("shrink {FIXED_BUG_CASE} --lance 14.0.2 --no-known --out {:?}", output.path());
    for (pattern, expected_status, expected_count) in
        [("duplicate rows", 3, 0), ("misses rows", 1, 1)]
    {
        let report = run_for_report(&format!("{shrink} --only '{pattern}'"), expected_status);
        assert_eq!(get_array(&report, "findings").len(), expected_count);
    }
}

/// `scripts/real-faults` selects findings in this way.
#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn only_matches_the_normalized_symptom_of_an_error() {
    let output = tempdir().unwrap();
    let arguments = format!("{KNOWN_CASES}/K5-commit-empty-task.json --lance 15.0.0 --no-known");
    let finding = run_for_report(&format!("replay {arguments}"), 1)["findings"][0].take();
    let [property, symptom] = ["property", "symptom"].map(|key| finding[key].as_str().unwrap());
    let options = format!("--only '{property}: {symptom}' --out {:?}", output.path());
    let report = run_for_report(&format!("shrink {arguments} {options}"), 1);
    assert_eq!(report["findings"][0]["symptom"], symptom);
}

/// In these cases no rerun without the trigger can make the failing commit succeed.
#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn an_allowed_rejection_confirms_a_known_error() {
    let report = run_for_report("replay tests/data/rejected_reruns --lance 15.0.0", 0);
    let mut ids = list_known_ids(&report);
    ids.sort();
    assert_eq!(ids, ["K29", "K5"]);
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn a_skipped_index_is_a_known_bug_without_a_deleted_row() {
    let report =
        run_for_report("replay tests/data/limit-skips-appended-rows.json --lance 15.0.0", 0);
    assert_eq!(list_known_ids(&report), ["K56"]);
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn documented_behavior_gives_no_false_positive() {
    let report = run_for_report("replay tests/data/false_alarms --lance 15.0.0 --no-known", 0);
    assert_eq!(report["targets"][0]["partial_cases"], 0);
}

/// Lance's races have their own records, so no finding is acceptable here, flaky or not.
#[test]
#[cfg_attr(feature = "dataset", ignore = "long, and the same as in the default build")]
fn a_short_run_reaches_every_feature_and_gives_no_false_positive() {
    const CASE_COUNT: u64 = 700;
    let output = tempdir().unwrap();
    let run = format!(
        "run dataset --lance 15.0.0 --cases {CASE_COUNT} --seed 1 --out {:?}",
        output.path()
    );
    let report = run_for_report(&run, 0);
    for key in ["findings", "errors", "incomplete"] {
        assert!(get_array(&report, key).is_empty(), "{report:#}");
    }
    let target = &report["targets"][0];
    // No wheel has the first three, and most cases avoid the last because of known bugs.
    let unreachable =
        ["drain reuse index", "reuse index cleanup", "remap index", "task out of id order"];
    for feature in get_array(target, "unreached") {
        assert!(unreachable.contains(&feature.as_str().unwrap()), "{target:#}");
    }
    assert!(target["partial_cases"].as_u64().unwrap() < CASE_COUNT / 5);
    assert!(!get_array(&report, "untested").is_empty());
}

#[test]
fn errors_name_the_missing_prerequisite() {
    let without_uv = build_command("run --lance 15.0.0").env("PATH", "").output().unwrap();
    assert!(expect_status(&without_uv, 2).contains("scripts/setup uv"));
    for (arguments, expected) in [
        ("run --lance 3.0.0", "the oldest supported release is 4.0.0"),
        ("run --lance fifteen", "not a release such as"),
        ("run --lance /bin/true", "cannot import pylance"),
        ("run table_api", "needs a wheel"),
        ("run chain --lance 15.0.0", "calls Lance's crates"),
        ("run chain --baseline 15.0.0", "needs the target `dataset`"),
    ] {
        let text = run_for_text(arguments, 2);
        assert!(text.contains(expected), "{arguments}: {text}");
    }
    if !cfg!(feature = "dataset") {
        assert!(run_for_text("run --cases 1", 0).contains("tables were not tested"));
        assert!(run_for_text(&format!("replay {FIXED_BUG_CASE}"), 3).contains("--lance"));
    }
}
