//! End-to-end tests of `audit` and `trace`.

mod fixture;
mod generated;
mod known_bugs;
#[cfg(feature = "dataset")]
mod linked;
mod query_shapes;
mod wheels;

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;
use tempfile::{TempDir, tempdir};

/// Returns the exit status, the standard output and the standard error.
fn run_command(arguments: &[&str], path: &Path, input: &[u8]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_remap-fuzz"));
    command.arg(arguments[0]).arg(path).args(&arguments[1..]);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

/// Audits `table` with the default reader, asserts the exit `status` and returns the report.
fn run_audit(table: &Path, status: i32) -> Value {
    run_audit_with(&[], table, status)
}

fn run_audit_with(options: &[&str], table: &Path, status: i32) -> Value {
    let output = run_command(&[&["audit", "--json"], options].concat(), table, b"");
    assert_eq!(output.0, status, "{}{}", output.1, output.2);
    serde_json::from_str(&output.1).unwrap()
}

/// Returns the `fields` of each index in `report`.
fn project_indexes(report: &Value, fields: &[&str]) -> Value {
    let project_index =
        |index: &Value| fields.iter().map(|field| index[field].clone()).collect::<Value>();
    report["indexes"].as_array().unwrap().iter().map(project_index).collect()
}

fn read_files(directory: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let entries =
        walkdir::WalkDir::new(directory).sort_by_file_name().into_iter().map(Result::unwrap);
    let paths = entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path());
    paths
        .map(|path| (path.strip_prefix(directory).unwrap().into(), fs::read(path).unwrap()))
        .collect()
}

fn copy_fixture(name: &str) -> TempDir {
    let copy = tempdir().unwrap();
    for (path, bytes) in read_files(&Path::new("tests/data/tables").join(name)) {
        fs::create_dir_all(copy.path().join(&path).parent().unwrap()).unwrap();
        fs::write(copy.path().join(path), bytes).unwrap();
    }
    copy
}

fn create_python_command(release: &str) -> Command {
    let mut command = Command::new("uv");
    command.args(["tool", "run", "--isolated", "--from", &format!("pylance=={release}"), "python"]);
    command.env("LANCE_LOG", "error");
    command
}

fn run_successfully(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Runs a `script` that writes a `set` of tables with pylance `release`.
fn write_tables(release: &str, script: &str, set: &str) -> TempDir {
    let directory = tempdir().unwrap();
    run_successfully(create_python_command(release).args([script, set]).arg(directory.path()));
    directory
}

fn list_tables(report: &Value) -> &[Value] {
    report["tables"].as_array().unwrap()
}

fn find_table<'a>(report: &'a Value, name: &str) -> &'a Value {
    let has_name =
        |table: &&Value| table["table"].as_str().unwrap().ends_with(&format!("/{name}.lance"));
    list_tables(report).iter().find(has_name).unwrap()
}
