//! Compares the reads that use no index with an unfiltered scan.
//!
//! A filter's expected rows come from a scan that returns the predicate as a column. That scan
//! evaluates the same SQL, but takes none of the paths by which Lance pushes a filter down.

use anyhow::Result;
use arrow_array::cast::AsArray;
use itertools::Itertools;
use table::{
    Scan,
    backend::{FailureKind, ROW_ID, manifest::ManifestField},
    cells::{self, quote_identifier},
    multiset::Mismatch,
    scan::VALUE,
};

use super::{
    ReadShapeCheck,
    pagination::{MAX_PAGINATED_ROWS, check_pagination},
    samples::{RowSamples, SampleValues},
    takes::{check_blobs, check_takes},
};
use crate::{
    compare::{QuerySymptom, ScanError, checksum::RowChecksum, get_u64_column},
    metadata::index::{format_column_path, is_fixed_width},
};

/// In a larger table without overlays or legacy files, only one fragment is sampled.
const MAX_FULLY_SAMPLED_ROWS: u64 = 1 << 16;
/// In that fragment, scalar columns are checked until they add up to this many values.
const MAX_SAMPLED_VALUES: u64 = 1 << 20;
const MAX_LIST_LITERALS: usize = 32;
const MAX_LITERAL_BYTES: usize = 1 << 10;

/// Checks counts, takes, blobs, filters and pagination. Returns valid filters that select few
/// rows, for other checks to use.
pub fn check_unindexed_reads(check: &mut ReadShapeCheck) -> Result<Vec<String>> {
    let table = check.session.table;
    let row_count = check.session.get_row_count();
    let is_exhaustive = row_count <= MAX_FULLY_SAMPLED_ROWS
        || check.session.has_overlays()
        || table.manifest.is_legacy_format();
    let fragments = table.fragments.iter().filter(|fragment| fragment.live_rows > 0);
    // Prefers a fragment with deletions or added columns, whose reads take more steps.
    let fragment = fragments
        .min_by_key(|it| (!it.has_deletions && it.data_files == 1, it.live_rows))
        .filter(|_| !is_exhaustive);
    let samples = RowSamples::collect(check.session, fragment.map(|fragment| fragment.id))?;
    check.check_count(None, samples.table_row_count);
    if samples.rows.is_empty() {
        return Ok(Vec::new());
    }

    let mut columns = table.manifest.fields.iter().filter(|it| it.parent_id < 0).collect_vec();
    if let Some(fragment) = fragment {
        let max_count = MAX_SAMPLED_VALUES.div_ceil(fragment.live_rows) as usize;
        let (blobs, others): (Vec<_>, Vec<_>) = columns.into_iter().partition(|it| it.is_blob());
        let scalars = others.into_iter().filter(|field| is_scalar(field)).take(max_count);
        columns = scalars.chain(blobs).collect();
    }
    let mut list_filters = Vec::new();
    for field in columns {
        let column = format_column_path(&[&field.name]);
        let values = samples.read_values(check.session, &samples.build_scan(&column))?;
        if field.is_blob() {
            check_blobs(check, &samples, &column, &values)?;
            continue;
        }
        for operand in list_scalar_operands(&table.manifest.fields, field) {
            list_filters.extend(check_filters(check, &samples, &operand)?);
        }
        check_filtered_values(check, &samples, field, &values)?;
        check_takes(check, &samples, &column, &values)?;
    }

    let filters = list_filters.first().cloned().map(Some).into_iter().chain([None]);
    for filter in filters.filter(|_| fragment.is_some() || row_count <= MAX_PAGINATED_ROWS) {
        let query = Scan { filter, ..samples.build_id_scan() };
        if let Some(row_ids) = check.run_query(&query)? {
            check_pagination(check, &query, &row_ids)?;
        }
    }
    Ok(list_filters)
}

fn is_scalar(field: &ManifestField) -> bool {
    let logical_type = field.logical_type.trim_start_matches("large_");
    let is_bytes = ["string", "binary", "fixed_size_binary", "dict"];
    !field.is_blob()
        && (is_fixed_width(logical_type) || is_bytes.iter().any(|it| logical_type.starts_with(it)))
}

/// Lists in SQL `field` if it is scalar, or else the scalar fields below it through structs.
fn list_scalar_operands(fields: &[ManifestField], field: &ManifestField) -> Vec<String> {
    let name = quote_identifier(&field.name);
    if field.logical_type != "struct" || field.is_blob() {
        return Vec::from_iter(is_scalar(field).then_some(name));
    }
    let children =
        fields.iter().filter(|child| child.parent_id == field.id && child.id != field.id);
    let operands = children.flat_map(|child| list_scalar_operands(fields, child));
    operands.map(|operand| format!("{name}.{operand}")).collect()
}

/// Checks filters on the sample values of `operand`, and returns the one with an `IN` list.
fn check_filters(
    check: &mut ReadShapeCheck,
    samples: &RowSamples,
    operand: &str,
) -> Result<Option<String>> {
    let Some(literals) = read_literals(check, samples, operand)? else { return Ok(None) };
    let mut filters = vec![format!("{operand} IS NULL")];
    if let Some(first) = literals.first() {
        filters.extend(["=", ">=", "<"].map(|operator| format!("{operand} {operator} {first}")));
    }
    for filter in filters {
        check_filter(check, samples, &filter)?;
    }
    let list_filter = format!("{operand} IN ({})", literals.join(", "));
    let is_valid = !literals.is_empty() && check_filter(check, samples, &list_filter)?;
    Ok(is_valid.then_some(list_filter))
}

/// Renders distinct sample values of `operand`. Returns `None` if the reader cannot evaluate it.
fn read_literals(
    check: &mut ReadShapeCheck,
    samples: &RowSamples,
    operand: &str,
) -> Result<Option<Vec<String>>> {
    let query = Scan { expression: Some(operand.into()), ..samples.build_scan(operand) };
    let values = match samples.read_values(check.session, &query) {
        Ok(values) => values,
        // The column has been scanned, so the expression is at fault.
        Err(error) if error.downcast_ref().is_some_and(|ScanError(it)| !it.kind.is_fatal()) => {
            return Ok(None);
        }
        Err(error) => return Err(error),
    };
    let mut literals = Vec::new();
    for value in samples.rows.iter().filter_map(|row| values.get(&row.row_id)) {
        let value = cells::unwrap_array(value)?;
        // A type without literals is checked only for nulls.
        let _ = cells::for_each_cell(&value, |_, cell| {
            // Excludes NaN and zero, on whose equality filters and expressions may disagree.
            if let Ok([literal]) = cells::render_literals(cell, value.data_type()).as_deref()
                && cell.len() <= MAX_LITERAL_BYTES
            {
                literals.push(literal.clone());
            }
        });
    }
    Ok(Some(literals.into_iter().unique().take(MAX_LIST_LITERALS).collect()))
}

/// Returns whether the reader accepts `filter`.
fn check_filter(check: &mut ReadShapeCheck, samples: &RowSamples, filter: &str) -> Result<bool> {
    let reference = Scan { expression: Some(filter.into()), ..samples.build_id_scan() };
    let mut expected = RowChecksum::default();
    if !for_each_selected_row(check, &reference, |row_id| expected.add(row_id))? {
        return Ok(false);
    }
    let query = Scan { filter: Some(filter.into()), ..samples.build_id_scan() };
    let actual = match check.session.compute_checksum(&query)? {
        // Lance coerces fewer literal types in a filter than in an expression.
        Err(failure) if failure.kind == FailureKind::Rejection => return Ok(false),
        actual => actual,
    };
    let Some(actual) = check.unwrap_read(&query, actual) else { return Ok(false) };
    if actual != expected {
        let mut row_ids = Vec::new();
        for_each_selected_row(check, &reference, |row_id| row_ids.push(row_id))?;
        check.compare_query(&query, row_ids)?;
        // This is the evidence only if the second run was correct.
        let (expected, actual) = (expected.row_count, actual.row_count);
        check.result.record_symptom(&query, QuerySymptom::Count { expected, actual });
    } else if samples.fragment.is_none() && check.session.table.indexes.is_empty() {
        // `count_rows` cannot disable indexes, so their own checks cover it if there are any.
        check.check_count(Some(filter), expected.row_count);
    }
    Ok(true)
}

/// Calls `visit` with each row for which the expression of `query` is true. Returns whether the
/// reader can evaluate the expression.
fn for_each_selected_row(
    check: &mut ReadShapeCheck,
    query: &Scan,
    mut visit: impl FnMut(u64),
) -> Result<bool> {
    let result = check.session.run_query(query, |batch| {
        for (&row_id, value) in get_u64_column(batch, ROW_ID).iter().zip(batch[VALUE].as_boolean())
        {
            if value == Some(true) {
                visit(row_id);
            }
        }
    })?;
    Ok(result.is_ok())
}

/// Checks that a filtered scan returns the same `values` of `field` as an unfiltered one.
fn check_filtered_values(
    check: &mut ReadShapeCheck,
    samples: &RowSamples,
    field: &ManifestField,
    values: &SampleValues,
) -> Result<()> {
    let filter = Some(format!("{} IS NOT NULL", quote_identifier(&field.name)));
    let query = Scan { filter, ..samples.build_scan(&format_column_path(&[&field.name])) };
    let filtered = match samples.read_values(check.session, &query) {
        Ok(filtered) => Ok(filtered),
        Err(error) => match error.downcast::<ScanError>()? {
            ScanError(failure) if failure.kind == FailureKind::Rejection => return Ok(()),
            ScanError(failure) => Err(failure),
        },
    };
    for (row_id, value) in check.unwrap_read(&query, filtered).unwrap_or_default() {
        if values.get(&row_id) != Some(&value) {
            check.result.record_row(&query, Mismatch::Wrong, row_id);
        }
    }
    Ok(())
}
