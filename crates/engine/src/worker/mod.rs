//! Runs cases in worker processes, under limits on CPU time and memory.

mod config;
mod crash;
mod known_bugs;
mod process;
mod protocol;
mod reproduction;
mod serve;
mod statistics;
mod watchdog;

pub use config::WorkerConfig;
pub(crate) use process::RequestOutcome;
pub use process::{CaseResult, Worker};
pub(crate) use protocol::{WorkerJob, WorkerRequest};
pub use reproduction::ReproductionResult;
pub use serve::{is_worker, serve};
pub use statistics::Statistics;
pub(crate) use statistics::{StatisticsCollector, add_counts};
pub(crate) use watchdog::get_process_cpu_seconds;
pub use watchdog::restart_timer;
