//! The Python child process that runs `driver.py`, for the fuzzer and for the audit.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, Write},
    os::fd::AsFd,
    path::Path,
    process::{self, Child, ChildStdin, ChildStdout, Stdio},
    time::{Duration, Instant},
};

use nix::poll::{PollFd, PollFlags, poll};
use serde::de::DeserializeOwned;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use table::backend::{Failure, FailureKind, ResourceLimits};

use crate::{
    Interpreter,
    failure::{PythonException, create_decoding_failure},
};

/// Lance writes and reads data overlays only if this environment variable is set.
pub const OVERLAY_VARIABLE: &str = "LANCE_ENABLE_UNSTABLE_DATA_OVERLAY_FILES";

const DRIVER: &str = include_str!("driver.py");
/// The result index of the last frame of a response.
const FINAL_INDEX: u32 = u32::MAX;
const POLL_MILLISECONDS: u16 = 50;
/// How often memory is sampled while frames arrive without a pause.
const MEMORY_SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
/// A blocked call uses no CPU time, so it may wait for this multiple of the CPU limit.
const WALL_TIME_FACTOR: f64 = 6.0;

/// Receives the result index and the body of each data frame, or the failure of that result.
pub type FrameVisitor<'a> = &'a mut dyn FnMut(usize, Result<Vec<u8>, Failure>);

#[derive(Clone, Copy)]
pub enum Workload<'a> {
    /// Many short calls on one core.
    Fuzzing { scratch_directory: &'a Path, core_index: usize },
    /// Reads of a user's table on all cores.
    Inspection,
}

/// The process is killed when the thread that started it exits.
pub struct ChildProcess {
    process: Child,
    requests: ChildStdin,
    responses: BufReader<ChildStdout>,
    /// The child's standard error, which has the location of a panic.
    log: File,
    /// The CPU limit applies to each frame of a response.
    pub limits: ResourceLimits,
    system: System,
    last_sample_time: Instant,
    child_cpu_seconds: f64,
    /// Set once the process has exited or was killed. Every later request returns it.
    fatal_failure: Option<Failure>,
}

/// The usage of the child and this process together.
pub struct ResourceUsage {
    cpu_seconds: f64,
    pub memory_mib: u64,
}

struct Frame {
    is_error: bool,
    index: u32,
    body: Vec<u8>,
}

impl ChildProcess {
    /// Starts `interpreter`, imports pylance, and verifies its version. It has no limits at first.
    pub fn start(interpreter: &Interpreter, workload: Workload) -> Result<Self, Failure> {
        let path = interpreter.path.display();
        let create_failure = |message| Failure { kind: FailureKind::Environment, message };
        let mut child = Self::spawn(interpreter, workload)
            .map_err(|error| create_failure(format!("cannot run {path}: {error}")))?;
        let imported = child
            .import_lance()
            .map_err(|error| create_failure(format!("{path} cannot import pylance: {error}")))?;
        interpreter.verify_version(&imported).map_err(create_failure)?;
        Ok(child)
    }

    /// Returns the version of pylance, which the first call imports.
    pub fn import_lance(&mut self) -> Result<String, Failure> {
        self.evaluate("import lance\nreply = lance.__version__")
    }

    fn spawn(interpreter: &Interpreter, workload: Workload) -> io::Result<Self> {
        let mut command = interpreter.create_command(DRIVER);
        command.arg(process::id().to_string());
        command.envs([("LANCE_LOG", "error"), ("RUST_BACKTRACE", "0"), (OVERLAY_VARIABLE, "1")]);
        match workload {
            Workload::Fuzzing { scratch_directory, core_index } => {
                command.arg(core_index.to_string()).env("TMPDIR", scratch_directory)
            }
            // Some reads would otherwise rewrite an old manifest.
            Workload::Inspection => command.env("LANCE_AUTO_MIGRATION", "false"),
        };
        let (log, system) = (tempfile::tempfile()?, System::new().map_err(io::Error::other)?);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.try_clone()?);
        let mut process = command.spawn()?;
        Ok(Self {
            requests: process.stdin.take().expect("stdin is piped"),
            responses: BufReader::new(process.stdout.take().expect("stdout is piped")),
            process,
            log,
            limits: ResourceLimits::UNLIMITED,
            system,
            last_sample_time: Instant::now(),
            child_cpu_seconds: 0.0,
            fatal_failure: None,
        })
    }

    pub fn is_running(&mut self) -> bool {
        self.fatal_failure.is_none() && matches!(self.process.try_wait(), Ok(None))
    }

    /// Returns the CPU time of the child alone.
    pub fn get_cpu_seconds(&mut self) -> f64 {
        self.sample_usage();
        self.child_cpu_seconds
    }

    /// Discards the log of earlier cases, and returns the current usage.
    pub fn start_case(&mut self) -> ResourceUsage {
        self.take_log();
        self.sample_usage()
    }

    /// Runs the Python `source`, and returns the value that it assigns to `reply`.
    pub fn evaluate<T: DeserializeOwned>(&mut self, source: &str) -> Result<T, Failure> {
        self.run(source, &[], &mut |_, _| {})
    }

    /// Like [`Self::evaluate`], with `payload` in the Python variable of that name.
    pub fn run<T: DeserializeOwned>(
        &mut self,
        source: &str,
        payload: &[u8],
        visit: FrameVisitor,
    ) -> Result<T, Failure> {
        if let Some(failure) = &self.fatal_failure {
            return Err(failure.clone());
        }
        let lengths = [source.len(), payload.len()].map(|length| (length as u64).to_le_bytes());
        let request = [lengths.as_flattened(), source.as_bytes(), payload].concat();
        self.requests.write_all(&request).map_err(|_| self.report_crash())?;
        loop {
            self.wait_for_frame()?;
            let Frame { is_error, index, body } =
                self.read_frame().map_err(|_| self.report_crash())?;
            let result = if is_error { Err(self.decode_exception(&body)) } else { Ok(body) };
            if index == FINAL_INDEX {
                return serde_json::from_slice(&result?).map_err(create_decoding_failure);
            }
            visit(index as usize, result);
        }
    }

    fn read_frame(&mut self) -> io::Result<Frame> {
        let (mut is_error, mut index, mut length) = ([0], [0; 4], [0; 8]);
        for field in [&mut is_error[..], &mut index, &mut length] {
            self.responses.read_exact(field)?;
        }
        let length = u64::from_le_bytes(length) as usize;
        // Output during the interpreter's startup would read as an enormous length.
        let mut body = Vec::new();
        body.try_reserve_exact(length)?;
        body.resize(length, 0);
        self.responses.read_exact(&mut body)?;
        Ok(Frame { is_error: is_error != [0], index: u32::from_le_bytes(index), body })
    }

    fn decode_exception(&mut self, body: &[u8]) -> Failure {
        serde_json::from_slice::<PythonException>(body)
            .map_or_else(create_decoding_failure, |error| error.into_failure(&self.take_log()))
    }

    /// Waits until the child has written, and kills it if it exceeds a limit.
    fn wait_for_frame(&mut self) -> Result<(), Failure> {
        // Most frames arrive within one poll, so the timer starts at the first sample after it.
        let mut timer_start = None;
        // Counts polls instead of reading a clock, so that a suspended process does not time out.
        let mut waited_seconds = 0.0;
        loop {
            let mut pipe = [PollFd::new(self.responses.get_ref().as_fd(), PollFlags::POLLIN)];
            let is_ready = !self.responses.buffer().is_empty()
                || poll(&mut pipe, POLL_MILLISECONDS).is_ok_and(|ready_count| ready_count > 0);
            if is_ready && self.last_sample_time.elapsed() < MEMORY_SAMPLE_INTERVAL {
                return Ok(());
            }
            let (usage, limits) = (self.sample_usage(), self.limits);
            if usage.memory_mib > limits.memory_mib {
                let message = format!(
                    "request used {} MiB of memory (limit {} MiB)",
                    usage.memory_mib, limits.memory_mib
                );
                return Err(self.kill(FailureKind::OutOfMemory, message));
            }
            if is_ready {
                return Ok(());
            }
            waited_seconds += f64::from(POLL_MILLISECONDS) / 1000.0;
            let cpu_seconds = usage.cpu_seconds - *timer_start.get_or_insert(usage.cpu_seconds);
            if cpu_seconds.max(waited_seconds / WALL_TIME_FACTOR) > limits.cpu_seconds {
                let message = format!(
                    "request timed out after {cpu_seconds:.1} s of CPU time and \
                     {waited_seconds:.1} s without a response (limit {} s of CPU time)",
                    limits.cpu_seconds
                );
                return Err(self.kill(FailureKind::Timeout, message));
            }
        }
    }

    fn sample_usage(&mut self) -> ResourceUsage {
        let [child_id, own_id] = [self.process.id(), process::id()].map(Pid::from_u32);
        // The id of a child that was reaped may belong to another process.
        let ids = if self.fatal_failure.is_some() { &[own_id][..] } else { &[own_id, child_id] };
        let fields = ProcessRefreshKind::nothing().without_tasks().with_cpu().with_memory();
        self.system.refresh_processes_specifics(ProcessesToUpdate::Some(ids), true, fields);
        self.last_sample_time = Instant::now();
        let mut usage = ResourceUsage { cpu_seconds: 0.0, memory_mib: 0 };
        for process in ids.iter().filter_map(|&id| self.system.process(id)) {
            let cpu_seconds = process.accumulated_cpu_time() as f64 / 1000.0;
            usage.cpu_seconds += cpu_seconds;
            usage.memory_mib += process.memory() >> 20;
            if process.pid() == child_id {
                self.child_cpu_seconds = cpu_seconds;
            }
        }
        usage
    }

    /// Returns the failure for a child that closed its pipes.
    fn report_crash(&mut self) -> Failure {
        self.sample_usage();
        let status = self.reap();
        let last_line = self.take_log().lines().last().map(|line| format!(" after {line:?}"));
        let message = format!("Python exited with {status}{}", last_line.unwrap_or_default());
        let kind = match FailureKind::from_message(&message) {
            Some(FailureKind::Environment) => FailureKind::Environment,
            _ => FailureKind::Crash,
        };
        self.fatal_failure.insert(Failure { kind, message }).clone()
    }

    fn kill(&mut self, kind: FailureKind, message: String) -> Failure {
        self.reap();
        self.fatal_failure.insert(Failure { kind, message }).clone()
    }

    /// Kills the process if it still runs, and returns its exit status.
    fn reap(&mut self) -> String {
        // Fails only if the process has already exited.
        let _ = self.process.kill();
        self.process.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
    }

    /// Returns and clears the child's standard error.
    fn take_log(&mut self) -> String {
        let mut bytes = Vec::new();
        // The log only adds detail to a failure, so I/O errors are ignored.
        let _ = self.log.rewind().and_then(|()| self.log.read_to_end(&mut bytes));
        let _ = self.log.set_len(0).and_then(|()| self.log.rewind());
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        self.reap();
    }
}
