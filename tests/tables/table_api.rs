//! The known bugs of the `table_api` target, and its runs.

use std::{any::Any, cell::RefCell, fs, path::Path, rc::Rc};

use api_fuzz::SharedWheel;
use engine::{case::AnyCase, check::CheckContext, known_bug::KnownBug, triage::SavedCase};
use itertools::Itertools;
use pylance::Wheel;
use remap_fuzz::{
    known_bugs::{get_known_bugs, get_known_cases},
    lance::LanceBuild,
    targets::{Case, REGISTRY, TableApiCase, Verdict},
};
use tempfile::tempdir;

use crate::cli::*;

/// How often the case of a race is run.
const RACE_RUN_COUNT: usize = 20;

fn start_wheel(directory: &Path) -> SharedWheel {
    let lance = LanceBuild::find(LATEST_RELEASE).unwrap();
    let wheel = Wheel::new(&lance.python.unwrap(), lance.capabilities, directory, 0).unwrap();
    Rc::new(RefCell::new(wheel))
}

fn run_case(case: &dyn AnyCase, wheel: &SharedWheel, known: &[KnownBug]) -> Verdict {
    case.run(CheckContext::new(&[wheel as &dyn Any], known))
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn every_variant_reproduces_and_matches_only_its_own_record() {
    let directory = tempdir().unwrap();
    let (wheel, mut variant_count) = (start_wheel(directory.path()), 0);
    for known in get_known_cases() {
        let variant = &known.bug.variants[0];
        if variant.target != TableApiCase::TARGET
            || variant.is_present_in(LATEST_RELEASE) != Some(true)
        {
            continue;
        }
        assert_eq!(api_fuzz::validate_variant(variant), Ok(()), "{}", variant.case);
        let case = SavedCase::parse(&REGISTRY, known.json).unwrap().case;
        let (own, other): (Vec<_>, Vec<_>) =
            get_known_bugs().iter().cloned().partition(|bug| bug.id == known.bug.id);
        // The other records come first, so that any of them that matches is the one counted.
        let records = [other, own].concat();
        let run_count = if variant.is_race { RACE_RUN_COUNT } else { 1 };
        let mut verdicts = (0..run_count).map(|_| run_case(&*case, &wheel, &records));
        let verdict =
            verdicts.find(|verdict| !verdict.known.is_empty() || !verdict.findings.is_empty());
        let verdict = verdict.unwrap_or_else(|| panic!("{} passes", variant.case));
        let titles = verdict.findings.iter().map(|finding| finding.format_title()).collect_vec();
        assert_eq!(
            (verdict.known, titles),
            (vec![known.bug.id.clone()], Vec::new()),
            "{}",
            variant.case
        );
        variant_count += 1;
    }
    assert!(variant_count > 0);
}

/// The mutant has the symptom and the tags of K20, and does not need its FM index.
#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn a_rerun_refutes_a_mutant_that_resembles_a_known_bug() {
    const MUTANT: &str = r#"import lance
original_to_table = lance.LanceDataset.to_table
def to_table(self, *arguments, **keywords):
    if "-reference" not in self.uri:
        keywords.pop("filter", None)
    return original_to_table(self, *arguments, **keywords)
lance.LanceDataset.to_table = to_table"#;
    let directory = tempdir().unwrap();
    let wheel = start_wheel(directory.path());
    let json = fs::read_to_string(format!("{KNOWN_CASES}/K20-api-fm-negation.json")).unwrap();
    let case = SavedCase::parse(&REGISTRY, &json).unwrap().case;
    assert_eq!(run_case(&*case, &wheel, get_known_bugs()).known, ["K20"]);
    wheel.borrow_mut().define(MUTANT).unwrap();
    let verdict = run_case(&*case, &wheel, get_known_bugs());
    assert_eq!((verdict.known.len(), verdict.findings.len()), (0, 1));
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn a_finding_shrinks_to_a_short_reproducer_that_fails() {
    let output = tempdir().unwrap();
    let arguments = format!("--lance {LATEST_RELEASE} --no-known --out {:?}", output.path());
    let report =
        run_for_report(&format!("shrink tests/data/table_api/unshrunk.json {arguments}"), 1);
    let [finding] = get_array(&report, "findings") else { panic!("{report:#}") };
    let reproducer = finding["reproducer"].as_str().unwrap();
    let source = fs::read_to_string(reproducer).unwrap();
    assert!(source.lines().count() < 25 && !source.contains("timestamp"), "{source}");
    let result =
        std::process::Command::new(install_python(LATEST_RELEASE)).arg(reproducer).output();
    assert!(expect_status(&result.unwrap(), 1).contains("expected"));
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn intended_behavior_gives_no_false_positive() {
    let replay =
        format!("replay tests/data/table_api/false_positives --lance {LATEST_RELEASE} --no-known");
    assert_eq!(run_for_report(&replay, 0)["targets"][0]["partial_cases"], 0);
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn a_short_run_reaches_every_call_and_gives_no_finding() {
    const CASE_COUNT: u64 = 120;
    let output = tempdir().unwrap();
    let run = format!(
        "run table_api --lance {LATEST_RELEASE} --cases {CASE_COUNT} --seed 1 --out {:?}",
        output.path()
    );
    let report = run_for_report(&run, 0);
    let target = &report["targets"][0];
    assert!(get_array(target, "unreached").is_empty(), "{target:#}");
    assert!(target["partial_cases"].as_u64().unwrap() <= CASE_COUNT / 10);
}
