//! Exit statuses.

use std::process::ExitCode;

/// The exit status of every command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The command completed with no finding.
    NothingNew = 0,
    /// There is a finding, or a corrupt table.
    Finding = 1,
    /// The command failed with an error.
    Failed = 2,
    /// There is no finding, but some checks did not run.
    Incomplete = 3,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
