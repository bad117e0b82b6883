//! A problem in the environment is never a finding or a pass. These tests run on a pylance wheel.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::tempdir;
use walkdir::WalkDir;

const RELEASE: &str = "15.0.0";

/// Returns a `run` command whose working directory is `directory` and whose TMPDIR is its `tmp`.
fn build_run_command(directory: &Path, lance: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_remap-fuzz"));
    command
        .args([
            "run",
            "dataset",
            "--seed",
            "1",
            "--jobs",
            "1",
            "--timeout",
            "60",
            "--json",
            "--lance",
        ])
        .arg(lance);
    command.current_dir(directory).env("TMPDIR", directory.join("tmp"));
    command
}

fn install_interpreter() -> PathBuf {
    pylance::install::install_release(&RELEASE.parse().unwrap()).unwrap().path
}

fn list_scratch_directories(parent: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).unwrap().map(Result::unwrap);
    let is_scratch = |entry: &fs::DirEntry| {
        entry.file_name().to_string_lossy().starts_with("remap-fuzz-scratch-")
    };
    entries.filter(is_scratch).map(|entry| entry.path()).collect()
}

#[test]
fn tables_are_under_tmpdir_and_the_next_run_removes_them_after_a_kill() {
    install_interpreter();
    let directory = tempdir().unwrap();
    let parent = directory.path().join("tmp");
    fs::create_dir(&parent).unwrap();
    let run_one_case = || {
        let output =
            build_run_command(directory.path(), RELEASE).args(["--cases", "1"]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    let mut command = build_run_command(directory.path(), RELEASE);
    let mut run = command
        .args(["--time", "600"])
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // The capability probe creates tables too, before this line.
    let mut stderr = BufReader::new(run.stderr.take().unwrap()).lines();
    stderr.find(|line| line.as_ref().unwrap().starts_with("Fuzzing")).unwrap().unwrap();
    let has_table = || {
        WalkDir::new(&parent).into_iter().flatten().any(|entry| entry.file_name() == "_versions")
    };
    let deadline = Instant::now() + Duration::from_secs(120);
    let mut has_seen_table = false;
    while !has_seen_table && Instant::now() < deadline {
        sleep(Duration::from_millis(20));
        has_seen_table = has_table();
    }
    run.kill().unwrap();
    run.wait().unwrap();
    assert!(has_seen_table, "no table was created under TMPDIR");
    assert_eq!(list_scratch_directories(&parent).len(), 1);

    run_one_case();
    assert_eq!(list_scratch_directories(&parent), [] as [PathBuf; 0]);
}

#[test]
fn unusable_tmpdir_is_an_error() {
    install_interpreter();
    let directory = tempdir().unwrap();
    let output =
        build_run_command(directory.path(), RELEASE).args(["--cases", "1"]).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && stderr.contains("set TMPDIR"), "{stderr}");
}

#[test]
fn lance_without_a_call_of_its_release_is_incomplete() {
    let directory = tempdir().unwrap();
    fs::create_dir(directory.path().join("tmp")).unwrap();
    let patch = "import lance\ndel lance.LanceDataset.remap_row_addrs\n";
    fs::write(directory.path().join("sitecustomize.py"), patch).unwrap();
    let mut command = build_run_command(directory.path(), install_interpreter());
    // Without --no-known, every known bug would be replayed on this custom build.
    command.args(["--cases", "1", "--no-known"]).env("PYTHONPATH", directory.path());
    let output = command.output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).expect("a JSON report");
    assert_eq!(report["incomplete"][0]["reason"], "missing_capabilities", "{report:#}");
    // The case may hit a known bug, and a finding takes precedence.
    let expected_status = if report["findings"][0].is_null() { 3 } else { 1 };
    assert_eq!(output.status.code(), Some(expected_status), "{report:#}");
}
