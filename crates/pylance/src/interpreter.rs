//! A Python interpreter, and the pylance that it must import.

use std::{path::PathBuf, process::Command};

use semver::Version;
use serde::{Deserialize, Serialize};

use crate::install::parse_release;

/// `-c` puts the working directory first on `sys.path`, as an empty entry. This removes it before
/// any import, and runs the program in the first argument. `-P` would need Python 3.11.
const BOOTSTRAP: &str = "import sys; sys.path[:] = filter(None, sys.path); exec(sys.argv.pop(1))";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interpreter {
    pub path: PathBuf,
    /// Whether it ignores `PYTHON*` variables and the user's site directory. An environment that
    /// we installed does. A user's interpreter imports what it would import in their shell.
    pub is_isolated: bool,
    /// The version that every child must import. `None` until it is known.
    pub release: Option<Version>,
}

impl Interpreter {
    /// Returns a user's own interpreter.
    pub fn from_path(path: PathBuf) -> Self {
        Self { path, is_isolated: false, release: None }
    }

    /// Returns a command that runs `program`, and imports nothing from the working directory.
    pub(crate) fn create_command(&self, program: &str) -> Command {
        let mut command = Command::new(&self.path);
        command.args(self.is_isolated.then_some("-I")).args(["-c", BOOTSTRAP, program]);
        command
    }

    pub(crate) fn verify_version(&self, imported: &str) -> Result<(), String> {
        match &self.release {
            Some(expected) if parse_release(imported).as_ref() != Some(expected) => Err(format!(
                "{} imported pylance {imported}, expected {expected}",
                self.path.display()
            )),
            _ => Ok(()),
        }
    }
}
