//! The file through which an engine's binaries report statistics and findings to `remap-fuzz run`.

use std::{
    fs::File,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    case::AnyCase,
    check::CheckContext,
    known_bug::KnownBug,
    registry::Registry,
    triage::{Deduplicator, SavedCase},
    worker::{Statistics, StatisticsCollector, WorkerConfig, get_process_cpu_seconds},
};

/// The environment variable with the journal's path and the worker configuration.
const JOURNAL_VARIABLE: &str = "REMAP_FUZZ_JOURNAL";
/// A binary can be killed at any time, so at most one case in this many is left unreported.
const REPORT_CASE_RATIO: u64 = 64;
/// The longest time between two reports.
const REPORT_INTERVAL: Duration = Duration::from_secs(2);

/// One line of a journal.
#[derive(Serialize, Deserialize)]
pub enum JournalEntry {
    Statistics(Statistics),
    /// The text of a saved case.
    Failing(String),
}

/// The writing side of a journal, in an engine's binary.
pub struct JournalWriter {
    file: File,
    config: WorkerConfig,
    known: Option<Vec<KnownBug>>,
    deduplicator: Deduplicator,
    unreported: StatisticsCollector,
    reported_cases: u64,
    reported_cpu_seconds: f64,
    reported_at: Instant,
}

impl JournalWriter {
    pub fn from_environment() -> Option<Self> {
        let (path, config): (PathBuf, _) =
            serde_json::from_str(&std::env::var(JOURNAL_VARIABLE).ok()?)
                .expect("`remap-fuzz run` sets the variable");
        Some(Self {
            file: File::options().append(true).open(path).expect("the journal exists"),
            config,
            known: None,
            deduplicator: Deduplicator::default(),
            unreported: StatisticsCollector::default(),
            reported_cases: 0,
            reported_cpu_seconds: 0.0,
            reported_at: Instant::now(),
        })
    }

    /// Runs `case` with the run's configuration, and reports the result.
    pub fn run(&mut self, registry: &Registry, case: &dyn AnyCase, context: CheckContext) {
        let known = self
            .known
            .get_or_insert_with(|| self.config.list_suppressed_bugs(registry, context.known));
        let verdict = case.run(CheckContext {
            known,
            enter_subject: &|name| self.config.is_subject_enabled(name),
            ..context
        });
        if verdict
            .findings
            .iter()
            .filter_map(|finding| self.deduplicator.insert_if_new(finding))
            .count()
            > 0
        {
            self.write(&JournalEntry::Failing(SavedCase::json(case, "")));
        }
        self.unreported.add_verdict(&verdict);
        if self.unreported.case_count() > self.reported_cases / REPORT_CASE_RATIO
            || self.reported_at.elapsed() > REPORT_INTERVAL
        {
            let mut statistics = std::mem::take(&mut self.unreported).into_statistics();
            statistics.cpu_seconds = get_process_cpu_seconds() - self.reported_cpu_seconds;
            self.reported_cpu_seconds += statistics.cpu_seconds;
            (self.reported_cases, self.reported_at) =
                (self.reported_cases + statistics.cases, Instant::now());
            self.write(&JournalEntry::Statistics(statistics));
        }
    }

    fn write(&mut self, entry: &JournalEntry) {
        // A single write keeps lines from interleaving. The leading newline ends any torn line.
        let line = format!("\n{}\n", serde_json::to_string(entry).expect("entries serialize"));
        self.file.write_all(line.as_bytes()).expect("the journal is writable");
    }
}

/// The reading side of a journal, in `remap-fuzz run`.
pub struct JournalReader {
    path: PathBuf,
    file: BufReader<File>,
    line: String,
}

impl JournalReader {
    pub fn create(path: &Path) -> Result<Self> {
        File::create(path)?;
        Ok(Self { path: path.into(), file: BufReader::new(File::open(path)?), line: String::new() })
    }

    /// Returns the name and value of the variable that makes a binary write to this journal.
    pub fn build_environment_variable(
        &self,
        config: &WorkerConfig,
    ) -> Result<(&'static str, String)> {
        Ok((JOURNAL_VARIABLE, serde_json::to_string(&(&self.path, config))?))
    }

    /// Returns the next entry, if one has been written.
    pub fn read_entry(&mut self) -> Result<Option<JournalEntry>> {
        while self.file.read_line(&mut self.line)? > 0 && self.line.ends_with('\n') {
            // An engine may kill its binary in the middle of a line.
            if let Ok(entry) = serde_json::from_str(&std::mem::take(&mut self.line)) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }
}
