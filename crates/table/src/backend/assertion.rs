//! What a reproducer asserts about a request, and which errors it accepts.

use super::FailureKind;
use crate::index::Expected;

/// An error that the model allows. None covers an internal error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AllowedError {
    /// Any failure of the kind [`FailureKind::Conflict`].
    Conflict,
    /// Any failure of the kind [`FailureKind::Rejection`] or [`FailureKind::Unsupported`].
    AnyRejection,
    /// An error, but not a panic, whose message contains this text.
    MessageContains(&'static str),
}

#[derive(Clone, Debug)]
pub enum Assertion {
    Rows(Expected),
    /// Each row is a key and a distance. A key that the previous table result in the transcript
    /// also has must have the same distance there, within [`Assertion::TOLERANCE`].
    SameDistances,
    /// The request must fail.
    Rejection,
}

impl Assertion {
    /// The maximum difference, relative to the distance plus one.
    pub const TOLERANCE: f64 = 1e-3;
}

impl AllowedError {
    pub fn matches(self, failure: &super::Failure) -> bool {
        use FailureKind::*;
        match self {
            Self::Conflict => failure.kind == Conflict,
            Self::AnyRejection => matches!(failure.kind, Rejection | Unsupported),
            Self::MessageContains(text) => {
                matches!(failure.kind, Rejection | Unsupported | Error)
                    && failure.message.contains(text)
            }
        }
    }
}
