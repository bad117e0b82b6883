//! Renders a transcript as a Python program that exits 1 while Lance has the bug.

use itertools::Itertools;
use table::{
    backend::{
        AllowedError, Assertion, FailureKind, Request, ResultShape, Statement, Storage, Transcript,
        TranscriptEntry,
    },
    index::{Expected, Row, Value},
    python::{render_list, render_string},
};

use crate::{
    child::OVERLAY_VARIABLE,
    failure::CONFLICT_MESSAGES,
    render::{MEMORY_PREFIX, Renderer, render_imports, render_tuple},
};

const REJECTION_MESSAGES: &[&str] = &["Invalid user input", "Not supported", "schema"];

pub fn render_reproducer(transcript: &Transcript) -> String {
    let mut renderer = Renderer::default();
    let body = render_body(&mut renderer, transcript);
    let definitions = renderer.definitions.iter().map(|it| format!("{}\n\n", it.trim())).join("");
    let mut source = definitions.clone();
    if definitions.contains("DataOverlay") || body.contains("DataOverlay") {
        source += &format!("os.environ[\"{OVERLAY_VARIABLE}\"] = \"1\"\n");
    }
    source += &match transcript.storage {
        Storage::Files => {
            "directory = tempfile.TemporaryDirectory()\nuri = directory.name + \"/table\"\n".into()
        }
        Storage::Memory => format!("uri = \"{MEMORY_PREFIX}/table\"\n"),
    };
    source += &body;
    let words = source.split(|c: char| !c.is_alphanumeric() && c != '_').collect_vec();
    format!("{}\n{source}", render_imports(|name| words.contains(&name)))
}

fn render_body(renderer: &mut Renderer, transcript: &Transcript) -> String {
    let (last, earlier) = transcript.entries.split_last().expect("a request shows the finding");
    let reference_index = match transcript.assertion {
        Some(Assertion::SameDistances) => earlier.iter().rposition(|entry| {
            matches!(entry.request.get_result_shape(), Some(ResultShape::Table(_)))
        }),
        _ => None,
    };
    let mut source = String::new();
    for (index, entry) in earlier.iter().enumerate() {
        source += &if Some(index) == reference_index {
            render_capture(renderer, &entry.request, |rows| format!("expected = dict({rows})"))
        } else {
            render_step(renderer, entry)
        };
    }
    source += &match &transcript.assertion {
        None => render_success_check(renderer, last),
        Some(Assertion::Rejection) => format!(
            "try:\n{}except Exception:\n    sys.exit(0)\nsys.exit(\"expected an error, got none\")\n",
            indent_source(&render_request(renderer, &last.request))
        ),
        Some(Assertion::Rows(expected)) => render_row_check(renderer, &last.request, expected),
        Some(Assertion::SameDistances) => format!(
            "{}if any(abs(got[i] - expected[i]) > {} * (expected[i] + 1) for i in got if i in expected):\n{}",
            render_capture(renderer, &last.request, |rows| format!("got = dict({rows})")),
            Assertion::TOLERANCE,
            render_exit(""),
        ),
    };
    source
}

fn render_request(renderer: &mut Renderer, request: &Request) -> String {
    let statements = request.statements.iter();
    statements.map(|statement| renderer.render_statement(statement, request.handle) + "\n").join("")
}

/// Renders `request`. `render_assignment` receives an expression for the rows that it returns.
fn render_capture(
    renderer: &mut Renderer,
    request: &Request,
    render_assignment: impl Fn(&str) -> String,
) -> String {
    let mut source = String::new();
    for statement in &request.statements {
        let line = renderer.render_statement(statement, request.handle);
        source += &match statement {
            Statement::Return(_, shape) => render_assignment(&render_rows(renderer, line, shape)),
            _ => line,
        };
        source.push('\n');
    }
    source
}

/// Renders an iterable with one item per row of `result`: a tuple, or the value of a single column.
fn render_rows(renderer: &mut Renderer, result: String, shape: &ResultShape) -> String {
    match shape {
        ResultShape::Table(columns) => match &columns[..] {
            [column] => format!("{result}[{}].to_pylist()", render_string(column)),
            _ => {
                let columns = render_list(columns.iter().map(|column| render_string(column)));
                format!("zip(*{result}.select({columns}).to_pydict().values())")
            }
        },
        ResultShape::Tuples | ResultShape::Values => result,
        ResultShape::Scalar => format!("[{result}]"),
        ResultShape::Counts(keys) => renderer.render_counts(&result, keys),
    }
}

fn indent_source(source: &str) -> String {
    source.lines().map(|line| format!("    {line}\n")).join("")
}

fn render_exit(qualifier: &str) -> String {
    format!("    sys.exit(f\"expected {qualifier}{{expected}}, got {{got}}\")\n")
}

fn render_step(renderer: &mut Renderer, entry: &TranscriptEntry) -> String {
    let source = render_request(renderer, &entry.request);
    if entry.has_failed {
        return format!("with contextlib.suppress(BaseException):\n{}", indent_source(&source));
    }
    match render_allowed_condition(&entry.allowed_errors) {
        None => source,
        Some(is_allowed) => format!(
            "try:\n{}except Exception as error:  # A rejection is also correct.\n    \
             sys.exit(0 if {is_allowed} else error)\n",
            indent_source(&source)
        ),
    }
}

fn render_success_check(renderer: &mut Renderer, entry: &TranscriptEntry) -> String {
    let mut status = "f\"expected no error, got {error!r}\"".to_owned();
    let mut handler = String::new();
    if let Some(is_allowed) = render_allowed_condition(&entry.allowed_errors) {
        let messages = render_list(
            FailureKind::INTERNAL_MESSAGES.iter().map(|message| render_string(message)),
        );
        handler += &format!(
            "    is_bug = not isinstance(error, Exception) or any(text in str(error).lower() for text in {messages})\n"
        );
        status = format!("0 if {is_allowed} and not is_bug else {status}");
    }
    format!(
        "try:\n{}except BaseException as error:  # A Rust panic is not an Exception.\n{handler}    sys.exit({status})\n",
        indent_source(&render_request(renderer, &entry.request))
    )
}

/// Renders a condition on `error` that holds if one of `allowed_errors` covers it.
fn render_allowed_condition(allowed_errors: &[AllowedError]) -> Option<String> {
    let mut messages = Vec::new();
    for allowed_error in allowed_errors {
        match allowed_error {
            AllowedError::Conflict => messages.extend(CONFLICT_MESSAGES),
            AllowedError::AnyRejection => messages.extend(REJECTION_MESSAGES),
            AllowedError::MessageContains(message) => messages.push(*message),
        }
    }
    let messages = messages.into_iter().unique().map(render_string).collect_vec();
    match &messages[..] {
        [] => None,
        [message] => Some(format!("{message} in str(error)")),
        _ => Some(format!("any(text in str(error) for text in {})", render_list(messages))),
    }
}

/// How a reproducer puts rows in a canonical order before it compares them.
#[derive(Clone, Copy, PartialEq)]
enum RowOrder {
    /// The first values are distinct integers, so Python's order applies.
    Key,
    /// Python cannot order nulls and structs, so rows are ordered by their `repr`.
    Representation,
    /// `==` is not identity for NaN and negative zero, so rows are replaced by their `repr`.
    Text,
}

impl RowOrder {
    fn select(row_lists: &[&[Row]]) -> Self {
        let has_distinct_keys = |rows: &&[Row]| {
            let mut keys = rows.iter().map(|row| row.first().and_then(Value::as_int));
            keys.clone().all_unique() && keys.all(|key| key.is_some())
        };
        if row_lists.iter().copied().flatten().flatten().any(has_special_float) {
            Self::Text
        } else if row_lists.iter().all(has_distinct_keys) {
            Self::Key
        } else {
            Self::Representation
        }
    }

    fn render_sorted(self, rows: &str, is_tuple: bool) -> String {
        match self {
            Self::Key if is_tuple => format!("sorted({rows}, key=lambda row: row[0])"),
            Self::Key => format!("sorted({rows})"),
            Self::Representation => format!("sorted({rows}, key=repr)"),
            Self::Text => format!("sorted(map(repr, {rows}))"),
        }
    }
}

fn has_special_float(value: &Value) -> bool {
    match value {
        Value::List(items) => items.iter().any(has_special_float),
        Value::Struct(fields) => fields.values().any(has_special_float),
        _ => value.as_float().is_some_and(f64::is_nan) || *value == Value::from(-0.0),
    }
}

fn render_row_check(renderer: &mut Renderer, request: &Request, expected: &Expected) -> String {
    let is_tuple = match request.get_result_shape().expect("an assertion on rows has a result") {
        ResultShape::Table(columns) => columns.len() != 1,
        ResultShape::Tuples | ResultShape::Counts(_) => true,
        ResultShape::Values | ResultShape::Scalar => false,
    };
    let row_lists: Vec<&[Row]> = match expected {
        Expected::OneOf(lists) => lists.iter().map(Vec::as_slice).collect(),
        Expected::Among { rows, .. } => vec![rows],
        Expected::Including(row) | Expected::Excluding(row) => vec![std::slice::from_ref(row)],
    };
    let order = RowOrder::select(&row_lists);
    let render_row = |row: &Row| {
        let values = row.iter().map(Value::render_python).collect_vec();
        if is_tuple { render_tuple(values) } else { values.concat() }
    };
    let mut literals = row_lists.iter().map(|rows| {
        let literal = render_list(rows.iter().sorted().map(render_row));
        if order == RowOrder::Key { literal } else { order.render_sorted(&literal, is_tuple) }
    });
    let literal = if row_lists.len() == 1 { literals.join("") } else { render_list(literals) };
    let (is_wrong, qualifier) = match expected {
        Expected::OneOf(lists) if lists.len() == 1 => ("got != expected".into(), String::new()),
        Expected::OneOf(_) => ("got not in expected".into(), "one of ".into()),
        Expected::Among { min_count, max_count, .. } => (
            format!(
                "not {min_count} <= len(got) <= {max_count} or any(got.count(row) > expected.count(row) for row in got)"
            ),
            format!("{min_count} to {max_count} of "),
        ),
        Expected::Including(_) => ("expected[0] not in got".into(), "at least ".into()),
        Expected::Excluding(_) => ("expected[0] in got".into(), "anything but ".into()),
    };
    let render_assignment = |rows: &str| format!("got = {}", order.render_sorted(rows, is_tuple));
    let capture = render_capture(renderer, request, render_assignment);
    format!("expected = {literal}\n{capture}if {is_wrong}:\n{}", render_exit(&qualifier))
}
