//! The parent's side of a worker process.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{BufRead, BufReader, Read, Seek, Write},
    os::unix::process::CommandExt,
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use anyhow::{Context, Result};
use serde::Serialize;

use super::{
    Statistics, WorkerConfig, WorkerJob, WorkerRequest,
    crash::WorkerCrash,
    protocol::{CORE_VARIABLE, REPLY_MARKER, WORKER_VARIABLE, WorkerReply},
};
use crate::{case::AnyCase, finding::Finding, triage::FailingCase};

/// A worker process, which is started on demand and restarted after a crash.
pub struct Worker {
    process: Option<WorkerProcess>,
    core_index: usize,
}

impl Default for Worker {
    fn default() -> Self {
        static WORKER_COUNT: AtomicUsize = AtomicUsize::new(0);
        // Cores are assigned round-robin. The process id offsets concurrent commands.
        Self {
            process: None,
            core_index: std::process::id() as usize + WORKER_COUNT.fetch_add(1, Relaxed),
        }
    }
}

/// The outcome of a request.
pub enum RequestOutcome {
    Completed(Statistics),
    Crashed(WorkerCrash),
}

/// The statistics and findings of one case.
pub struct CaseResult {
    pub statistics: Statistics,
    pub findings: Vec<Finding>,
}

impl CaseResult {
    fn has_crashed(&self) -> bool {
        self.statistics.unchecked_cases > 0 || self.findings.iter().any(Finding::is_worker_crash)
    }
}

struct WorkerProcess {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    /// Its standard error. A file, so that a write never blocks or wakes the parent.
    log: File,
}

impl Worker {
    /// Sends `request`, and calls `on_finding` with the case index of each finding as it arrives.
    pub fn send_request(
        &mut self,
        request: &WorkerRequest,
        mut on_finding: impl FnMut(u64, Finding),
    ) -> Result<RequestOutcome> {
        let mut process = match self.process.take() {
            Some(process) => process,
            None => WorkerProcess::start(self.core_index).context("cannot start a worker")?,
        };
        process.log.set_len(0)?;
        process.log.rewind()?;
        let line = serde_json::to_string(request)? + "\n";
        // A write fails only if the worker has exited, and its status then gives the reason.
        let _ = process.requests.write_all(line.as_bytes());
        for line in (&mut process.replies).split(b'\n') {
            let line = line?;
            let text = String::from_utf8_lossy(&line);
            let Some((_, reply)) = text.split_once(REPLY_MARKER) else { continue };
            let reply = match serde_json::from_str(reply) {
                // The worker crashed while it wrote the line.
                Err(error) if error.is_eof() => continue,
                reply => reply?,
            };
            match reply {
                WorkerReply::Found { index, finding } => on_finding(index, *finding),
                WorkerReply::Done(statistics) => {
                    self.process = Some(process);
                    return Ok(RequestOutcome::Completed(statistics));
                }
            }
        }
        let status = process.child.wait()?;
        let mut log = Vec::new();
        process.log.rewind()?;
        process.log.read_to_end(&mut log)?;
        WorkerCrash::parse(status, &String::from_utf8_lossy(&log), request)
            .map(RequestOutcome::Crashed)
    }

    /// Makes the next request start a new process.
    pub fn restart(&mut self) {
        self.process = None;
    }

    /// Runs `case`. A crash counts only if it recurs in a new worker.
    pub fn check(&mut self, case: &dyn AnyCase, config: &WorkerConfig) -> Result<CaseResult> {
        let case_result = self.check_once(case, config)?;
        if case_result.has_crashed() { self.confirm_crash(case, config) } else { Ok(case_result) }
    }

    /// Runs `case`, which crashed a worker, in a new worker. The first worker may have been killed,
    /// or may have exceeded a limit because of earlier cases.
    pub fn confirm_crash(
        &mut self,
        case: &dyn AnyCase,
        config: &WorkerConfig,
    ) -> Result<CaseResult> {
        self.restart();
        let mut case_result = self.check_once(case, config)?;
        case_result.statistics.unconfirmed_crashes += u64::from(!case_result.has_crashed());
        Ok(case_result)
    }

    /// Returns the tags of a case that crashes its worker: the features that it reaches with the
    /// crashing subject disabled.
    pub fn collect_crash_tags(
        &mut self,
        failing_case: &FailingCase,
        config: &WorkerConfig,
    ) -> Result<BTreeSet<String>> {
        let config = WorkerConfig {
            disabled_subjects: vec![failing_case.finding.cause.subject.clone()],
            ..config.clone()
        };
        Ok(self.check(&*failing_case.case, &config)?.statistics.features.into_keys().collect())
    }

    /// Runs `case` once, without confirming a crash.
    pub fn check_once(&mut self, case: &dyn AnyCase, config: &WorkerConfig) -> Result<CaseResult> {
        #[derive(Serialize)]
        struct CaseDocument<'a> {
            case: &'a dyn AnyCase,
        }
        let job = WorkerJob::Case(serde_json::to_string(&CaseDocument { case })?);
        let request =
            WorkerRequest { config: config.clone(), target: case.target().to_owned(), job };
        let mut findings = Vec::new();
        let statistics = match self.send_request(&request, |_, finding| findings.push(finding))? {
            RequestOutcome::Completed(statistics) => statistics,
            RequestOutcome::Crashed(WorkerCrash { finding: Some(finding), .. }) => {
                findings = vec![*finding];
                Statistics::for_crashed_case()
            }
            RequestOutcome::Crashed(_) => Statistics::for_unchecked_case(),
        };
        Ok(CaseResult { statistics, findings })
    }
}

impl WorkerProcess {
    fn start(core_index: usize) -> Result<Self> {
        let log = tempfile::tempfile()?;
        let mut child = Command::new(get_current_executable()?)
            .env(WORKER_VARIABLE, std::process::id().to_string())
            .env(CORE_VARIABLE, core_index.to_string())
            // Only the parent handles Ctrl-C.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log.try_clone()?)
            .spawn()?;
        let requests = child.stdin.take().context("no standard input")?;
        let replies = BufReader::new(child.stdout.take().context("no standard output")?);
        Ok(Self { child, requests, replies, log })
    }
}

/// On Linux the path refers to the running program even if a build replaces its file.
fn get_current_executable() -> std::io::Result<std::path::PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        // Both calls fail only if the process has already exited.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
