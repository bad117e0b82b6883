//! Builds of pylance whose `delete` is wrong, flaky, or ends the child process.

use std::{fs, process::Stdio, thread::sleep, time::Duration};

use serde_json::json;

use crate::{
    cli::*,
    custom_build::{BASE_MUTANT, CustomBuild},
};

/// Creates a build in which `delete` first runs the Python `statement`.
fn patch_delete(statement: &str) -> CustomBuild {
    CustomBuild::new(&format!(
        "original = lance.LanceDataset.delete\n\
         def delete(self, filter):\n    {statement}\n    return original(self, filter)\n\
         lance.LanceDataset.delete = delete"
    ))
}

/// Returns the arguments that run a case with one delete on `build`.
fn format_arguments(build: &CustomBuild) -> String {
    format!("tests/mutants/cases/{BASE_MUTANT}.json --no-known --lance {:?}", build.get_python())
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn a_baseline_separates_regressions_from_old_bugs() {
    let build = patch_delete("filter = 'false'");
    let python = format!("{:?}", build.get_python());
    let run = format!(
        "run dataset --lance {python} --no-known --cases 2 --seed 1 --jobs 1 --out {:?}",
        build.directory.path()
    );
    for (baseline, expected) in [(LATEST_RELEASE, "lacks"), (&python, "has")] {
        let report = run_for_report(&format!("{run} --baseline {baseline}"), 1);
        for finding in get_array(&report, "findings") {
            assert_eq!(finding["baseline"]["result"], expected, "{report:#}");
        }
        assert!(report["lance"].as_str().unwrap().contains("not the released wheel"));
    }
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn a_flaky_finding_reports_its_reproduction_rate() {
    let build = patch_delete(
        "delete.calls = getattr(delete, 'calls', 0) + 1; filter = 'false' if delete.calls % 2 else filter",
    );
    let shrink = format!("shrink {} --out {:?}", format_arguments(&build), build.directory.path());
    let report = run_for_report(&shrink, 1);
    assert_eq!(report["findings"][0]["flaky"], json!({ "times": 5, "runs": 10 }), "{report:#}");
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn a_hang_a_crash_and_memory_exhaustion_are_findings() {
    for (statement, property, timeout) in [
        ("while True: pass", "no_hang", 1),
        ("os.abort()", "no_abort", 30),
        ("buffer = b'x' * (1 << 30); time.sleep(9)", "bounded_memory", 30),
    ] {
        let build = patch_delete(statement);
        let replay =
            format!("replay {} --timeout {timeout} --memory 1024", format_arguments(&build));
        let text = run_for_text(&replay, 1);
        assert!(text.contains(&format!("{property}: delete")), "{text}");
    }
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn a_crash_that_does_not_recur_is_no_finding() {
    let build = patch_delete(
        "marker = directory + '/crashed'; os.path.exists(marker) or (os.mkdir(marker), os.abort())",
    );
    run_for_report(&format!("replay {}", format_arguments(&build)), 0);
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn a_hanging_child_exits_with_its_parent() {
    let build = patch_delete(
        "os.symlink(f'/proc/{os.getpid()}/exe', directory + '/child'); time.sleep(600)",
    );
    let mut command = build_command(&format!("replay {} --timeout 100", format_arguments(&build)));
    let mut parent = command.stdout(Stdio::null()).spawn().unwrap();
    let is_child_running = || build.directory.path().join("child").exists();
    assert!(wait_until(is_child_running));
    parent.kill().unwrap();
    parent.wait().unwrap();
    assert!(wait_until(|| !is_child_running()));
}

/// Each delete takes 0.6 s of CPU time in the small case, and 1.5 s in the large one.
#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn slow_requests_that_end_are_not_a_hang() {
    let build = patch_delete(
        "end = time.process_time() + (1.5 if self.count_rows() > 100 else 0.6)\n    \
         while time.process_time() < end: pass",
    );
    let delete = json!({ "do": { "delete": { "condition": { "column": { "name": "id", "op": "is_null" } } } } });
    for (row_count, delete_count) in [(4, 4), (1000, 1)] {
        let rows = json!({ "ids": { "start": 0, "end": row_count }, "rows_per_fragment": row_count, "fill": "unique" });
        let case = json!({ "columns": [], "rows": rows, "steps": vec![&delete; delete_count] });
        let path = build.directory.path().join("case.json");
        fs::write(&path, json!({ "format": 3, "target": "dataset", "case": case }).to_string())
            .unwrap();
        let python = build.get_python();
        run_for_text(&format!("replay {path:?} --no-known --timeout 1 --lance {python:?}"), 0);
    }
}

/// Polls `condition` for up to a minute, and returns whether it became true.
fn wait_until(condition: impl Fn() -> bool) -> bool {
    (0..3000).any(|_| {
        sleep(Duration::from_millis(20));
        condition()
    })
}
