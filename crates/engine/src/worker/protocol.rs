//! The messages between a worker and its parent, one JSON value per line.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Statistics, WorkerConfig};
use crate::finding::Finding;

/// The environment variable with the process id of a worker's parent.
pub const WORKER_VARIABLE: &str = "REMAP_FUZZ_WORKER";
/// The environment variable with the index of the core for a worker's child process.
pub const CORE_VARIABLE: &str = "REMAP_FUZZ_CORE";
/// The prefix of a reply on standard output, to which a subject may also print.
pub const REPLY_MARKER: &str = "\u{1}reply ";
/// The prefixes of the lines on standard error that identify the running case and subject.
pub const CASE_MARKER: &str = "\u{1}case ";
pub const SUBJECT_MARKER: &str = "\u{1}subject ";
/// The exit codes of a worker that exceeds a limit.
pub const TIMEOUT_EXIT_CODE: i32 = 70;
pub const OUT_OF_MEMORY_EXIT_CODE: i32 = 71;

#[derive(Debug, Serialize, Deserialize)]
pub struct WorkerRequest {
    pub config: WorkerConfig,
    pub target: String,
    pub job: WorkerJob,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum WorkerJob {
    Random {
        seed: u64,
        cases: Range<u64>,
    },
    /// A JSON document with the field `case`.
    Case(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum WorkerReply {
    Found { index: u64, finding: Box<Finding> },
    Done(Statistics),
}
