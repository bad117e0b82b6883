//! Exit statuses: no false pass, no false positive, and no lost or misleading finding.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::Stdio,
    thread::sleep,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};

use crate::{
    CASE,
    fixture::{CliFixture, list_finding_values, wait_until},
    support::mutant_subject::*,
};

/// Returns a case with three compactions as Lance's default writer produces them.
fn build_default_writer_chain(nesting: &str) -> String {
    let version = |id: u32| {
        let (old, new) =
            (json!({ "id": id, "rows": 1, "survivors": "0" }), json!({ "id": id + 1, "rows": 1 }));
        json!({ "rewrite": { "form": "compact_with_layout", "groups": [{ "old": [old], "new": [new] }] } })
    };
    let case = json!({ "nesting": nesting, "versions": ([0, 1, 2].map(version)) });
    json!({ "format": 1, "target": "chain", "case": case }).to_string()
}

pub fn interrupted_run_is_incomplete() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let fixture = CliFixture::new(0);
        let mut run = fixture.build_harness_command("run step --time 600 --jobs 1");
        let mut run = run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        BufReader::new(run.stderr.take().unwrap()).read_line(&mut String::new()).unwrap();
        kill(Pid::from_raw(run.id() as i32), signal).unwrap();
        let output = run.wait_with_output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        assert_eq!(output.status.code(), Some(3), "{stdout}");
        assert!(stdout.ends_with("a signal interrupted the run.\n"), "{stdout}");
    }
}

pub fn starved_run_is_incomplete() {
    let fixture = CliFixture::new(0);
    let mut command = fixture.build_harness_command("run step --time 12 --jobs 1 --json");
    let run = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    // The run's clock starts before its worker does.
    wait_until("a worker starts", || fixture.count_processes() > 1);
    let process_id = Pid::from_raw(run.id() as i32);
    kill(process_id, Signal::SIGSTOP).unwrap();
    sleep(Duration::from_secs(12));
    kill(process_id, Signal::SIGCONT).unwrap();
    let output = run.wait_with_output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(3), "{report:#}");
    assert_eq!(report["incomplete"][0]["reason"], "starved");
}

pub fn title_has_the_panic_message() {
    let fixture = CliFixture::new(PANICS);
    let report = fixture.run_json("run step --cases 50 --seed 1", 1);
    let finding = &report["findings"][0];
    let message = finding["got"]["text"].as_str().unwrap().strip_prefix("a panic at ").unwrap();
    let title = format!("wrong violates no_panic: {message}");
    assert_eq!(finding["title"], title);
    assert!(!finding["symptom"].as_str().unwrap().contains(char::is_numeric), "{finding}");
    let markdown = fs::read_to_string(fixture.path("findings/report.md")).unwrap();
    assert!(markdown.contains(&title), "{markdown}");
}

pub fn archives_and_reproducers_are_not_raw_inputs() {
    let fixture = CliFixture::new(SPLIT_OFF_BY_ONE);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    gzip.write_all(CASE.as_bytes()).unwrap();
    let gzip = gzip.finish().unwrap();
    for (name, bytes, cause) in [
        ("case.json.gz", &gzip[..], "unpack it first"),
        ("case", &gzip, "unpack it first"),
        ("findings.zip", b"PK\x03\x04 and so on", "unpack it first"),
        ("case.json.br", b"\x1b\x03", "expected value"),
        ("step-get.rs", b"#[test]", "a reproducer"),
    ] {
        fs::write(fixture.path(name), bytes).unwrap();
        let output = fixture.run(&format!("replay {name} --target step"));
        assert!(output.status == 2 && output.stderr.contains(cause), "{name}: {}", output.stderr);
    }
}

pub fn unconfirmed_crash_is_not_a_finding() {
    let report = CliFixture::new(ABORTS_AFTER_100_BUILDS)
        .run_json("run step --cases 100 --seed 1 --jobs 1", 0);
    let step = &report["targets"][0];
    assert_eq!((&step["cases"], &step["failing_cases"]), (&json!(100), &json!(0)));
    assert!(step["unconfirmed_deaths"].as_u64().unwrap() > 0, "{step}");

    let fixture = CliFixture::new(ABORTS_AFTER_100_BUILDS);
    (0..120).for_each(|n| fs::write(fixture.path(&format!("{n}.json")), CASE).unwrap());
    assert_eq!(fixture.run_json("replay .", 0)["targets"][0]["cases"], 120);
}

pub fn case_whose_workers_are_killed_is_unchecked() {
    let report = CliFixture::new(IS_KILLED).run_json("run step --cases 30 --seed 1 --jobs 1", 3);
    assert_eq!(report["incomplete"][0]["reason"], "unchecked_cases");
    assert_eq!(report["targets"][0]["cases"], 30);
}

pub fn oversized_nesting_is_rejected() {
    let fixture = CliFixture::new(0);
    for nesting in ["()".repeat(2000), ".".repeat(200_000)] {
        fs::write(fixture.path("long.json"), build_default_writer_chain(&nesting)).unwrap();
        let output = fixture.run("replay long.json");
        assert!(
            output.status == 2 && output.stderr.contains("more than the limit"),
            "{}",
            output.stderr
        );
    }
}

pub fn report_is_saved_when_stdout_is_closed() {
    let fixture = CliFixture::new(SPLIT_OFF_BY_ONE);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut run = fixture.build_harness_command("run step --cases 50 --seed 1");
    let status = run.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
    assert_eq!(status.code(), Some(1));
    assert!(fs::read_to_string(fixture.path("findings/report.md")).unwrap().contains("Finding 1"));
}

pub fn default_output_directory_is_checked_before_the_run() {
    let fixture = CliFixture::new(0);
    fs::write(fixture.path("findings"), "a file").unwrap();
    let output = fixture.run("run step --cases 1");
    assert!(
        output.status == 2 && output.stderr.contains("cannot write to findings"),
        "{}",
        output.stderr
    );
    assert!(!output.stderr.contains("Fuzzing"), "{}", output.stderr);
}

pub fn finding_is_printed_when_saving_fails() {
    let fixture = CliFixture::new(SPLIT_OFF_BY_ONE);
    let mut run =
        fixture.build_harness_command("run step --time 4 --seed 1 --jobs 1 --out link/out");
    fs::create_dir(fixture.path("disk")).unwrap();
    std::os::unix::fs::symlink("disk", fixture.path("link")).unwrap();
    let mut run = run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // The directory is removed after the run has checked it.
    BufReader::new(run.stderr.take().unwrap()).read_line(&mut String::new()).unwrap();
    fs::rename(fixture.path("disk"), fixture.path("gone")).unwrap();
    let output = run.wait_with_output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(2), "{stdout}");
    let (_, rest) = stdout.split_once("Its case could not be saved:").expect(&stdout);
    let (case, test) = rest.split_once("Its reproducer could not be saved:").unwrap();
    assert!(test.contains("#[test]"), "{test}");
    fs::write(fixture.path("pasted.json"), case).unwrap();
    assert_eq!(fixture.run("replay pasted.json").status, 1);
}

pub fn shrinking_keeps_a_case_within_the_default_writer() {
    for mutant in [REVERSES_INNER_CHAINS, SHORTENS_INNER_CHAINS, OMITS_AFFECTED] {
        let fixture = CliFixture::new(mutant);
        fs::write(fixture.path("chain.json"), build_default_writer_chain(".(..)")).unwrap();
        let stdout = fixture.run("shrink chain.json").stdout;
        assert!(stdout.contains("default writer can produce it"), "{stdout}");
        assert!(!stdout.contains("only a direct caller"), "{stdout}");
    }
}

pub fn nesting_bug_is_one_finding_with_a_nested_trace() {
    for mutant in [REVERSES_INNER_CHAINS, SHORTENS_INNER_CHAINS] {
        let report = CliFixture::new(mutant).run_json("run chain --cases 600 --seed 1", 1);
        assert_eq!(list_finding_values(&report, "property"), ["get"], "{report:#}");
        let way = report["findings"][0]["way"][0].as_str().unwrap();
        assert!(way.contains("nested as chained(") && way.matches("chained").count() > 1, "{way}");
    }
}
