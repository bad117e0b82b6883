//! Renders a failing read as a pylance expression.

use table::{
    Scan,
    multiset::Mismatch,
    python::{render_list, render_string},
    scan::RowNumbering,
};

use crate::{
    compare::{Evidence, QuerySymptom, ReadCall},
    host::Reader,
    metadata::shorten_message,
    report::{FailingQuery, QueryOutcome},
};

pub fn describe_evidence(evidence: &Evidence, reader: &dyn Reader) -> FailingQuery {
    let outcome = match evidence.symptom {
        QuerySymptom::Row { mismatch, row_id } => match mismatch {
            Mismatch::Missing => QueryOutcome::MissingRow(row_id),
            Mismatch::Wrong => QueryOutcome::WrongRow(row_id),
            Mismatch::Duplicate => QueryOutcome::DuplicateRow(row_id),
        },
        QuerySymptom::Count { expected, actual } => QueryOutcome::WrongCount { expected, actual },
        QuerySymptom::Failure(ref failure) => {
            QueryOutcome::Failure(shorten_message(&failure.message))
        }
    };
    FailingQuery { source: render_call(&evidence.call, reader), outcome, is_race: evidence.is_race }
}

fn render_call(call: &ReadCall, reader: &dyn Reader) -> String {
    let render_scan = |scan: &Scan, more_arguments: &str| {
        let arguments =
            reader.render_scanner_arguments(&Scan { with_row_id: true, ..scan.clone() });
        match scan.fragment {
            None => format!("dataset.to_table({arguments}{more_arguments})"),
            Some(_) => format!("dataset.scanner({arguments}{more_arguments}).to_table()"),
        }
    };
    match call {
        ReadCall::Scan(scan) => render_scan(scan, ""),
        ReadCall::Pages { scan, page_size, row_count } => {
            let page = render_scan(scan, &format!(", limit={page_size}, offset=offset"));
            format!("pa.concat_tables({page} for offset in range(0, {row_count}, {page_size}))")
        }
        ReadCall::Count { filter } => {
            format!(
                "dataset.count_rows({})",
                filter.as_deref().map(render_string).unwrap_or_default()
            )
        }
        ReadCall::Take { numbering, numbers, column } => {
            let method = if *numbering == RowNumbering::Position { "take" } else { "_take_rows" };
            format!("dataset.{method}({}, [{}])", render_list(numbers), render_string(column))
        }
        ReadCall::TakeBlobs { column, row_ids } => {
            let (column, row_ids) = (render_string(column), render_list(row_ids));
            format!("[blob.read() for blob in dataset.take_blobs({column}, ids={row_ids})]")
        }
    }
}
