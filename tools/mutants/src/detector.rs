//! The three ways to detect a mutant, each timed in CPU seconds until its first failure.

use std::{
    collections::HashSet,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{layer::SourceFile, process::ProcessSet, scratch::ScratchWorkspace, switch};

/// A search also times out when its wall-clock time exceeds this multiple of the CPU limit.
const WALL_CLOCK_FACTOR: f64 = 10.0;
/// This target measures time, so only the built-in engine runs it.
const TIMING_TARGET: &str = "id_cost";
/// The CPU time for which a fuzzer must run without a failure when no mutant is active.
const BASELINE_SECONDS: f64 = 2.0;
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(1);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Between those bounds, the poll interval is the elapsed time divided by this.
const POLL_INTERVAL_DIVISOR: u32 = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, ValueEnum, Serialize, Deserialize)]
pub enum Detector {
    /// The built-in engine
    Random,
    /// libFuzzer, from an empty corpus
    Libfuzzer,
    /// Lance's own tests of the file
    Tests,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum DetectionResult {
    Detected {
        cpu_seconds: f64,
        symptom: String,
    },
    Missed,
    /// The mutant does not compile.
    Unviable,
}

/// A detector that is built for the mutants of one file.
pub enum BuiltDetector {
    Random { executable: PathBuf, targets: &'static [&'static str] },
    Libfuzzer { executables: Vec<PathBuf> },
    Tests { executable: PathBuf, working_directory: PathBuf, arguments: Vec<String> },
}

impl Detector {
    pub fn get_display_name(self) -> &'static str {
        match self {
            Self::Random => "Built-in engine",
            Self::Libfuzzer => "libFuzzer",
            Self::Tests => "Lance's tests",
        }
    }

    /// Builds the detector for `file`. `harness` is the `remap-fuzz` executable.
    pub fn build(
        self,
        workspace: &ScratchWorkspace,
        file: &SourceFile,
        harness: &Path,
    ) -> Result<BuiltDetector> {
        Ok(match self {
            Self::Random => {
                BuiltDetector::Random { executable: harness.into(), targets: file.targets }
            }
            Self::Libfuzzer => {
                let targets = file.targets.iter().filter(|&&target| target != TIMING_TARGET);
                let executables = targets.map(|target| workspace.build_libfuzzer(target));
                BuiltDetector::Libfuzzer { executables: executables.try_collect()? }
            }
            Self::Tests => BuiltDetector::Tests {
                executable: workspace.build_tests(file)?,
                working_directory: workspace.get_package_directory(file.package),
                arguments: file.test_filters.iter().copied().map_into().collect(),
            },
        })
    }
}

impl BuiltDetector {
    /// Ensures that the detector reports nothing when no mutant is active.
    pub fn verify_baseline(&mut self, seed: u32) -> Result<()> {
        if let Self::Tests { executable, working_directory, arguments } = self {
            // Some tests read files that the released crate lacks. They are skipped from now on.
            let mut command = Command::new(executable);
            let output = command.args(&*arguments).current_dir(working_directory).output()?;
            let stdout = String::from_utf8(output.stdout)?;
            ensure!(stdout.contains("... ok"), "no test passes:\n{stdout}");
            arguments.extend(parse_failed_tests(&stdout).map(|name| format!("--skip={name}")));
        } else if let DetectionResult::Detected { symptom, .. } =
            self.detect_mutant(None, seed, BASELINE_SECONDS)?
        {
            bail!("the detector reports a failure with no mutant active: {symptom}");
        }
        Ok(())
    }

    /// Runs with `mutant_id` active, for up to `cpu_limit` seconds.
    pub fn detect_mutant(
        &self,
        mutant_id: Option<usize>,
        seed: u32,
        cpu_limit: f64,
    ) -> Result<DetectionResult> {
        let directory = tempfile::tempdir()?;
        let log_path = directory.path().join("log");
        let log = File::options().create(true).append(true).open(&log_path)?;
        let read_log = || String::from_utf8_lossy_owned(fs::read(&log_path).unwrap_or_default());
        let mut processes = ProcessSet::default();
        for mut command in self.build_commands(directory.path(), seed) {
            command.envs(mutant_id.map(|id| (switch::MUTANT_VARIABLE, id.to_string())));
            command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
            processes.spawn(&mut command)?;
        }
        let start = Instant::now();
        let mut replayed_cases = HashSet::new();
        loop {
            let interval = start.elapsed() / POLL_INTERVAL_DIVISOR;
            thread::sleep(interval.clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL));
            let cpu_seconds = processes.read_cpu_seconds();
            let exit_status = processes.poll_exit_status();
            let timed_out = cpu_seconds > cpu_limit
                || start.elapsed().as_secs_f64() > cpu_limit * WALL_CLOCK_FACTOR;
            let symptom = match (self, exit_status) {
                (Self::Random { executable, .. }, None) => {
                    let findings = directory.path().join("findings/unshrunk");
                    find_mutant_finding(executable, &findings, &mut replayed_cases)
                }
                (Self::Libfuzzer { .. }, None) => None,
                (Self::Libfuzzer { .. }, Some(_))
                    if let Some(cause) = parse_libfuzzer_failure(&read_log()) =>
                {
                    Some(cause)
                }
                (Self::Tests { .. }, Some(status)) if status.success() => {
                    return Ok(DetectionResult::Missed);
                }
                (Self::Tests { .. }, _) => {
                    let failed_test = parse_failed_tests(&read_log()).next().map(str::to_owned);
                    failed_test
                        .or(exit_status.map(|status| status.to_string()))
                        .or(timed_out.then(|| "a test timed out".to_owned()))
                }
                (_, Some(status)) => bail!("the harness failed ({status}):\n{}", read_log()),
            };
            match symptom {
                Some(symptom) => return Ok(DetectionResult::Detected { cpu_seconds, symptom }),
                None if timed_out => return Ok(DetectionResult::Missed),
                None => {}
            }
        }
    }

    fn build_commands(&self, scratch_directory: &Path, seed: u32) -> Vec<Command> {
        match self {
            Self::Random { executable, targets } => {
                let mut command = Command::new(executable);
                command.current_dir(scratch_directory).arg("run").args(*targets);
                command.args(["--jobs", "1", "--time", "86400", "--seed", &seed.to_string()]);
                vec![command]
            }
            // The targets run concurrently, and their CPU times are summed.
            Self::Libfuzzer { executables } => {
                let build_command = |executable| {
                    let mut command = Command::new(executable);
                    command.current_dir(scratch_directory);
                    command.args([&format!("-seed={seed}"), "-timeout=10"]);
                    command
                };
                executables.iter().map(build_command).collect()
            }
            Self::Tests { executable, working_directory, arguments } => {
                let mut command = Command::new(executable);
                command.current_dir(working_directory).args(arguments).arg("--test-threads=1");
                vec![command]
            }
        }
    }
}

fn parse_failed_tests(output: &str) -> impl Iterator<Item = &str> {
    output
        .lines()
        .filter_map(|line| line.strip_suffix("FAILED")?.strip_prefix("test ")?.split(' ').next())
}

/// Returns the line that identifies the failure, if libFuzzer saved a failing input.
fn parse_libfuzzer_failure(log: &str) -> Option<String> {
    let is_cause = |line: &&str| line.starts_with("DEDUP_TOKEN") || line.starts_with("SUMMARY");
    log.contains("Test unit written to")
        .then(|| log.lines().find(is_cause).unwrap_or_default().to_owned())
}

/// Returns the note of a saved case in `findings` that passes when no mutant is active. A case that
/// still fails shows an unrecorded bug of Lance, and must not count as a detection.
fn find_mutant_finding(
    harness: &Path,
    findings: &Path,
    replayed_cases: &mut HashSet<PathBuf>,
) -> Option<String> {
    for entry in fs::read_dir(findings).ok()?.flatten() {
        let path = entry.path();
        if !replayed_cases.insert(path.clone()) {
            continue;
        }
        let replay = Command::new(harness).arg("replay").arg(&path).output();
        if replay.is_ok_and(|output| output.status.success()) {
            let case: serde_json::Value = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
            return case["note"].as_str().map(str::to_owned);
        }
    }
    None
}
