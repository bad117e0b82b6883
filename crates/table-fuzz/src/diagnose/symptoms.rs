//! Builds findings from wrong results and failed calls.

use engine::finding::{Finding, Property, SymptomKey, normalize_message};
use table::{
    backend::{Assertion, Failure, FailureKind, Transcript},
    index::{Row, format_rows},
};

use super::Diagnosis;
use crate::{arguments::KEY, oracles::Symptom};

// The symptom ids of failed calls.
pub const ERROR_ID: &str = "error";
pub const PANIC_ID: &str = "panic";
pub const CRASH_ID: &str = "crash";
pub const TIMEOUT_ID: &str = "timeout";
pub const OUT_OF_MEMORY_ID: &str = "out_of_memory";

/// The prefixes in which Lance wraps its errors. They do not identify a cause.
const ERROR_PREFIXES: &[&str] = &[
    "Encountered internal error. Please file a bug report at",
    "https://github.com/lance-format/lance/issues.",
    "Invalid user input:",
    "External error:",
    "Query Execution error:",
    "Execution error:",
    "Wrapped error:",
    "Cloned error:",
    "Io error:",
    "Generic error:",
    "Generic N/A error:",
    "Not supported:",
    "LanceError(Index):",
    "LanceError(Arrow):",
    "LanceError(IO):",
    "Invalid argument error:",
];

/// A finding that has not yet been matched against known bugs.
pub struct PendingFinding {
    pub finding: Box<Finding>,
    pub diagnosis: Diagnosis,
    pub transcript: Transcript,
}

/// Returns the finding for `got`, a result that violates `assertion`.
pub fn describe_wrong_result(symptom: Symptom, assertion: &Assertion, got: &[Row]) -> Box<Finding> {
    let expected = match assertion {
        Assertion::Rows(expected) => expected.to_string(),
        Assertion::SameDistances => "the distances of an earlier version".to_owned(),
        Assertion::Rejection => "an error".to_owned(),
    };
    let mut sorted_rows = got.to_vec();
    sorted_rows.sort();
    let mut finding = Finding::new(symptom.get_property(), expected, format_rows(&sorted_rows));
    finding.cause.symptom_key =
        Some(SymptomKey { id: symptom.get_id(), call: None, message: None });
    finding.with_symptom(symptom.to_string())
}

/// Returns the finding for an unexpected `failure`. `call` is a stable id, such as `query` or the
/// name of an operation.
pub fn describe_failure(call: &str, failure: &Failure) -> Box<Finding> {
    let build_finding = |property, id: &str, message: Option<String>, text: String| {
        let mut finding = Finding::new(property, format!("{call} succeeds"), &*failure.message);
        // One panic has one cause, whichever call reaches it.
        let call = (property != Property::NoPanic).then(|| call.to_owned());
        finding.cause.symptom_key = Some(SymptomKey { id: id.to_owned(), call, message });
        finding.with_symptom(text)
    };
    match failure.kind {
        FailureKind::Panic => {
            let (text, file) = failure
                .message
                .rsplit_once(" in ")
                .unwrap_or((&failure.message, "an unknown file"));
            let message = format!("{} in {file}", normalize_error(text));
            build_finding(Property::NoPanic, PANIC_ID, Some(message.clone()), message)
                .with_message(&*failure.message)
        }
        FailureKind::Crash => {
            build_finding(Property::NoAbort, CRASH_ID, None, format!("{call} crashes Python"))
        }
        FailureKind::Timeout => {
            build_finding(Property::NoHang, TIMEOUT_ID, None, format!("{call} times out"))
        }
        FailureKind::OutOfMemory => {
            let text = format!("{call} exceeds the memory limit");
            build_finding(Property::BoundedMemory, OUT_OF_MEMORY_ID, None, text)
        }
        _ => {
            let message = normalize_error(&failure.message);
            let text = format!("{call} fails with: {message}");
            build_finding(Property::AcceptsValid, ERROR_ID, Some(message), text)
                .with_message(format!("{call} fails with: {}", failure.message))
        }
    }
}

/// Returns the part of `message` that is the same in every case and on every backend.
///
/// Saved findings hold the result as a grouping key, so a change needs a migration.
pub(super) fn normalize_error(message: &str) -> String {
    const MAX_WORD_COUNT: usize = 9;
    // Each object store has its own message for a missing file.
    if message.contains("Not found: ") || message.contains("Object at location") {
        return "Not found".to_owned();
    }
    let unwrapped =
        ERROR_PREFIXES.iter().fold(message.to_owned(), |text, prefix| text.replace(prefix, ""));
    let first_line = unwrapped.trim_start().lines().next().unwrap_or_default();
    let first_sentence = first_line.split(". ").next().unwrap_or_default().replace(".,", ",");
    let mut words = Vec::new();
    let mut previous_word = "";
    for word in first_sentence.split(' ') {
        if word.contains(['\'', '"', '`']) || word == "location:" {
            continue;
        }
        // The word after "Field" is a column name, which differs between cases.
        if previous_word != "Field" || word == KEY {
            words.push(word);
        }
        previous_word = word;
    }
    normalize_message(&words.join(" "), MAX_WORD_COUNT).trim_end_matches('.').to_owned()
}
