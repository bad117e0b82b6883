//! Compares `take` and `take_blobs` with a scan.

use anyhow::Result;
use arrow_array::{Array, cast::AsArray, types::UInt64Type};
use itertools::Itertools;
use table::{Scan, cells, multiset::Mismatch, scan::RowNumbering};

use super::{
    ReadShapeCheck,
    samples::{RowSamples, SampleRow, SampleValues, copy_value},
};
use crate::compare::{QuerySymptom, ReadCall};

const MAX_SAMPLE_BLOBS: usize = 32;
const MAX_BLOB_BYTES: u64 = 16 << 20;

/// Takes the sample rows of `column` by position and by row id, and compares them with `values`.
pub fn check_takes(
    check: &mut ReadShapeCheck,
    samples: &RowSamples,
    column: &str,
    values: &SampleValues,
) -> Result<()> {
    for numbering in [RowNumbering::Position, RowNumbering::RowId] {
        let get_number = |row: &SampleRow| match numbering {
            RowNumbering::Position => row.position,
            _ => row.row_id,
        };
        let numbers = samples.rows.iter().map(get_number).collect_vec();
        let batch = check.session.inspector.take(numbering, &numbers, &[column.to_owned()]);
        let call = &ReadCall::Take { numbering, numbers, column: column.to_owned() };
        let Some(batch) = check.unwrap_read(call, batch) else { continue };
        let (expected, actual) = (samples.rows.len() as u64, batch.num_rows() as u64);
        if actual != expected {
            check.result.record_symptom(call, QuerySymptom::Count { expected, actual });
            continue;
        }
        for (index, row) in samples.rows.iter().enumerate() {
            if values.get(&row.row_id) != Some(&copy_value(&batch, index)?) {
                check.result.record_row(call, Mismatch::Wrong, row.row_id);
            }
        }
    }
    Ok(())
}

/// Compares `take_blobs` with a scan of the blob bytes. `descriptors` give the blob sizes.
pub fn check_blobs(
    check: &mut ReadShapeCheck,
    samples: &RowSamples,
    column: &str,
    descriptors: &SampleValues,
) -> Result<()> {
    // Releases differ in what `take_blobs` returns for a null or empty blob.
    let is_comparable = |row: &&SampleRow| {
        let descriptor = descriptors.get(&row.row_id).filter(|it| it.is_valid(0));
        let sizes = descriptor.and_then(|it| it.as_struct_opt()?.column_by_name("size"));
        let sizes = sizes.and_then(|sizes| sizes.as_primitive_opt::<UInt64Type>());
        sizes.is_some_and(|sizes| (1..=MAX_BLOB_BYTES).contains(&sizes.value(0)))
    };
    for row in samples.rows.iter().filter(is_comparable).take(MAX_SAMPLE_BLOBS) {
        let Some(expected) = scan_blob(check, column, row)? else { continue };
        let call = &ReadCall::TakeBlobs { column: column.to_owned(), row_ids: vec![row.row_id] };
        let blobs = check.session.inspector.take_blobs(column, &[row.row_id]);
        if check.unwrap_read(call, blobs).is_some_and(|actual| actual != [Some(expected)]) {
            check.result.record_row(call, Mismatch::Wrong, row.row_id);
        }
    }
    Ok(())
}

/// Returns the bytes of one blob, unless the reader cannot scan the bytes of this blob type.
fn scan_blob(check: &mut ReadShapeCheck, column: &str, row: &SampleRow) -> Result<Option<Vec<u8>>> {
    let query = Scan {
        columns: vec![column.to_owned()],
        with_blobs: true,
        offset: Some(row.position as usize),
        limit: Some(1),
        ..Scan::default()
    };
    let mut bytes = None;
    let result = check.session.run_query(&query, |batch| {
        // Some releases return descriptors despite `with_blobs`.
        let _ = cells::for_each_cell(batch.column(0), |_, blob| bytes = Some(blob.to_vec()));
    })?;
    Ok(check.unwrap_read(&query, result).and(bytes))
}
