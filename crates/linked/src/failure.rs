//! Classifies Lance's errors and panics.

use engine::panics;
use lance::Error;
use table::backend::{Failure, FailureKind};

pub fn catch_failure<T>(call: impl FnOnce() -> lance::Result<T>) -> Result<T, Failure> {
    match panics::catch(call) {
        Ok(result) => result.map_err(|error| {
            let message = error.to_string();
            let kind =
                FailureKind::from_message(&message).unwrap_or_else(|| classify_error(&error));
            Failure { kind, message }
        }),
        Err(panic) => Err(Failure { kind: FailureKind::Panic, message: panic.to_string() }),
    }
}

fn classify_error(error: &Error) -> FailureKind {
    use Error::*;
    match error {
        Shared { source } => classify_error(source),
        Wrapped { error: inner, .. } | External { source: inner } => {
            inner.downcast_ref().map_or(FailureKind::Error, classify_error)
        }
        CommitConflict { .. }
        | RetryableCommitConflict { .. }
        | IncompatibleTransaction { .. }
        | TooMuchWriteContention { .. } => FailureKind::Conflict,
        InvalidInput { .. }
        | Schema { .. }
        | SchemaMismatch { .. }
        | FieldNotFound { .. }
        | InvalidRef { .. } => FailureKind::Rejection,
        NotSupported { .. } => FailureKind::Unsupported,
        _ => FailureKind::Error,
    }
}
