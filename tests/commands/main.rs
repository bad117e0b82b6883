//! End-to-end tests of the command line. This program is both the tests and the harness that they
//! run, whose subject has the mutants that the variable `MUTANTS` selects.

mod earlier_findings;
mod fixture;
#[path = "../support/mod.rs"]
mod support;
mod verdicts;

use std::{
    fs,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Command, ExitCode, Stdio},
    sync::atomic::Ordering::Relaxed,
};

use engine::triage::SavedCase;
use fixture::{CliFixture, list_files, list_finding_values, wait_until};
use libtest_mimic::{Arguments, Trial};
use remap_fuzz::{Harness, subject::Subjects, targets::REGISTRY};
use serde_json::{Value, json};
use support::mutant_subject::*;

/// The tests that also run with the linked crates, which change the default backend and targets.
/// The others test the engine, which no Cargo feature changes.
const ALL_FEATURES_TESTS: [&str; 4] = [
    "passing_run_writes_no_file",
    "finding_replays_and_is_never_overwritten",
    "invalid_case_is_rejected_with_its_location",
    "invalid_arguments_are_rejected",
];

fn main() -> ExitCode {
    if let Ok(mutants) = std::env::var("MUTANTS") {
        RUNTIME_MUTATIONS.store(mutants.parse().unwrap(), Relaxed);
        let mut harness =
            Harness::new(Subjects::none().with::<MutantSubject<RUNTIME_SELECTED>>("wrong"));
        harness
            .known
            .extend(std::env::var("KNOWN").map(|json| serde_json::from_str(&json).unwrap()));
        return harness.main();
    }
    macro_rules! trials {
        ($($test:path,)*) => { vec![$(Trial::test(stringify!($test), || { $test(); Ok(()) }),)*] };
    }
    let trials = trials![
        passing_run_writes_no_file,
        two_bugs_give_two_findings_for_any_job_count,
        finding_replays_and_is_never_overwritten,
        known_bug_masks_no_other_bug,
        subject_with_a_known_hang_is_not_called,
        worker_crashes_are_findings_and_the_run_completes,
        shrink_accepts_an_engine_artifact,
        sigint_prints_the_summary,
        killed_run_keeps_its_findings_and_leaves_no_worker,
        replay_ignores_encoding_and_formatting,
        invalid_case_is_rejected_with_its_location,
        invalid_arguments_are_rejected,
        verdicts::interrupted_run_is_incomplete,
        verdicts::starved_run_is_incomplete,
        verdicts::title_has_the_panic_message,
        verdicts::archives_and_reproducers_are_not_raw_inputs,
        verdicts::unconfirmed_crash_is_not_a_finding,
        verdicts::case_whose_workers_are_killed_is_unchecked,
        verdicts::oversized_nesting_is_rejected,
        verdicts::report_is_saved_when_stdout_is_closed,
        verdicts::default_output_directory_is_checked_before_the_run,
        verdicts::finding_is_printed_when_saving_fails,
        verdicts::shrinking_keeps_a_case_within_the_default_writer,
        verdicts::nesting_bug_is_one_finding_with_a_nested_trace,
        earlier_findings::accepted_finding_is_suppressed_and_masks_no_other,
        earlier_findings::accepted_crash_makes_the_run_incomplete,
        earlier_findings::case_without_a_finding_cannot_be_accepted,
        earlier_findings::new_findings_come_first_and_repeats_are_labelled,
    ];
    let trials = trials.into_iter().map(|trial| {
        let is_ignored = cfg!(feature = "dataset") && !ALL_FEATURES_TESTS.contains(&trial.name());
        trial.with_ignored_flag(is_ignored)
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

fn passing_run_writes_no_file() {
    let fixture = CliFixture::new(0);
    let output = fixture.run("run step invalid --cases 200 --seed 7");
    assert_eq!(output.status, 0, "{}", output.stderr);
    assert!(
        output.stdout.contains(&format!("No findings. Lance {}", remap_fuzz::LANCE_VERSION)),
        "{}",
        output.stdout
    );
    assert!(
        output.stdout.contains("seed 7") && output.stdout.contains(" 200 "),
        "{}",
        output.stdout
    );
    assert_eq!(list_files(fixture.directory.path()), [] as [PathBuf; 0]);
}

fn two_bugs_give_two_findings_for_any_job_count() {
    // Both mutants violate the same property with the same symptom.
    let run = |jobs| {
        let mut report = CliFixture::new(SPLIT_OFF_BY_ONE | TRUNCATES_OFFSET)
            .run_json(&format!("run step chain --cases 400 --seed 3 --jobs {jobs}"), 1);
        let targets = report["targets"].as_array_mut().unwrap();
        targets.iter_mut().for_each(|target| drop(target["cpu_seconds"].take()));
        report
    };
    let (one, three) = (run(1), run(3));
    assert_eq!(list_finding_values(&one, "property"), ["get", "get"], "{one:#}");
    assert_eq!((&one["findings"], &one["targets"]), (&three["findings"], &three["targets"]));
}

fn finding_replays_and_is_never_overwritten() {
    let fixture = CliFixture::new(STALE_BATCH_CACHE);
    let arguments = "run chain --cases 50 --seed 1 --out \"it's here\"";
    let report = fixture.run_json(arguments, 1);
    assert_eq!(report["findings"][0]["batch"].as_array().unwrap().len(), 2);
    let replayed = fixture
        .build_command("sh")
        .args(["-c", list_finding_values(&report, "replay")[0]])
        .output()
        .unwrap();
    assert_eq!(replayed.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&replayed.stdout).contains("wrong violates remap_in_place"));
    assert!(
        fs::read_to_string(fixture.path(list_finding_values(&report, "reproducer")[0]))
            .unwrap()
            .contains("#[test]")
    );
    assert_eq!(fixture.run("replay \"it's here\"").status, 1);
    assert_eq!(
        CliFixture::new(0).run(&format!("replay {:?}", fixture.path("it's here"))).status,
        0
    );

    let before = list_files(fixture.directory.path());
    before.iter().for_each(|file| fs::write(file, "mine").unwrap());
    fixture.run_json(arguments, 1);
    assert!(before.iter().all(|file| fs::read(file).unwrap() == b"mine"));
    assert!(
        fs::read_to_string(fixture.path("it's here/report-2.md")).unwrap().contains("## Finding 1")
    );
}

fn known_bug_masks_no_other_bug() {
    let fixture = CliFixture::new(SPLIT_OFF_BY_ONE | TRUNCATES_OFFSET | OMITS_AFFECTED);
    let fixture = fixture.with_known_bug(
        "get",
        "moved to the wrong address",
        &["old fragment above 2^16 rows"],
    );
    let report = fixture.run_json("run step --cases 400 --seed 3", 1);
    let mut properties = list_finding_values(&report, "property");
    properties.sort();
    assert_eq!(properties, ["affected_fragments", "get"]);
    assert_eq!(report["known"][0]["id"], "T1");

    let report = fixture.run_json("run step --cases 400 --seed 3 --no-known", 1);
    assert_eq!((list_finding_values(&report, "property").len(), &report["known"]), (3, &json!([])));
}

fn subject_with_a_known_hang_is_not_called() {
    let report = CliFixture::new(LOOPS_FOREVER)
        .with_known_bug("no_hang", "", &["merge"])
        .run_json("run step --cases 100 --seed 1", 0);
    assert!(report["known"][0]["cases"].as_u64().unwrap() > 10);
}

fn worker_crashes_are_findings_and_the_run_completes() {
    let crashing_mutants = [
        (LOOPS_FOREVER, "no_hang", 1.0),
        (BLOCKS_FOREVER, "no_hang", 0.3),
        (EXHAUSTS_MEMORY, "bounded_memory", 20.0),
        (ABORTS, "no_abort", 20.0),
    ];
    for (mutant, property, timeout) in crashing_mutants {
        let fixture = CliFixture::new(mutant);
        let report = fixture.run_json(
            &format!("run invalid --cases 60 --seed 1 --timeout {timeout} --memory 400"),
            1,
        );
        assert_eq!(
            (list_finding_values(&report, "property"), list_finding_values(&report, "subject")),
            (vec![property], vec!["wrong"])
        );
        assert_eq!(report["targets"][0]["cases"], 60);
        assert!(
            SavedCase::load(
                &REGISTRY,
                &fixture.path(list_finding_values(&report, "case")[0]),
                None
            )
            .is_ok()
        );
    }
}

fn shrink_accepts_an_engine_artifact() {
    let fixture = CliFixture::new(OMITS_AFFECTED);
    fs::create_dir_all(fixture.path("artifacts/chain")).unwrap();
    for name in ["artifacts/chain/crash-1", "id:000000,sig:06"] {
        fs::write(fixture.path(name), "any bytes").unwrap();
    }
    let by_directory = fixture.run_json("shrink artifacts/chain/crash-1", 1);
    assert_eq!(by_directory["findings"][0]["expected"], json!({ "fragments": [0] }));
    assert_eq!(
        fixture.run_json("shrink id:000000,sig:06 --target chain", 1)["findings"],
        by_directory["findings"]
    );
    assert!(fixture.run("shrink id:000000,sig:06").stderr.contains("--target"));
    assert!(
        fs::read_to_string(fixture.path("findings/report.md"))
            .unwrap()
            .contains("```mermaid\nflowchart LR")
    );
}

fn sigint_prints_the_summary() {
    let fixture = CliFixture::new(NEVER_EMPTY);
    let mut run = fixture
        .build_harness_command("run step --time 600")
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("a finding is saved", || !list_files(fixture.directory.path()).is_empty());
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", run.id())])
            .status()
            .unwrap()
            .success()
    );
    let summary = BufReader::new(run.stdout.take().unwrap()).lines().last().unwrap().unwrap();
    assert!(summary.starts_with("1 finding.") && summary.ends_with("interrupted."), "{summary}");
    assert_eq!(run.wait().unwrap().code(), Some(1));
}

fn killed_run_keeps_its_findings_and_leaves_no_worker() {
    // The workers are in an infinite loop when their parent is killed.
    let fixture = CliFixture::new(OMITS_AFFECTED | LOOPS_FOREVER);
    let mut run = fixture
        .build_harness_command("run step --seed 1 --timeout 600 --jobs 8")
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("a finding is saved", || !list_files(fixture.directory.path()).is_empty());
    assert!(fixture.count_processes() > 1 || !cfg!(target_os = "linux"));
    run.kill().unwrap();
    run.wait().unwrap();
    wait_until("the workers are gone", || fixture.count_processes() == 0);
    assert!(
        list_files(fixture.directory.path())
            .iter()
            .all(|file| SavedCase::load(&REGISTRY, file, None).is_ok())
    );
}

const CASE: &str = r#"{
  "format": 1,
  "target": "step",
  "case": {
    "forms": ["compact"],
    "groups": [
      {
        "old": [{ "id": 0, "rows": 4, "survivors": "0..2, 3" }],
        "new": [{ "id": 1, "rows": 1 }, { "id": 2, "rows": 2 }]
      }
    ]
  }
}
"#;

fn replay_ignores_encoding_and_formatting() {
    let fixture = CliFixture::new(SPLIT_OFF_BY_ONE);
    let sorted = serde_json::from_str::<Value>(CASE).unwrap().to_string();
    let utf16 = format!("\u{feff}{CASE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [(&str, Vec<u8>); 6] = [
        ("clean.json", CASE.into()),
        ("windows.JSON", format!("\u{feff}{}", CASE.replace('\n', "\r\n")).into()),
        ("tabs.json", CASE.replace("  ", "\t").into()),
        ("sorted.json", sorted.into()),
        ("notepad.json.txt", CASE.into()),
        ("unicode.json", utf16),
    ];
    for (name, bytes) in variants {
        fs::write(fixture.path(name), bytes).unwrap();
        let report = fixture.run_json(&format!("replay {name} --target chain"), 1);
        assert_eq!(
            (list_finding_values(&report, "target"), list_finding_values(&report, "address")),
            (vec!["step"], vec!["0:1"]),
            "{name}"
        );
    }
}

fn invalid_case_is_rejected_with_its_location() {
    let fixture = CliFixture::new(0);
    let huge = r#""rows": 4000000000, "survivors": "0..4000000000""#;
    for (from, to, message) in [
        ("\"forms\"", "\"froms\"", "unknown field `froms`"),
        ("0..2, 3", "0-2", "a run such as 0..5 at line 8"),
        ("\"rows\": 4", "\"rows\": -4", "line 8"),
        ("\"rows\": 4", "\"rows\": 3", "case.groups[0].old[0]: offset 3 survives, of only 3 rows"),
        (
            "\"rows\": 2",
            "\"rows\": 9",
            "case.groups[0]: 3 rows survive, but the new fragments hold 10",
        ),
        (r#""rows": 4, "survivors": "0..2, 3""#, huge, "more than the limit"),
        ("\"format\": 1", "\"format\": 99", ", not 99"),
        ("\"step\"", "\"steps\"", "no target \"steps\""),
        ("  }\n}", "", "EOF"),
        (CASE, "", "EOF"),
    ] {
        fs::write(fixture.path("bad.json"), CASE.replace(from, to)).unwrap();
        for command in ["replay", "shrink"] {
            let output = fixture.run(&format!("{command} bad.json"));
            assert_eq!(output.status, 2, "{to}");
            assert!(
                output.stderr.contains("bad.json: ") && output.stderr.contains(message),
                "{}",
                output.stderr
            );
        }
    }
}

fn invalid_arguments_are_rejected() {
    let fixture = CliFixture::new(0);
    fs::create_dir(fixture.path("empty")).unwrap();
    fs::write(fixture.path("file"), "").unwrap();
    for arguments in [
        "run nothing",
        "run --time 0",
        "run --cases 0",
        "run --jobs 0",
        "run --time 1 --cases 1",
        "run --out file/below",
        "replay missing",
        "replay empty",
    ] {
        let output = fixture.run(arguments);
        assert!(
            output.status == 2 && output.stderr.contains("error"),
            "{arguments}: {}",
            output.stderr
        );
    }
}
