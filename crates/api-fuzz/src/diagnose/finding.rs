//! Describes a failure as a finding.

use engine::{
    case::Case,
    finding::{Finding, SymptomKey, normalize_message},
};
use itertools::Itertools;
use table::index::{Value, format_rows};

use crate::{
    case::{TableApiCase, tags::list_tags},
    executor::{ApiFailure, FailedCheck},
    model::RowRelation,
};

pub const SUBJECT: &str = "lance";
/// Later words tend to name the types and values of one case.
const MAX_KEY_WORDS: usize = 9;
/// Wrappers that say where an error was passed on, and not what it is.
const MESSAGE_PREFIXES: &[&str] = &[
    "Encountered internal error. Please file a bug report at https://github.com/lance-format/lance/issues.",
    "External error:",
    "Invalid user input:",
    "Invalid argument error:",
    "Query Execution error:",
    "LanceError(Arrow):",
    "LanceError(IO):",
    "Io error:",
    "Arrow error:",
];

/// Returns the steps of `case` up to the one with `step_index`.
pub fn truncate_case(case: &TableApiCase, step_index: usize) -> TableApiCase {
    TableApiCase { steps: case.steps[..=step_index].to_vec() }
}

/// Shrinking keeps this key, so it must not name the types that an edit may remove.
fn create_message_key(message: &str) -> String {
    let start = message.trim_start().split(" expected ").next().unwrap_or_default();
    normalize_message(start, MAX_KEY_WORDS)
}

pub fn create_finding(case: &TableApiCase, failure: &ApiFailure) -> Finding {
    let (expected, actual, message) = match &failure.check {
        FailedCheck::Success { failure, .. } => {
            ("no such error".to_owned(), failure.message.clone(), Some(&failure.message))
        }
        FailedCheck::Rejection { failure, .. } => (
            "the reference table's error".to_owned(),
            format!("success instead of: {}", failure.message),
            Some(&failure.message),
        ),
        FailedCheck::Rows { expected, relation, actual, .. } => {
            let qualifier = match relation {
                RowRelation::Subset => "some of ",
                RowRelation::Superset => "at least ",
                _ => "",
            };
            let tables = expected.iter().map(|table| format_rows(&table.rows)).join(" or ");
            (format!("{qualifier}{tables}"), format_rows(&actual.rows), None)
        }
        FailedCheck::Equal { expected, actual, .. } => (expected.clone(), actual.clone(), None),
        FailedCheck::Distances { expected, actual, .. } => (
            Value::List(expected.clone()).to_string(),
            Value::List(actual.clone()).to_string(),
            None,
        ),
    };
    let call = case.steps[failure.step_index].call.get_name();
    let message = message.map(|message| {
        MESSAGE_PREFIXES.iter().fold(message.clone(), |text, it| text.replace(it, ""))
    });
    let key = SymptomKey {
        id: failure.symptom.to_string(),
        call: Some(call.to_owned()),
        message: message.as_deref().map(create_message_key),
    };
    let summary = format!("{} in {call}", key.id.replace('_', " "));
    let mut finding = *Finding::new(failure.symptom.get_property(), expected, actual);
    finding.target = TableApiCase::TARGET.to_owned();
    finding.cause.subject = SUBJECT.to_owned();
    finding.cause.symptom = [&summary].into_iter().chain(&key.message).join(": ");
    finding.cause.symptom_key = Some(key);
    finding.message = message.map(|message| format!("{summary}: {message}"));
    finding.step = Some(failure.step_index);
    finding.tags = list_tags(&truncate_case(case, failure.step_index));
    finding
}
