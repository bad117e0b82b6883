//! The interface through which a program supplies the code under test.

use std::{any::Any, path::PathBuf, rc::Rc};

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// The CPU time and memory that one case may use.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaseLimits {
    pub cpu_seconds: f64,
    pub memory_mib: u64,
}

impl CaseLimits {
    pub const DEFAULT: Self = Self { cpu_seconds: 5.0, memory_mib: 2048 };
}

/// The backend on which the targets with [`needs_backend`](crate::case::Target) run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BackendConfig {
    /// The command-line value that selects it.
    pub argument: String,
    /// Its name in reports.
    pub label: String,
    pub version: String,
    /// Whether the release lists of known bugs apply to `version`. If not, their cases are replayed.
    pub is_release: bool,
    /// Whether it runs in a child process of the worker, which enforces the limits by itself.
    pub is_child_process: bool,
    /// The known bugs that it has, as indexes into the catalogue.
    pub known_bug_indexes: Vec<usize>,
    /// The directory in which it stores its data, if it uses the file system.
    pub scratch_directory: Option<PathBuf>,
    /// What the [`Environment`] needs to start it. The engine does not read this.
    pub settings: serde_json::Value,
}

/// The code under test inside one worker process.
pub trait Environment {
    /// Returns the resources that checks look up by type, including `backend` if it is given.
    /// A child process of the backend runs on the CPU core `core_index`.
    fn open_resources(
        &mut self,
        backend: Option<&BackendConfig>,
        limits: CaseLimits,
        core_index: usize,
    ) -> Result<Vec<Rc<dyn Any>>>;

    /// Returns the CPU time that the child processes of the current backend have used.
    fn get_child_cpu_seconds(&self) -> f64;
}
