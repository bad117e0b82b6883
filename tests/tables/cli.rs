//! Runs the command-line program and Python interpreters.

use std::{
    path::{Path, PathBuf},
    process::{Command, Output},
};

use serde_json::Value;

pub const LATEST_RELEASE: &str = "15.0.0";
pub const KNOWN_CASES: &str = "corpus/cases/known";
/// K13: on 14.0.2, and not on 15.0.0, an FM index misses rows.
pub const FIXED_BUG_CASE: &str = "tests/data/format1/K13-fm-after-deferred.json";

pub fn build_command(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_remap-fuzz"));
    command.args(shlex::split(arguments).unwrap());
    command
}

/// Asserts the exit status of `output`, and returns its standard output and error.
pub fn expect_status(output: &Output, expected_status: i32) -> String {
    let text = String::from_utf8([&output.stdout[..], &output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(expected_status), "{text}");
    text
}

/// Runs the program, asserts its exit status, and returns its text output.
pub fn run_for_text(arguments: &str, expected_status: i32) -> String {
    expect_status(&build_command(arguments).output().unwrap(), expected_status)
}

/// Runs the program with `--json`. The timeout allows for an unoptimized build.
pub fn run_with_json(arguments: &str) -> Output {
    build_command(arguments).args(["--json", "--timeout", "30"]).output().unwrap()
}

/// Runs the program, asserts its exit status, and returns its JSON report.
pub fn run_for_report(arguments: &str, expected_status: i32) -> Value {
    let output = run_with_json(arguments);
    expect_status(&output, expected_status);
    serde_json::from_slice(&output.stdout).unwrap()
}

pub fn get_array<'a>(object: &'a Value, key: &str) -> &'a [Value] {
    object[key].as_array().unwrap()
}

/// Returns the ids of the known bugs and accepted findings that `report` counts.
pub fn list_known_ids(report: &Value) -> Vec<&str> {
    get_array(report, "known").iter().map(|hit| hit["id"].as_str().unwrap()).collect()
}

/// Returns the interpreter of an environment with the pylance `release`.
pub fn install_python(release: &str) -> PathBuf {
    pylance::install::install_release(&release.parse().unwrap()).unwrap().path
}

/// Runs `tests/mutants/pylance_mutants.py` on the latest release, and returns its output.
pub fn run_mutant_script(arguments: &[&Path]) -> String {
    let mut command = Command::new(install_python(LATEST_RELEASE));
    expect_status(
        &command.arg("tests/mutants/pylance_mutants.py").args(arguments).output().unwrap(),
        0,
    )
}
