//! Runs the harness in a temporary directory.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    thread::sleep,
    time::Duration,
};

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

/// A working directory and a subject for the harness.
pub struct CliFixture {
    pub directory: TempDir,
    /// The bit set of mutants that the subject has.
    mutants: u32,
    known_bug: Option<Value>,
}

pub struct CommandOutput {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl CliFixture {
    pub fn new(mutants: u32) -> Self {
        Self { directory: tempdir().unwrap(), mutants, known_bug: None }
    }

    pub fn with_known_bug(mut self, property: &str, symptom: &str, tags: &[&str]) -> Self {
        let symptoms = json!([{ "subjects": ["wrong"], "property": property, "ids": [symptom] }]);
        let variant = json!({ "target": "step", "symptoms": symptoms, "tags": { "all": tags } });
        self.known_bug = Some(json!({ "id": "T1", "title": "A mutant.", "variants": [variant] }));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn build_command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.directory.path()).env("MUTANTS", self.mutants.to_string());
        command.envs(self.known_bug.as_ref().map(|known| ("KNOWN", known.to_string())));
        command
    }

    pub fn build_harness_command(&self, arguments: &str) -> Command {
        let mut command = self.build_command(std::env::current_exe().unwrap());
        command.args(shlex::split(arguments).unwrap());
        command
    }

    pub fn run(&self, arguments: &str) -> CommandOutput {
        let output = self.build_harness_command(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        CommandOutput {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    pub fn run_json(&self, arguments: &str, status: i32) -> Value {
        let output = self.run(&format!("{arguments} --json"));
        assert_eq!(output.status, status, "{}{}", output.stdout, output.stderr);
        serde_json::from_str(&output.stdout).unwrap()
    }

    /// Counts the processes whose working directory is the fixture's. Returns 0 without `/proc`.
    pub fn count_processes(&self) -> usize {
        let directory = self.directory.path().canonicalize().unwrap();
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        processes
            .filter(|entry| {
                fs::read_link(entry.path().join("cwd")).is_ok_and(|cwd| cwd == directory)
            })
            .count()
    }
}

pub fn list_finding_values<'a>(report: &'a Value, field: &str) -> Vec<&'a str> {
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding[field].as_str().unwrap())
        .collect()
}

pub fn list_files(directory: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(directory).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

pub fn wait_until(description: &str, condition: impl Fn() -> bool) {
    let is_met = (0..3000).any(|_| {
        sleep(Duration::from_millis(20));
        condition()
    });
    assert!(is_met, "timed out waiting until {description}");
}
