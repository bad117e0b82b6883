//! Progress output on standard error.

use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use super::{RunLength, RunPlan};
use crate::{log_status, worker::Statistics};

const BAR_LENGTH: u64 = 1000;
/// How often progress is printed where there is no terminal.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// A progress bar on a terminal, and otherwise periodic log lines.
pub struct Progress {
    bar: ProgressBar,
    next_log: Duration,
}

impl Progress {
    pub fn start() -> Self {
        let style =
            ProgressStyle::with_template("{elapsed:>4} {bar:30} {msg}").expect("a valid template");
        Self { bar: ProgressBar::new(BAR_LENGTH).with_style(style), next_log: LOG_INTERVAL }
    }

    /// Shows that `fraction` of the work is done.
    pub fn show(&mut self, fraction: f64, message: String) {
        if self.bar.is_hidden() && self.bar.elapsed() >= self.next_log {
            log_status!("{} s: {message}", self.bar.elapsed().as_secs());
            self.next_log = self.bar.elapsed() + LOG_INTERVAL.max(self.next_log / 10);
        }
        self.bar.set_position((fraction * BAR_LENGTH as f64) as u64);
        self.bar.set_message(message);
    }

    /// Shows the progress of `plan`, given the statistics of its targets.
    pub fn show_run_status<'a>(
        &mut self,
        plan: &RunPlan,
        statistics_by_target: impl Iterator<Item = &'a Statistics>,
    ) {
        let (mut cases, mut failing) = (0, 0);
        for statistics in statistics_by_target {
            cases += statistics.cases;
            failing += statistics.failing_cases;
        }
        let fraction = match plan.length {
            RunLength::Time(time) => self.bar.elapsed().div_duration_f64(time),
            RunLength::Cases(count) => cases as f64 / count as f64 / plan.targets.len() as f64,
        };
        self.show(
            fraction,
            format!("{} cases, {} failing", HumanCount(cases), HumanCount(failing)),
        );
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
