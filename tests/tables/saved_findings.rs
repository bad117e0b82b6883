//! Files that earlier releases of this program saved keep their meaning.

use std::{fs, path::Path};

use tempfile::tempdir;

use crate::cli::*;

const FORMAT_2_FINDINGS: &str = "tests/data/saved_findings";

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn accepted_findings_in_format_2_suppress_only_their_own_bugs() {
    let options = format!("--lance {LATEST_RELEASE} --no-known --known {FORMAT_2_FINDINGS}");
    let report = run_for_report(&format!("replay {FORMAT_2_FINDINGS} {options}"), 0);
    let hits = get_array(&report, "known");
    assert!(hits.len() == 6 && hits.iter().all(|hit| hit["cases"] == 1), "{report:#}");

    let other_bug = format!("{KNOWN_CASES}/K25-json-index-loses-coverage.json");
    let report = run_for_report(&format!("replay {other_bug} {options}"), 1);
    assert_eq!(list_known_ids(&report), [""; 0]);
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn seen_findings_in_format_2_are_repeats() {
    let (seen, output) = (tempdir().unwrap(), tempdir().unwrap());
    let saved_name = "K26-finding.json";
    fs::copy(Path::new(FORMAT_2_FINDINGS).join(saved_name), seen.path().join(saved_name)).unwrap();
    for (case, expected) in
        [("K26-merge-delete-by-json", "repeat"), ("K25-json-index-loses-coverage", "new")]
    {
        let arguments = format!(
            "shrink {KNOWN_CASES}/{case}.json --lance {LATEST_RELEASE} --no-known --seen {:?} --out {:?}",
            seen.path(),
            output.path()
        );
        assert_eq!(run_for_report(&arguments, 1)["findings"][0]["novelty"], expected);
    }
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn accepted_records_in_format_1_suppress_their_bugs() {
    let accepted = tempdir().unwrap();
    fs::copy(FIXED_BUG_CASE, accepted.path().join("accepted.json")).unwrap();
    let options = format!("--lance 14.0.2 --no-known --known {:?}", accepted.path());
    assert_eq!(
        list_known_ids(&run_for_report(&format!("replay {FIXED_BUG_CASE} {options}"), 0)).len(),
        1
    );
}

#[test]
fn cases_in_format_1_still_reproduce_their_bugs() {
    for entry in fs::read_dir("tests/data/format1").unwrap() {
        let path = entry.unwrap().path();
        let stem = path.file_stem().unwrap().to_str().unwrap().to_uppercase();
        let is_bug_id =
            |word: &&str| word.strip_prefix('K').is_some_and(|it| it.parse::<u32>().is_ok());
        let Some(bug_id) = stem.split(['-', '_']).rfind(is_bug_id) else { continue };
        let lance = if bug_id == "K14" { "linked" } else { "14.0.2" };
        if (lance == "linked") != cfg!(feature = "dataset") {
            continue;
        }
        let report = run_for_report(&format!("replay {path:?} --lance {lance}"), 0);
        assert_eq!(list_known_ids(&report), [bug_id], "{stem}");
        assert_eq!(report["targets"][0]["partial_cases"], 0, "{stem}");
    }
}
