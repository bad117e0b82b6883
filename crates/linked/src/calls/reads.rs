//! Reads rows.

use std::sync::Arc;

use lance::deps::arrow_array::{ArrayRef, Int64Array, LargeBinaryArray, RecordBatch};
use lance::{
    Dataset, Error, Result,
    dataset::{ProjectionRequest, scanner::Scanner},
    deps::datafusion::arrow::compute::concat_batches,
};
use table::Scan;

use super::{arguments::CallArguments, namespace::Object};
use crate::scan::{build_scanner, read_blob_contents};

/// The scan is an argument of this call, or of the `scanner` call before it.
async fn parse_scanner(dataset: &Dataset, arguments: CallArguments<'_>) -> Result<Scanner> {
    let arguments = arguments.get_previous_call().unwrap_or(arguments).check_keywords(&[])?;
    build_scanner(dataset, arguments.get_scan(0)?).await
}

pub async fn read_table(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    Ok(Object::Table(parse_scanner(dataset, arguments).await?.try_into_batch().await?))
}

pub async fn explain_plan(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    Object::from_serializable(parse_scanner(dataset, arguments).await?.explain_plan(false).await?)
}

pub async fn read_pages(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let (page_size, page_count): (usize, usize) = (arguments.get(0)?, arguments.get(1)?);
    let mut pages = Vec::new();
    for page in 0..page_count {
        let (limit, offset) = (Some(page_size), Some(page * page_size));
        let scan = Scan { limit, offset, ..arguments.get_scan(2)?.clone() };
        pages.push(build_scanner(dataset, &scan).await?.try_into_batch().await?);
    }
    let schema = pages.first().ok_or_else(|| arguments.create_error())?.schema();
    Ok(Object::Table(concat_batches(&schema, &pages)?))
}

pub async fn count_rows(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    Object::from_serializable(dataset.count_rows(arguments.get(0)?).await?)
}

pub async fn take_rows(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let (numbers, columns): (Vec<u64>, Vec<String>) = (arguments.get(0)?, arguments.get(1)?);
    let projection = ProjectionRequest::from_columns(columns, dataset.schema());
    Ok(Object::Table(match arguments.call.method {
        "take" => dataset.take(&numbers, projection).await?,
        _ => dataset.take_rows(&numbers, projection).await?,
    }))
}

pub async fn read_blobs(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let (column, numbers): (String, Vec<u64>) = (arguments.get(0)?, arguments.get(2)?);
    let dataset = Arc::new(dataset.clone());
    let blobs = match arguments.get::<String>(1)?.as_str() {
        "ids" => dataset.take_blobs(&numbers, column).await?,
        "addresses" => dataset.take_blobs_by_addresses(&numbers, column).await?,
        "indices" => dataset.take_blobs_by_indices(&numbers, column).await?,
        _ => return Err(arguments.create_error()),
    };
    let contents = LargeBinaryArray::from_iter(read_blob_contents(blobs).await?);
    let numbers = Int64Array::from_iter_values(numbers.iter().map(|&number| number as i64));
    let columns: [(_, ArrayRef); 2] = [("number", Arc::new(numbers)), ("blob", Arc::new(contents))];
    RecordBatch::try_from_iter(columns).map(Object::Table).map_err(Error::from)
}

pub async fn validate_table(dataset: &mut Dataset, _: CallArguments<'_>) -> Result<Object> {
    dataset.validate().await?;
    Ok(Object::NONE)
}
