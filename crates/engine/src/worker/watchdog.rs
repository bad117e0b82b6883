//! Terminates a worker when a case exceeds a limit or the parent exits.

use std::{
    io::{self, Write},
    os::unix::process::parent_id,
    process,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use nix::sys::{
    resource::{Usage, UsageWho, getrusage},
    time::TimeValLike,
};

use super::{
    WorkerConfig,
    protocol::{OUT_OF_MEMORY_EXIT_CODE, SUBJECT_MARKER, TIMEOUT_EXIT_CODE},
};
use crate::{
    case::AnyCase,
    check::{CheckContext, Verdict},
    environment::CaseLimits,
};

const TICK_INTERVAL: Duration = Duration::from_millis(10);
/// A blocked case uses no CPU time, so its wall time is limited to this multiple of the CPU limit.
const WALL_TIME_FACTOR: f64 = 6.0;

/// The case that is running.
#[derive(Clone, Copy)]
pub struct ActiveCase {
    limits: CaseLimits,
    pub subject: Option<&'static str>,
    /// A backend in a child process limits the time spent waiting for it.
    has_child: bool,
    /// Counted by the watchdog, so that time in which the process is suspended does not count.
    tick_count: u32,
    cpu_seconds_at_first_tick: Option<f64>,
    /// The multiple of the CPU limit that applies since the last [`restart_timer`].
    timeout_factor: f64,
}

static ACTIVE_CASE: Mutex<Option<ActiveCase>> = Mutex::new(None);

/// On Linux a process inherits the peak memory of its parent, which no case caused.
static INHERITED_PEAK_MIB: LazyLock<u64> = LazyLock::new(|| get_peak_mib(&get_resource_usage()));

pub fn lock_active_case() -> MutexGuard<'static, Option<ActiveCase>> {
    ACTIVE_CASE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts the thread that enforces the limits, and exits when the process `parent_process_id` does.
pub fn start_watchdog(parent_process_id: u32) {
    LazyLock::force(&INHERITED_PEAK_MIB);
    thread::spawn(move || {
        while parent_id() == parent_process_id {
            thread::sleep(TICK_INTERVAL);
            lock_active_case().iter_mut().for_each(ActiveCase::tick);
        }
        process::exit(1);
    });
}

/// Runs `case`, and terminates the process if it exceeds the limits of `config`.
pub fn run_under_watchdog(
    case: &dyn AnyCase,
    context: CheckContext,
    config: &WorkerConfig,
) -> Verdict {
    *lock_active_case() = Some(ActiveCase {
        limits: config.limits,
        subject: None,
        has_child: config.has_child_backend(),
        tick_count: 0,
        cpu_seconds_at_first_tick: None,
        timeout_factor: 1.0,
    });
    let verdict = case.run(context);
    // A memory peak between two ticks must not be attributed to a later case.
    lock_active_case().take().inspect(|case| case.check_memory(&get_resource_usage()));
    verdict
}

/// Gives the running case `timeout_factor` times its CPU limit from now on. A target whose cases
/// are long sequences of requests calls this before each, so that only a single request can hang.
pub fn restart_timer(timeout_factor: f64) {
    if let Some(case) = &mut *lock_active_case() {
        (case.tick_count, case.cpu_seconds_at_first_tick) = (0, None);
        case.timeout_factor = timeout_factor;
    }
}

/// Returns the CPU time of this process, without its children.
pub fn get_process_cpu_seconds() -> f64 {
    sum_cpu_seconds(&get_resource_usage())
}

pub fn write_marker(marker: &str, value: impl std::fmt::Display) {
    // A single write keeps the line whole. An error cannot be reported anywhere.
    let _ = io::stderr().write_all(format!("{marker}{value}\n").as_bytes());
}

fn get_resource_usage() -> Usage {
    getrusage(UsageWho::RUSAGE_SELF).expect("a process can read its own usage")
}

fn sum_cpu_seconds(usage: &Usage) -> f64 {
    (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
}

fn get_peak_mib(usage: &Usage) -> u64 {
    usage.max_rss() as u64 >> if cfg!(target_os = "macos") { 20 } else { 10 }
}

impl ActiveCase {
    fn tick(&mut self) {
        let usage = get_resource_usage();
        self.check_memory(&usage);
        self.tick_count += u32::from(!self.has_child);
        let now = sum_cpu_seconds(&usage);
        let cpu_seconds = now - *self.cpu_seconds_at_first_tick.get_or_insert(now);
        let scaled_wall_seconds =
            (TICK_INTERVAL * self.tick_count).as_secs_f64() / WALL_TIME_FACTOR;
        if cpu_seconds.max(scaled_wall_seconds) > self.limits.cpu_seconds * self.timeout_factor {
            self.terminate(TIMEOUT_EXIT_CODE);
        }
    }

    fn check_memory(&self, usage: &Usage) {
        if get_peak_mib(usage) > self.limits.memory_mib.max(*INHERITED_PEAK_MIB) {
            self.terminate(OUT_OF_MEMORY_EXIT_CODE);
        }
    }

    fn terminate(&self, status: i32) -> ! {
        self.subject.inspect(|subject| write_marker(SUBJECT_MARKER, subject));
        process::exit(status)
    }
}
