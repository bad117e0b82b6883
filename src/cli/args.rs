//! The command-line arguments.

use std::{num::NonZero, path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum};
use engine::{
    address::Address,
    case::Target,
    environment::CaseLimits,
    guided::GuidedEngine,
    known_bug::KnownBug,
    triage::{SavedFinding, load_saved_findings},
    worker::WorkerConfig,
};

use crate::targets;

/// Fuzzes the Lance table format: row-address remapping and whole tables.
#[derive(Parser)]
#[command(
    name = "remap-fuzz",
    version = concat!(env!("CARGO_PKG_VERSION"), " (Lance ", env!("LANCE_VERSION"), env!("LANCE_ORIGIN"), ")"),
    after_help = "Exit status: 0 no finding, 1 a finding, 2 an error, \
                  3 no finding, but some checks did not run."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Fuzz targets, and shrink what fails
    Run(RunArgs),
    /// Run saved cases and fuzzer inputs again
    Replay(ReplayArgs),
    /// Shrink a failing input or saved case, and write its reproducer
    Shrink(ShrinkArgs),
    /// Check whether a table gives wrong results, without writing to it
    Audit(AuditArgs),
    /// Trace row addresses through a table's fragment reuse index
    Trace(TraceArgs),
}

#[derive(Args)]
pub struct ReplayArgs {
    /// Files, or directories of files
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub raw: RawInputArgs,
    #[command(flatten)]
    pub common: CommonArgs,
}

#[derive(Args)]
pub struct ShrinkArgs {
    /// A libFuzzer or AFL++ artifact, or a saved case
    pub file: PathBuf,
    /// Shrink only the findings whose title or symptom contains this text
    #[arg(long, value_name = "TEXT")]
    pub only: Option<String>,
    #[command(flatten)]
    pub raw: RawInputArgs,
    #[command(flatten)]
    pub out: OutputArgs,
    #[command(flatten)]
    pub common: CommonArgs,
}

#[derive(Args)]
pub struct AuditArgs {
    /// A table's directory or URI, or a LanceDB directory of tables
    #[arg(value_name = "TABLE|DIR|URI")]
    pub table: String,
    /// The Lance that reads it: a release such as 15.0.0, `latest`, `preview`, a wheel file, a Python
    /// interpreter or `linked` [default: `linked` if built in, else the release that last wrote it]
    #[arg(long, value_name = "LANCE")]
    pub lance: Option<String>,
    /// Audit only this version, of the main branch or of --branch
    #[arg(long, value_name = "N")]
    pub version: Option<u64>,
    /// Audit only the version with this tag
    #[arg(long, value_name = "NAME", conflicts_with_all = ["version", "branch"])]
    pub tag: Option<String>,
    /// Audit only this branch, which may be `main` [default: every branch]
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// Save its fragment reuse index here as a case, which has layouts and no row data
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct TraceArgs {
    /// A table's directory, or a fragment reuse index file such as `_indices/UUID/details.binpb`
    #[arg(value_name = "TABLE|DETAILS_FILE")]
    pub source: PathBuf,
    /// Decimal, 0x… or FRAGMENT:OFFSET [default: one a line from standard input]
    #[arg(value_name = "ADDRESS")]
    pub addresses: Vec<Address>,
    /// Print `old_addr,new_addr`, with nothing after the comma for a deleted row
    #[arg(long)]
    pub csv: bool,
}

#[derive(Args)]
pub struct RunArgs {
    /// The targets to run [default: all in this build, or with --lance only `dataset`]
    #[arg(value_name = "TARGET", value_parser = targets::find_target)]
    pub targets: Vec<&'static Target>,
    /// Seconds for the whole run, split among the targets
    #[arg(long, value_name = "SECS", default_value = "60", value_parser = parse_seconds)]
    pub time: Duration,
    /// Run this many cases of each target instead
    #[arg(long, value_name = "N", conflicts_with = "time")]
    pub cases: Option<NonZero<u64>>,
    /// The seed of every case [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Worker processes [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub jobs: Option<u16>,
    /// Mark each finding on a table as old or as a regression, by a replay on this Lance
    #[arg(long, value_name = "LANCE")]
    pub baseline: Option<String>,
    /// The engine that generates the inputs
    #[arg(long, value_enum, default_value_t = EngineChoice::Random)]
    pub engine: EngineChoice,
    #[command(flatten)]
    pub out: OutputArgs,
    #[command(flatten)]
    pub common: CommonArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum EngineChoice {
    /// Seeded random input; needs nothing else
    Random,
    /// libFuzzer; needs a checkout and cargo-fuzz
    Libfuzzer,
    /// AFL++; needs a checkout and cargo-afl
    Afl,
}

impl EngineChoice {
    pub fn to_guided(self) -> Option<GuidedEngine> {
        match self {
            Self::Random => None,
            Self::Libfuzzer => Some(GuidedEngine::Libfuzzer),
            Self::Afl => Some(GuidedEngine::Afl),
        }
    }
}

#[derive(Args)]
pub struct RawInputArgs {
    /// The target of raw inputs [default: the name of their directory]
    #[arg(long, value_parser = targets::find_target)]
    pub target: Option<&'static Target>,
}

#[derive(Args)]
pub struct OutputArgs {
    /// The directory for findings and the report [default: findings, if there are any]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Label the findings that are in this directory as repeats, and add the new ones to it
    #[arg(long, value_name = "DIR")]
    pub seen: Option<PathBuf>,
}

#[derive(Args)]
pub struct CommonArgs {
    /// Suppress the findings whose saved cases are in this directory
    #[arg(long, value_name = "DIR")]
    pub known: Option<PathBuf>,
    /// The Lance for real tables: a release such as 15.0.0, `latest`, `preview`, a wheel file, a Python
    /// interpreter or `linked`. `replay` also takes a list, or a range FIRST..LAST
    #[arg(long, value_name = "LANCE")]
    pub lance: Option<String>,
    /// Report Lance's known bugs as findings
    #[arg(long)]
    pub no_known: bool,
    /// CPU seconds after which a case, or one request to a table, is a hang
    #[arg(long, value_name = "SECS", default_value_t = CaseLimits::DEFAULT.cpu_seconds,
          value_parser = |text: &str| parse_seconds(text).map(|time| time.as_secs_f64()))]
    pub timeout: f64,
    /// The memory that a worker may use
    #[arg(long, value_name = "MIB", default_value_t = CaseLimits::DEFAULT.memory_mib,
          value_parser = clap::value_parser!(u64).range(256..))]
    pub memory: u64,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("expected a number of seconds above zero")
}

impl CommonArgs {
    /// Loads the findings in the `--known` directory.
    pub fn load_accepted_findings(&self) -> anyhow::Result<Vec<SavedFinding>> {
        self.known.as_deref().map_or(Ok(Vec::new()), |directory| {
            load_saved_findings(&crate::targets::REGISTRY, directory)
        })
    }

    pub fn build_worker_config(&self, accepted: &[SavedFinding]) -> WorkerConfig {
        let limits = CaseLimits { cpu_seconds: self.timeout, memory_mib: self.memory };
        // A fatal known bug disables its subject for every case with its tags. A saved finding may
        // have too few tags for that, so it is matched only after the crash.
        let is_nonfatal = |bug: &KnownBug| !bug.is_fatal();
        let accepted =
            accepted.iter().flat_map(SavedFinding::to_known_bugs).filter(is_nonfatal).collect();
        WorkerConfig {
            limits,
            suppresses_known_bugs: !self.no_known,
            accepted_bugs: accepted,
            disabled_subjects: Vec::new(),
            backend: None,
        }
    }

    /// Returns the command that replays a case with these options, without the path of the case.
    pub fn build_replay_command(
        &self,
        target: Option<&Target>,
        config: &WorkerConfig,
    ) -> Vec<String> {
        let program = std::env::args_os().next().map(|name| name.to_string_lossy().into_owned());
        let mut arguments = vec![program.unwrap_or("remap-fuzz".into()), "replay".into()];
        let backend = config.backend.iter().filter(|_| self.lance.is_some());
        arguments.extend(backend.flat_map(|backend| ["--lance".into(), backend.argument.clone()]));
        arguments.extend(self.no_known.then(|| "--no-known".into()));
        arguments
            .extend(self.known.iter().map(|directory| format!("--known={}", directory.display())));
        arguments
            .extend(target.into_iter().flat_map(|target| ["--target".into(), target.name.into()]));
        if self.timeout != CaseLimits::DEFAULT.cpu_seconds {
            arguments.extend(["--timeout".into(), self.timeout.to_string()]);
        }
        if self.memory != CaseLimits::DEFAULT.memory_mib {
            arguments.extend(["--memory".into(), self.memory.to_string()]);
        }
        arguments
    }
}
