//! One process of an engine: its command line and its output files.

use std::{
    fmt,
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
};

use anyhow::{Context, Result};
use itertools::Itertools;
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use walkdir::WalkDir;

use crate::{campaign::RunLength, case::Target, environment::CaseLimits};

/// An engine limits wall time, and its binary is slower than a worker.
const TIMEOUT_FACTOR: f64 = 2.0;
/// AFL++ limits address space, of which threads and the allocator reserve far more than they use.
const RESERVED_MIB: u64 = 4096;
const AFL_ENVIRONMENT_FLAGS: [&str; 7] = [
    // These four let it run on a host that is not tuned for AFL++.
    "AFL_SKIP_CPUFREQ",
    "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES",
    "AFL_NO_AFFINITY",
    "AFL_NO_UI",
    // The run has replayed the corpus already.
    "AFL_IGNORE_SEED_PROBLEMS",
    "AFL_FAST_CAL",
    "AFL_DISABLE_TRIM",
];

/// A coverage-guided engine.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum GuidedEngine {
    Libfuzzer,
    Afl,
}

impl fmt::Display for GuidedEngine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::Afl { "AFL++" } else { "libFuzzer" })
    }
}

/// The parameters of an engine for one target.
pub struct EngineSetup<'a> {
    pub engine: GuidedEngine,
    pub target: &'static Target,
    pub binary: &'a Path,
    pub corpus: PathBuf,
    /// The working directory, in which the engine writes its files.
    pub directory: &'a Path,
    pub limits: CaseLimits,
}

/// The reason that an engine saved an input as an artifact.
#[derive(Clone, Copy, PartialEq)]
pub enum ArtifactKind {
    Crash,
    LimitExceeded,
}

impl EngineSetup<'_> {
    /// Starts the process with the given `number`, which runs for `length`.
    pub fn start(
        &self,
        number: u64,
        seed: u32,
        length: RunLength,
        variable: (&str, String),
    ) -> Result<EngineProcess> {
        let timeout = (self.limits.cpu_seconds * TIMEOUT_FACTOR).ceil() as u64;
        // Each engine takes whole seconds. The run itself stops it on time.
        let (is_time, amount) = match length {
            RunLength::Time(time) => (true, time.as_secs() + 1),
            RunLength::Cases(cases) => (false, cases),
        };
        let mut command;
        if self.engine == GuidedEngine::Libfuzzer {
            command = Command::new(self.binary);
            command.arg(&self.corpus).args([
                format!("-seed={}", seed.max(1)),
                format!("-{}={amount}", if is_time { "max_total_time" } else { "runs" }),
                format!("-timeout={timeout}"),
                format!("-rss_limit_mb={}", self.limits.memory_mib),
            ]);
        } else {
            command = Command::new("cargo");
            command.args(["afl", "fuzz", "-c", "-", "-o", ".", "-i"]).arg(&self.corpus).args([
                format!("-Sjob{number}"),
                format!("-s{seed}"),
                format!("-{}{amount}", if is_time { 'V' } else { 'E' }),
                format!("-t{}", timeout * 1000),
                format!("-m{}", self.limits.memory_mib + RESERVED_MIB),
            ]);
            command.arg("--").arg(self.binary).arg(self.target.name);
            command.envs(AFL_ENVIRONMENT_FLAGS.map(|name| (name, "1")));
        }
        let log = self.directory.join(format!("job{number}.log"));
        let output = File::create(&log)?;
        command.current_dir(self.directory).envs([variable]).process_group(0);
        let started =
            command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn();
        Ok(EngineProcess {
            child: started.with_context(|| format!("cannot start {}", self.engine))?,
            log,
        })
    }

    /// Lists the inputs that the engine has saved as artifacts.
    pub fn list_artifacts(&self) -> Vec<(PathBuf, ArtifactKind)> {
        let classify = |path: PathBuf| {
            let name = path.file_name()?.to_str()?;
            let kind = match self.engine {
                GuidedEngine::Libfuzzer => name.split_once('-')?.0,
                GuidedEngine::Afl => {
                    name.strip_prefix("id:").and(path.parent()?.file_name()?.to_str())?
                }
            };
            match kind {
                "crash" | "crashes" => Some((path, ArtifactKind::Crash)),
                "timeout" | "oom" | "hangs" => Some((path, ArtifactKind::LimitExceeded)),
                _ => None,
            }
        };
        let walk = WalkDir::new(self.directory).sort_by_file_name().into_iter();
        let entries = walk.filter_entry(|entry| entry.file_name() != "queue").flatten();
        entries.filter_map(|entry| classify(entry.into_path())).collect()
    }

    /// Lists the inputs that AFL++ has added to its copies of the corpus.
    pub fn list_queued_inputs(&self) -> Vec<PathBuf> {
        let files = list_files(self.directory).filter(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            path.parent().is_some_and(|directory| directory.ends_with("queue"))
                && !name.contains("orig:")
        });
        files.collect()
    }
}

/// Lists the files under `directory`.
pub fn list_files(directory: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(directory).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path())
}

/// A running engine, which is stopped when this is dropped.
pub struct EngineProcess {
    child: Child,
    log: PathBuf,
}

impl EngineProcess {
    pub fn poll_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Returns the last lines of its output.
    pub fn read_log_tail(&self) -> String {
        let log = fs::read(&self.log).unwrap_or_default();
        String::from_utf8_lossy(&log).lines().tail(20).join("\n")
    }
}

impl Drop for EngineProcess {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            // Unlike SIGKILL, SIGINT lets AFL++ stop its children and free its shared memory.
            let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGINT);
            let _ = self.child.wait();
        }
    }
}
