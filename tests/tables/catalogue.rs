//! Every known bug on tables reproduces, and matches no record but its own.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    env, fs,
    path::Path,
    rc::Rc,
};

use engine::{
    case::{AnyCase, Case},
    check::CheckContext,
    known_bug::{BugVariant, KnownBug},
    triage::SavedCase,
};
use itertools::Itertools;
use pylance::Wheel;
use remap_fuzz::{
    known_bugs::get_known_bugs,
    lance::{LanceBuild, open_linked_backend},
    targets::REGISTRY,
};
use serde_json::Value;
use strum::VariantArray;
use table::backend::{Capabilities, Capability, ResourceLimits};
use table_fuzz::{Dataset, SharedBackend, avoid_bugs};

use crate::cli::*;

/// The release that has the bugs that [`LATEST_RELEASE`] has fixed.
const PREVIOUS_RELEASE: &str = "14.0.2";
/// These variants need a call that the wheel of [`PREVIOUS_RELEASE`] lacks.
const LINKED_ONLY_CASES: [&str; 3] = [
    "K14-cleanup-keeps-a-version.json",
    "K6-hnsw-under-tagged-history.json",
    "K67-fm-under-tagged-history.json",
];
/// A bug, and a wider one whose fix in [`LATEST_RELEASE`] missed it. The wider one is never suppressed there.
const SUBSUMED_BUGS: [(&str, &str); 2] = [("K72", "K12"), ("K83", "K12")];
/// How often the case of a race is replayed.
const RACE_RUN_COUNT: usize = 20;

fn list_table_variants(bug: &KnownBug) -> impl Iterator<Item = &BugVariant> {
    bug.variants.iter().filter(|variant| variant.target == "dataset")
}

/// Returns the `--lance` argument on which `variant` is tested.
fn select_lance(variant: &BugVariant) -> &'static str {
    if LINKED_ONLY_CASES.contains(&variant.case.as_str()) {
        return "linked";
    }
    let mut releases = [LATEST_RELEASE, PREVIOUS_RELEASE].into_iter();
    releases
        .find(|release| variant.is_present_in(release) == Some(true))
        .unwrap_or_else(|| panic!("{} is present in no tested release", variant.case))
}

/// Returns the variants to test in this build: with the linked crates, only those that need them.
fn list_tested_variants() -> Vec<(&'static KnownBug, &'static BugVariant)> {
    let variants = get_known_bugs()
        .iter()
        .flat_map(|bug| list_table_variants(bug).map(move |variant| (bug, variant)));
    variants.filter(|(_, it)| (select_lance(it) == "linked") == cfg!(feature = "dataset")).collect()
}

/// Returns how often the case of `variant` must run to reproduce it.
fn get_run_count(variant: &BugVariant) -> usize {
    if variant.is_race { RACE_RUN_COUNT } else { 1 }
}

/// Starts one backend for many cases, because a command per case would mostly wait for Python to start.
fn start_backend(lance: &str) -> SharedBackend {
    let build = LanceBuild::find(lance).unwrap();
    let Some(python) = &build.python else { return open_linked_backend().unwrap() };
    let mut wheel = Wheel::new(python, build.capabilities, &env::temp_dir(), 1).unwrap();
    wheel.set_limits(ResourceLimits { cpu_seconds: 30.0, memory_mib: 4096 });
    Rc::new(RefCell::new(wheel))
}

fn parse_case(path: &str) -> Dataset {
    let saved = SavedCase::parse(&REGISTRY, &fs::read_to_string(path).unwrap()).unwrap();
    // Saving it again migrates it to the current format.
    let mut document: Value = serde_json::from_str(&SavedCase::json(&*saved.case, "")).unwrap();
    serde_json::from_value(document["case"].take()).unwrap()
}

fn load_case(variant: &BugVariant) -> Dataset {
    parse_case(&format!("{KNOWN_CASES}/{}", variant.case))
}

/// Returns the path of the case of `variant`, as often as it takes to reproduce it.
fn format_case_paths(variant: &BugVariant) -> String {
    format!("{KNOWN_CASES}/{} ", variant.case).repeat(get_run_count(variant))
}

/// Together with the next test, a hit for each case shows that each matches its own record.
#[test]
fn every_variant_reproduces_and_is_suppressed() {
    // Deterministic variants share one process per Lance, and each race has its own.
    let batches = list_tested_variants().into_iter().into_group_map_by(|(_, variant)| {
        (select_lance(variant), variant.is_race.then_some(&variant.case))
    });
    for ((lance, race_case), variants) in batches {
        let paths = variants.iter().map(|(_, variant)| format_case_paths(variant)).join("");
        let report = run_for_report(&format!("replay {paths} --lance {lance}"), 0);
        let mut hit_ids = Vec::new();
        for hit in get_array(&report, "known") {
            let case_count = if race_case.is_some() { 1 } else { hit["cases"].as_u64().unwrap() };
            hit_ids.extend((0..case_count).map(|_| hit["id"].as_str().unwrap()));
        }
        let expected_ids = variants.iter().map(|(bug, _)| bug.id.as_str());
        assert_eq!(hit_ids.into_iter().sorted().collect_vec(), expected_ids.sorted().collect_vec());
    }
}

/// The other records include those that the tested release does not have.
#[test]
fn no_variant_is_suppressed_by_another_record() {
    let mut backends = HashMap::new();
    for (bug, variant) in list_tested_variants() {
        let mut other_bugs = Vec::new();
        for other in get_known_bugs().iter().filter(|other| other.id != bug.id) {
            if SUBSUMED_BUGS.contains(&(&bug.id, &other.id)) {
                assert_eq!(other.get_first_fixed_release().unwrap().to_string(), LATEST_RELEASE);
            } else {
                other_bugs.push(other.clone());
            }
        }
        let lance = select_lance(variant);
        let backend = backends.entry(lance).or_insert_with(|| start_backend(lance));
        let (case, mut finding_count) = (load_case(variant), 0);
        for _ in 0..get_run_count(variant) {
            let verdict = case.run(CheckContext::new(&[backend], &other_bugs));
            assert_eq!(verdict.known, [""; 0], "{}", variant.case);
            finding_count += verdict.findings.len();
        }
        assert!(finding_count > 0, "{}", variant.case);
    }
}

#[test]
fn avoidance_removes_a_bug_from_its_case_and_changes_no_unrelated_case() {
    let mut backends = HashMap::new();
    let unrelated_case = parse_case(FIXED_BUG_CASE);
    for (bug, variant) in list_tested_variants() {
        let conditions = variant.parse_conditions::<Value>().unwrap().unwrap();
        let bugs = [KnownBug { variants: vec![variant.clone()], ..bug.clone() }];
        let case = load_case(variant);
        let edited = avoid_bugs(case.clone(), &bugs);
        if conditions.get("avoid").is_none() {
            assert_eq!(edited, case, "{}", variant.case);
            continue;
        }
        let lance = select_lance(variant);
        let backend = backends.entry(lance).or_insert_with(|| start_backend(lance));
        let verdict = edited.run(CheckContext::new(&[backend], &[]));
        assert_eq!((verdict.not_run, verdict.findings), (None, vec![]), "{}", variant.case);
        if lance == LATEST_RELEASE {
            assert_eq!(avoid_bugs(unrelated_case.clone(), &bugs), unrelated_case, "{}", bug.id);
        }
    }
    assert!(cfg!(feature = "dataset") || backends.contains_key(LATEST_RELEASE));
}

/// A new bug that needs the trigger of a known one is found only in the cases that keep it.
#[test]
fn a_quarter_of_the_cases_keep_their_triggers() {
    let (bugs, capabilities) =
        (get_known_bugs(), Capabilities::from_iter(Capability::VARIANTS.to_vec()));
    let (mut affected_count, mut unchanged_count) = (0, 0);
    for seed in 0..400_u64 {
        let case = Dataset::generate(&seed.to_le_bytes());
        if avoid_bugs(case.clone(), bugs) != case {
            affected_count += 1;
            unchanged_count += usize::from(case.adapt_to(&capabilities, bugs) == Some(case));
        }
    }
    let fraction = unchanged_count as f64 / f64::from(affected_count);
    assert!((0.15..0.35).contains(&fraction), "{unchanged_count} of {affected_count}");
}

#[test]
fn records_and_saved_cases_refer_to_each_other() {
    let mut referenced_names = BTreeSet::new();
    for bug in get_known_bugs() {
        assert!(Path::new(&format!("known-bugs/{}.toml", bug.id)).exists(), "{}", bug.id);
        for variant in &bug.variants {
            let text = fs::read(Path::new(KNOWN_CASES).join(&variant.case)).unwrap();
            let document: Value = serde_json::from_slice(&text).unwrap();
            assert_eq!(document["known"], *bug.id, "{}", variant.case);
            assert_eq!(document["target"], *variant.target, "{}", variant.case);
            assert!(referenced_names.insert(variant.case.clone()), "{}", variant.case);
        }
    }
    let entries = fs::read_dir(KNOWN_CASES).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert_eq!(names.collect::<BTreeSet<_>>(), referenced_names);
    assert!(get_known_bugs().iter().map(|bug| &bug.id).all_unique());
}

#[test]
fn every_table_variant_has_valid_ids_and_a_trigger() {
    for bug in get_known_bugs() {
        for variant in list_table_variants(bug) {
            assert_eq!(table_fuzz::validate_variant(variant), Ok(()), "{}", variant.case);
        }
    }
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn a_custom_build_detects_its_known_bugs_by_replay() {
    let python = install_python(PREVIOUS_RELEASE);
    let report = run_for_report(&format!("replay {FIXED_BUG_CASE} --lance {python:?}"), 0);
    assert_eq!(list_known_ids(&report), ["K13"]);
}
