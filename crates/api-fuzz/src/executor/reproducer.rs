//! Renders a failure as a Python program that exits 1 while Lance has the bug.

use std::collections::HashSet;

use arrow_schema::{Field, Schema};
use itertools::Itertools;
use table::{
    backend::{Assertion, FailureKind},
    index::Value,
    python::{render_list, render_string},
};

use super::{
    compare::strip_metadata,
    definitions::{FUNCTIONS, render_definitions},
    symptom::{ApiFailure, FailedCheck, TranscriptLine},
};
use crate::{
    data::{RowSet, python::render_table, retain_fields},
    model::RowRelation,
};

pub fn render_reproducer(failure: &ApiFailure) -> String {
    let mut body =
        "directory = tempfile.TemporaryDirectory()\nuri = directory.name + \"/table\"\n".to_owned();
    let setup = failure.transcript.iter().map(render_line).join("");
    if setup.contains("DataOverlay")
        || matches!(&failure.check, FailedCheck::Success { source, .. } if source.contains("DataOverlay"))
    {
        body += &format!("os.environ[\"{}\"] = \"1\"\n", pylance::OVERLAY_VARIABLE);
    }
    if !setup.is_empty() {
        body += &format!(
            "try:\n{}except (OSError, ValueError) as error:  # The fix may be to reject one of these calls.\n    sys.exit(print(error))\n",
            indent(&setup)
        );
    }
    body += &render_check(&failure.check);
    let list_words = |source: &str| -> HashSet<String> {
        source.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned).collect()
    };
    let mut words = list_words(&body);
    for (name, definition) in FUNCTIONS.iter().rev() {
        if words.contains(*name) {
            words.extend(list_words(definition));
        }
    }
    format!("{}\n{body}", render_definitions(|name| words.contains(name)))
}

fn indent(source: &str) -> String {
    source.lines().map(|line| format!("    {line}\n")).join("")
}

fn render_line(line: &TranscriptLine) -> String {
    if line.has_failed {
        format!("with contextlib.suppress(BaseException):\n{}", indent(&line.source))
    } else {
        format!("{}\n", line.source)
    }
}

fn render_check(check: &FailedCheck) -> String {
    let render_exit = |condition: &str| {
        format!("if {condition}:\n    sys.exit(f\"expected {{expected}}, got {{got}}\")\n")
    };
    match check {
        FailedCheck::Success { source, allows_rejection: false, .. } => format!("{source}\n"),
        FailedCheck::Success { source, failure, .. } => {
            let mut messages = FailureKind::INTERNAL_MESSAGES.to_vec();
            // A panic on another thread reaches Python as an ordinary exception.
            messages.extend(
                (failure.kind == FailureKind::Panic)
                    .then_some(["panic", "recverror", "cancel"])
                    .into_iter()
                    .flatten(),
            );
            format!(
                "try:\n{}except Exception as error:  # A rejection is correct, and a panic or an internal error is not.\n    \
                 if any(text in str(error).lower() for text in {}):\n        raise\n",
                indent(source),
                render_list(messages.into_iter().map(render_string)),
            )
        }
        FailedCheck::Rejection { source, .. } => {
            format!(
                "with contextlib.suppress(Exception):\n{}    sys.exit(\"expected an error, got none\")\n",
                indent(source)
            )
        }
        FailedCheck::Equal { expression, expected, .. } => {
            format!("expected = {expected}\ngot = {expression}\n{}", render_exit("got != expected"))
        }
        FailedCheck::Distances { expression, expected, .. } => format!(
            "expected = {}\ngot = {expression}[\"_distance\"].to_pylist()\n{}",
            Value::List(expected.clone()).render_python(),
            render_exit(&format!(
                "not all(abs(a - b) <= {} * (abs(b) + 1) for a, b in zip(got, expected))",
                Assertion::TOLERANCE
            )),
        ),
        FailedCheck::Rows { expression, expected, relation, .. } => {
            let condition = match relation {
                RowRelation::SameOrder => "got not in expected",
                RowRelation::SameRows => "sorted(got) not in map(sorted, expected)",
                RowRelation::Subset => {
                    "any(got.count(row) > expected[0].count(row) for row in got)"
                }
                RowRelation::Superset => {
                    "any(got.count(row) < expected[0].count(row) for row in expected[0])"
                }
            };
            format!(
                "tables = {}\nexpected = [list_rows(table, table.schema) for table in tables]\n\
                 got = list_rows({expression}, tables[0].schema)\n{}",
                render_list(expected.iter().map(|table| render_table(&to_plain_table(table)))),
                render_exit(condition),
            )
        }
    }
}

/// Gives blobs the type that a scan returns, and removes metadata and NOT NULL.
fn to_plain_table(table: &RowSet) -> RowSet {
    let allow_nulls = |path: &[String], field: Field| {
        // Arrow requires the entries and the keys of a map.
        let is_map_part = path.iter().rev().take(2).any(|name| name == "entries");
        Some(if is_map_part { field } else { field.with_nullable(true) })
    };
    let fields = retain_fields(&strip_metadata(table.schema.fields()), &allow_nulls);
    RowSet { schema: Schema::new(fields).into(), rows: table.rows.clone() }
}
