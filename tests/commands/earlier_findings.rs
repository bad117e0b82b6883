//! `--known` and `--seen`: findings that the user has accepted, and those of earlier runs.

use std::fs;

use serde_json::{Value, json};

use crate::{
    CASE,
    fixture::{CliFixture, list_finding_values},
    support::mutant_subject::*,
};

/// Copies the saved case of each finding in `report` to the directory `accepted`.
fn accept_findings(fixture: &CliFixture, report: &Value) {
    fs::create_dir(fixture.path("accepted")).unwrap();
    for (number, case) in list_finding_values(report, "case").into_iter().enumerate() {
        fs::copy(fixture.path(case), fixture.path(&format!("accepted/{number}.json"))).unwrap();
    }
}

pub fn accepted_finding_is_suppressed_and_masks_no_other() {
    let fixture = CliFixture::new(SPLIT_OFF_BY_ONE | OMITS_AFFECTED);
    accept_findings(&fixture, &fixture.run_json("run step chain --cases 200 --seed 1", 1));
    // Another seed of `chain` may show a mutant in a form with other tags, which is a new finding.
    fixture.run_json("run chain --cases 200 --seed 1 --known accepted", 0);
    let report = fixture.run_json("run step --cases 200 --seed 2 --known accepted", 0);
    assert_eq!(report["known"][0]["id"], "accepted/0.json");
    fixture.run_json("replay accepted --known accepted", 0);
    fixture.run_json("replay accepted", 1);

    // The added mutant has the same cause as an accepted finding.
    let extended_fixture = CliFixture::new(SPLIT_OFF_BY_ONE | OMITS_AFFECTED | TRUNCATES_OFFSET);
    let known = fixture.path("accepted");
    let report =
        extended_fixture.run_json(&format!("run step --cases 400 --seed 3 --known {known:?}"), 1);
    assert_eq!(list_finding_values(&report, "property"), ["get"], "{report:#}");
}

pub fn accepted_crash_makes_the_run_incomplete() {
    let fixture = CliFixture::new(ABORTS);
    accept_findings(&fixture, &fixture.run_json("run step --cases 60 --seed 1 --jobs 1", 1));
    fixture.run_json("replay accepted --known accepted", 0);
    let report = fixture.run_json("run step --cases 60 --seed 1 --jobs 1 --known accepted", 3);
    assert_eq!(report["incomplete"][0]["reason"], "set_aside");
}

pub fn case_without_a_finding_cannot_be_accepted() {
    let fixture = CliFixture::new(0);
    assert_eq!(fixture.run("run step --cases 1 --known missing").status, 2);
    fs::write(fixture.path("plain.json"), CASE).unwrap();
    let output = fixture.run("run step --cases 1 --known .");
    assert!(
        output.status == 2 && output.stderr.contains("plain.json: this case records no finding")
    );
}

pub fn new_findings_come_first_and_repeats_are_labelled() {
    let first_fixture = CliFixture::new(SPLIT_OFF_BY_ONE);
    let run =
        |seed| format!("run step --cases 200 --seed {seed} --seen {:?}", first_fixture.path("s"));
    assert_eq!(list_finding_values(&first_fixture.run_json(&run(1), 1), "novelty"), ["new"]);

    let second_fixture = CliFixture::new(SPLIT_OFF_BY_ONE | OMITS_AFFECTED);
    let report = second_fixture.run_json(&run(2), 1);
    assert_eq!(
        json!([list_finding_values(&report, "novelty"), list_finding_values(&report, "property")]),
        json!([["new", "repeat"], ["affected_fragments", "get"]])
    );
    let markdown = fs::read_to_string(second_fixture.path("findings/report.md")).unwrap();
    for part in ["2 findings (1 new).", "## Finding 1 (new): ", "## Finding 2 (repeat): "] {
        assert!(markdown.contains(part), "{markdown}");
    }
    assert_eq!(
        list_finding_values(&second_fixture.run_json(&run(3), 1), "novelty"),
        ["repeat", "repeat"]
    );
}
