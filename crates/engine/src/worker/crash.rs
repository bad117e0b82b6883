//! Derives a finding from the exit status and log of a crashed worker.

use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

use anyhow::{Result, bail};
use nix::sys::signal::Signal::{self, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};

use super::{
    WorkerRequest,
    protocol::{CASE_MARKER, OUT_OF_MEMORY_EXIT_CODE, SUBJECT_MARKER, TIMEOUT_EXIT_CODE},
};
use crate::{
    environment::CaseLimits,
    finding::{Finding, Property},
};

/// The exit code of a Rust process whose main thread panics.
const PANIC_EXIT_CODE: i32 = 101;
/// The signals that a process raises itself. Any other comes from a user or the system.
const CRASH_SIGNALS: [Signal; 7] = [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP];

/// The termination of a worker during a request.
pub struct WorkerCrash {
    /// The index of the last case that it started, if any.
    pub case_index: Option<u64>,
    /// The finding, if the crash is attributed to a subject.
    pub finding: Option<Box<Finding>>,
}

impl WorkerCrash {
    /// Parses the exit `status` and the standard error `log` of a worker that did not finish
    /// `request`.
    pub fn parse(status: ExitStatus, log: &str, request: &WorkerRequest) -> Result<Self> {
        let is_crash = |signal| CRASH_SIGNALS.iter().any(|&crash| crash as i32 == signal);
        let is_killed_externally = status.signal().is_some_and(|signal| !is_crash(signal));
        let Some((index, log)) = split_at_last_marker(log, CASE_MARKER) else {
            if status.signal().is_none() {
                bail!("a worker ended before its first case ({status}): {}", log.trim());
            }
            return Ok(Self { case_index: None, finding: None });
        };
        // Panics of subjects are caught, so this is a bug in the harness.
        if status.code() == Some(PANIC_EXIT_CODE) {
            let log_tail =
                split_at_last_marker(log, SUBJECT_MARKER).map_or(log, |(_, rest)| rest).trim();
            bail!("the harness failed on case {index} of `{}`: {log_tail}", request.target);
        }
        let build_finding = |(subject, log_tail): (&str, &str)| {
            let mut finding = classify_crash(status, log_tail.trim(), request.config.limits);
            finding.target.clone_from(&request.target);
            finding.cause.subject = subject.to_owned();
            finding
        };
        let finding = split_at_last_marker(log, SUBJECT_MARKER)
            .filter(|_| !is_killed_externally)
            .map(build_finding);
        Ok(Self { case_index: Some(index.parse()?), finding })
    }
}

/// Returns the rest of the last line with `marker`, and the text after that line.
fn split_at_last_marker<'a>(log: &'a str, marker: &str) -> Option<(&'a str, &'a str)> {
    log.rsplit_once(marker)?.1.split_once('\n')
}

fn classify_crash(status: ExitStatus, log_tail: &str, limits: CaseLimits) -> Box<Finding> {
    let CaseLimits { cpu_seconds, memory_mib } = limits;
    let build_memory_finding = |got: &str| {
        Finding::new(Property::BoundedMemory, format!("at most {memory_mib} MiB (--memory)"), got)
    };
    match status.code() {
        Some(TIMEOUT_EXIT_CODE) => Finding::new(
            Property::NoHang,
            format!("completion within {cpu_seconds} s of CPU time (--timeout)"),
            "a timeout",
        ),
        Some(OUT_OF_MEMORY_EXIT_CODE) => build_memory_finding("more memory than the limit"),
        _ => match log_tail.lines().find(|line| line.starts_with("memory allocation of")) {
            Some(line) => build_memory_finding(line),
            None => {
                let last_line = log_tail
                    .lines()
                    .last()
                    .map_or(String::new(), |line| format!(" after {line:?}"));
                Finding::new(Property::NoAbort, "a normal return", format!("{status}{last_line}"))
                    .with_symptom(status.to_string())
            }
        },
    }
}
