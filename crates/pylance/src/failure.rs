//! Classifies Python exceptions. pylance reduces Lance's error types to a few classes and a message.

use std::fmt::Display;

use serde::Deserialize;
use table::backend::{Failure, FailureKind};

/// Substrings of the messages of commit conflicts. The first omits a letter whose case varies.
pub const CONFLICT_MESSAGES: &[&str] =
    &["ommit conflict", "Incompatible transaction", "Too many concurrent writers"];
const MISSING_CALL_MESSAGE: &str = "this pylance lacks a call that its release has";
const UNSUPPORTED_MESSAGE: &str = "Not supported";
const REJECTION_MESSAGES: &[&str] =
    &["Invalid user input", "LanceError(Schema)", "different schema"];

#[derive(Deserialize)]
pub struct PythonException {
    class: String,
    message: String,
    /// The request named an attribute or a keyword that this pylance does not have.
    is_missing_call: bool,
}

impl PythonException {
    /// `log` is the standard error during the request. A panic on another thread appears only there.
    pub fn into_failure(self, log: &str) -> Failure {
        let Self { class, message, is_missing_call } = self;
        if is_missing_call {
            let message = format!("{MISSING_CALL_MESSAGE}: {message}");
            return Failure { kind: FailureKind::Environment, message };
        }
        let panic = find_first_panic(log);
        let is_panic = panic.is_some() || class == "PanicException";
        let message = panic.unwrap_or(message);
        let contains_any = |patterns: &[&str]| patterns.iter().any(|it| message.contains(it));
        let kind = match FailureKind::from_message(&message) {
            Some(FailureKind::Environment) => FailureKind::Environment,
            _ if is_panic => FailureKind::Panic,
            Some(kind) => kind,
            None if contains_any(CONFLICT_MESSAGES) => FailureKind::Conflict,
            None if class == "NotImplementedError" || message.contains(UNSUPPORTED_MESSAGE) => {
                FailureKind::Unsupported
            }
            None if matches!(&*class, "ValueError" | "KeyError") => FailureKind::Rejection,
            None if contains_any(REJECTION_MESSAGES) => FailureKind::Rejection,
            None => FailureKind::Error,
        };
        Failure { kind, message }
    }
}

/// Whether the request named an attribute or a keyword that this pylance does not have.
pub fn is_missing_call(failure: &Failure) -> bool {
    failure.message.starts_with(MISSING_CALL_MESSAGE)
}

pub fn create_decoding_failure(error: impl Display) -> Failure {
    Failure { kind: FailureKind::Error, message: format!("cannot decode the result: {error}") }
}

/// Rust prints `thread 'x' panicked at PATH:LINE:COLUMN:`, and the message on the next line.
fn find_first_panic(log: &str) -> Option<String> {
    let mut lines = log.split_once("panicked at ")?.1.lines();
    let file = lines.next()?.split(':').next()?.rsplit('/').next()?;
    Some(format!("{} in {file}", lines.next()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn classify_value_error(message: &str, log: &str) -> Failure {
        let (class, message) = ("ValueError".to_owned(), message.to_owned());
        PythonException { class, message, is_missing_call: false }.into_failure(log)
    }

    #[test]
    fn the_message_overrides_the_exception_class() {
        for (message, expected) in [
            ("Invalid user input: no such column", FailureKind::Rejection),
            ("Invalid user input: a split. This should never happen", FailureKind::Internal),
            ("Internal error: bad plan", FailureKind::Internal),
            ("LanceError(IO): No space left on device (os error 28)", FailureKind::Environment),
            ("LanceError(IO): Too many open files (os error 24)", FailureKind::Environment),
        ] {
            assert_eq!(classify_value_error(message, "").kind, expected, "{message}");
        }
    }

    #[test]
    fn a_panic_on_another_thread_is_read_from_the_log() {
        let log = "\nthread 'cpu' (7) panicked at /a/b/index.rs:3:5:\nout of bounds\nnote: …\n";
        let failure = classify_value_error("Invalid user input: Task was aborted", log);
        assert_eq!(failure.kind, FailureKind::Panic);
        assert_eq!(failure.message, "out of bounds in index.rs");
    }
}
