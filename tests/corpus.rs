//! The committed corpus, the known bugs, and the lists that must match the registry.

use std::{collections::BTreeSet, fs, process::Command};

use engine::{input::digest, triage::SavedCase};
use remap_fuzz::{
    LANCE_VERSION,
    finding::Finding,
    known_bugs::list_linked_known_bugs,
    targets::{OPTIONAL, REGISTRY, TARGETS, Target},
};
use serde::Deserialize;
use serde_json::Value;

fn run_replay(arguments: &[&str]) -> (i32, Value) {
    let command = Command::new(env!("CARGO_BIN_EXE_remap-fuzz"))
        .args(["replay", "--json"])
        .args(arguments)
        .output();
    let output = command.unwrap();
    (output.status.code().unwrap(), serde_json::from_slice(&output.stdout).unwrap())
}

fn list_guided_targets() -> impl Iterator<Item = &'static Target> {
    TARGETS.iter().filter(|target| !target.timed && !target.needs_wheel)
}

fn list_file_names(directory: &str) -> BTreeSet<String> {
    let entries = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    entries.filter(|name| !name.starts_with('.') && !name.ends_with(".md")).collect()
}

#[test]
fn corpus_replays_without_a_finding() {
    // An unoptimised build needs more time.
    let (status, report) = run_replay(&["corpus", "--timeout", "60"]);
    // No single build runs every file: some known bugs need a call that only a wheel has.
    assert_eq!(status, 3, "{report:#}");
    let mut reasons = report["incomplete"].as_array().unwrap().iter();
    assert!(
        reasons.all(|reason| reason["reason"] == "not_built_in" || reason["reason"] == "not_run"),
        "{report:#}"
    );
    let untimed_count = TARGETS.iter().filter(|target| !target.timed).count();
    assert_eq!(report["targets"].as_array().unwrap().len(), untimed_count);
}

#[test]
fn every_in_process_known_bug_still_reproduces() {
    let mut checked_count = 0;
    for bug in list_linked_known_bugs() {
        for variant in &bug.variants {
            // `tables.rs` replays the cases that need a backend.
            if !REGISTRY.find_target(&variant.target).is_ok_and(|target| !target.needs_backend) {
                continue;
            }
            let path = format!("corpus/cases/known/{}", variant.case);
            let (_, report) =
                run_replay(&[&path, "--no-known", "--timeout", "60", "--memory", "400"]);
            let findings = Vec::<Finding>::deserialize(&report["findings"]).unwrap();
            // A worker crash has only the tags of the case, and not those of the failing call.
            let is_match = |finding: &Finding| {
                let mut finding = finding.clone();
                if finding.is_worker_crash() {
                    finding.tags.extend(variant.tags.all.iter().cloned());
                }
                variant.matches(&finding)
            };
            assert!(
                findings.iter().any(is_match),
                "{path} does not reproduce {}: {report:#}",
                bug.id
            );
            let (_, report) = run_replay(&[&path]);
            let hits = report["known"].as_array().unwrap();
            assert!(hits.iter().any(|hit| hit["id"] == *bug.id), "{path}");
            checked_count += 1;
        }
    }
    // No default target has a known bug, and other releases have other bugs.
    assert!(checked_count > 0 || !cfg!(feature = "table") || LANCE_VERSION != "15.0.0");
}

/// A change to a generator changes the cases that the corpus decodes to. If that is intended, run
/// this test with `INSTA_UPDATE=always`, and regenerate the corpus.
#[test]
fn pinned_inputs_match_their_snapshots() {
    for target in list_guided_targets() {
        let directory = format!("corpus/{}", target.name);
        let mut digests = String::new();
        for name in list_file_names(&directory).iter().filter(|name| name.starts_with("pinned-")) {
            let case = (target.generate)(&fs::read(format!("{directory}/{name}")).unwrap());
            digests += &format!("{name} {:016x}\n", digest(SavedCase::json(&*case, "").as_bytes()));
        }
        assert!(!digests.is_empty(), "{directory} has no pinned input");
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(target.name, digests);
        });
    }
}

#[test]
fn nightly_runs_every_in_process_target_on_the_main_branch() {
    let workflow = fs::read_to_string(".github/workflows/nightly.yml").unwrap();
    let (_, shard) = workflow.split_once("- shard: lance-main\n").unwrap();
    let listed = shard.lines().find_map(|line| line.trim().strip_prefix("targets: ")).unwrap();
    for target in TARGETS.iter().filter(|target| !target.needs_backend) {
        assert!(listed.split(' ').any(|name| name == target.name), "{}", target.name);
    }
}

#[test]
fn every_list_of_targets_matches_the_registry() {
    let names = list_guided_targets()
        .map(|target| target.name)
        .chain(OPTIONAL.iter().map(|target| target.name));
    let names: BTreeSet<_> = names.map(str::to_owned).collect();
    let list_stems = |directory| -> BTreeSet<_> {
        list_file_names(directory)
            .iter()
            .map(|name| name.split('.').next().unwrap().to_owned())
            .collect()
    };
    let extract_names = |file, start: &str, end: &str| -> BTreeSet<_> {
        let text = fs::read_to_string(file).unwrap();
        text.lines()
            .filter_map(|line| Some(line.strip_prefix(start)?.strip_suffix(end)?.to_owned()))
            .collect()
    };
    assert_eq!(list_stems("fuzz/fuzz_targets"), names);
    assert_eq!(list_stems("tests/snapshots"), names);
    assert_eq!(&list_stems("corpus") - &BTreeSet::from(["cases".to_owned()]), names);
    assert_eq!(extract_names("fuzz/Cargo.toml", "path = \"fuzz_targets/", ".rs\""), names);
    let timed = TARGETS.iter().filter(|target| target.timed).map(|target| target.name.to_owned());
    assert_eq!(extract_names("docs/targets.md", "## `", "`"), &names | &timed.collect());
}
