//! Child processes and their CPU time.

use std::{
    collections::HashMap,
    fs,
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

/// Runs `command` and returns its standard output. A non-zero exit status is an error.
pub fn capture_stdout(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// Child processes that are killed on drop.
#[derive(Default)]
pub struct ProcessSet {
    children: Vec<Child>,
    /// The last reading of each thread, so that threads that have exited still count.
    thread_nanoseconds: HashMap<PathBuf, u64>,
}

impl ProcessSet {
    pub fn spawn(&mut self, command: &mut Command) -> Result<()> {
        self.children.push(command.spawn()?);
        Ok(())
    }

    /// Returns the exit status of the first child that has exited.
    pub fn poll_exit_status(&mut self) -> Option<ExitStatus> {
        self.children.iter_mut().find_map(|child| child.try_wait().ok()?)
    }

    /// Reads the CPU time of the children and their descendants from the Linux scheduler.
    pub fn read_cpu_seconds(&mut self) -> f64 {
        let mut pids = self.children.iter().map(|child| child.id().to_string()).collect_vec();
        while let Some(pid) = pids.pop() {
            let Ok(threads) = fs::read_dir(format!("/proc/{pid}/task")) else { continue };
            for thread in threads.flatten() {
                let read = |name| fs::read_to_string(thread.path().join(name)).unwrap_or_default();
                if let Some(field) = read("schedstat").split(' ').next()
                    && let Ok(nanoseconds) = field.parse()
                {
                    self.thread_nanoseconds.insert(thread.path(), nanoseconds);
                }
                pids.extend(read("children").split_whitespace().map_into());
            }
        }
        self.thread_nanoseconds.values().sum::<u64>() as f64 / 1e9
    }
}

impl Drop for ProcessSet {
    fn drop(&mut self) {
        for child in &mut self.children {
            // Both calls fail only if the child has already exited.
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
