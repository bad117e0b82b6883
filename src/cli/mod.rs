//! The commands: from arguments to a printed report and an exit status.

#[cfg(any(feature = "dataset", test))]
mod addresses;
mod args;
mod audit;
mod cases;
mod session;
#[cfg_attr(not(feature = "dataset"), path = "trace_unavailable.rs")]
mod trace;

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use args::{Cli, Command};
use clap::Parser;
use engine::{exit::Exit, known_bug::KnownBug, log_status, worker};
use remap_targets::subject::Subjects;
use serde::Serialize;

use crate::{
    environment::LanceEnvironment,
    known_bugs::list_linked_known_bugs,
    targets::{REGISTRY, counts_allocations},
};

/// The `remap-fuzz` command line, over any subjects.
pub struct Harness {
    /// The remaps under test.
    pub subjects: Subjects,
    /// The known bugs to suppress.
    pub known: Vec<KnownBug>,
}

impl Default for Harness {
    fn default() -> Self {
        Self::new(Subjects::default())
    }
}

impl Harness {
    /// Creates a harness for `subjects` that suppresses Lance's known bugs.
    pub fn new(subjects: Subjects) -> Self {
        Self { subjects, known: list_linked_known_bugs() }
    }

    /// Runs the command in the process's arguments.
    ///
    /// Workers execute the current program again, so `main` must reach this call with the same
    /// subjects each time. The program must declare the
    /// [`CountingAllocator`](crate::CountingAllocator).
    pub fn main(&self) -> ExitCode {
        let result = if worker::is_worker() {
            let mut environment = LanceEnvironment::new(self.subjects.clone());
            worker::serve(&REGISTRY, &mut environment, &self.known).map(|()| Exit::NothingNew)
        } else {
            self.execute(&Cli::parse().command)
        };
        ExitCode::from(result.unwrap_or_else(|error| {
            log_status!("error: {error:#}");
            Exit::Failed
        }))
    }

    fn execute(&self, command: &Command) -> Result<Exit> {
        ensure!(
            counts_allocations(),
            "this program must declare `remap_fuzz::CountingAllocator` as its global allocator"
        );
        ensure!(self.subjects.iter().next().is_some(), "there is no subject to test");
        match command {
            Command::Run(args) => cases::run_targets(args, self),
            Command::Replay(args) => cases::replay_cases(args, self),
            Command::Shrink(args) => cases::shrink_case(args, self),
            Command::Audit(args) => audit::run_audit(args, self),
            Command::Trace(args) => trace::run_trace(args),
        }
    }
}

/// Writes a command's result to standard output, which its reader may close early.
fn print(result: &(impl Display + Serialize), as_json: bool) -> Result<()> {
    let text =
        if as_json { serde_json::to_string_pretty(result)? + "\n" } else { result.to_string() };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            log_status!("{text}");
            Err(error).context("cannot write to standard output")
        }
        _ => Ok(()),
    }
}
