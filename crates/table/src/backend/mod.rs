//! The interface to a real Lance. A backend only translates calls: it generates and checks nothing.

mod assertion;
mod call;
mod capability;
pub mod inspect;
pub mod manifest;

pub use assertion::{AllowedError, Assertion};
pub use call::*;
pub use capability::{Capabilities, Capability};

/// The system columns, which a scan can name beside the table's own.
pub const ROW_ADDRESS: &str = "_rowaddr";
pub const ROW_ID: &str = "_rowid";
pub const ROW_OFFSET: &str = "_rowoffset";
pub const CREATED_AT: &str = "_row_created_at_version";
pub const UPDATED_AT: &str = "_row_last_updated_at_version";
pub const DISTANCE: &str = "_distance";

/// Limits on a backend's child process and this process together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ResourceLimits {
    pub cpu_seconds: f64,
    pub memory_mib: u64,
}

impl ResourceLimits {
    pub const UNLIMITED: Self = Self { cpu_seconds: f64::INFINITY, memory_mib: u64::MAX };
}

/// The error of a request.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    /// Lance's message. For a panic, `MESSAGE in FILE.rs` where the file is known.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// A concurrent commit conflicts with this one.
    Conflict,
    /// Lance rejects the input as invalid.
    Rejection,
    /// Lance or the backend does not support the call.
    Unsupported,
    /// Lance reports a bug of its own: "internal error" or "should never happen".
    /// No allowed error covers it.
    Internal,
    /// The host failed, not Lance: no disk space, no file descriptors, a child process that
    /// cannot start, or a build that lacks a call of its release. It is never a finding.
    Environment,
    /// Any other error.
    Error,
    Panic,
    /// The process that runs Lance exited.
    Crash,
    Timeout,
    OutOfMemory,
}

impl FailureKind {
    /// Substrings, in lower case, of the messages of [`Self::Internal`] failures.
    pub const INTERNAL_MESSAGES: &[&str] =
        &["internal error", "should never happen", "please file a bug report", "task was aborted"];
    /// The same for [`Self::Environment`]: `ENOSPC`, `EDQUOT`, and `EMFILE` or `ENFILE`.
    const ENVIRONMENT_MESSAGES: &[&str] =
        &["no space left on device", "disk quota exceeded", "too many open files"];

    /// Returns the kind that `message` implies, whichever error type or panic carries it.
    pub fn from_message(message: &str) -> Option<Self> {
        let message = message.to_lowercase();
        let contains_any = |patterns: &[&str]| patterns.iter().any(|it| message.contains(it));
        if contains_any(Self::ENVIRONMENT_MESSAGES) {
            Some(Self::Environment)
        } else {
            contains_any(Self::INTERNAL_MESSAGES).then_some(Self::Internal)
        }
    }

    /// Whether the process that runs Lance has ended, and every handle with it.
    pub fn is_fatal(self) -> bool {
        matches!(self, Self::Crash | Self::Timeout | Self::OutOfMemory)
    }
}
