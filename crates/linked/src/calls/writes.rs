//! Changes rows and columns.

use std::{collections::BTreeMap, sync::Arc};

use lance::deps::arrow_array::RecordBatch;
use lance::deps::arrow_schema::Schema;
use lance::table::format::{
    DataFile,
    overlay::{DataOverlayFile, OverlayCoverage},
};
use lance::{
    Dataset, Error, Result,
    dataset::{
        ColumnAlteration, CommitBuilder, InsertBuilder, MergeInsertBuilder, MergeInsertWriteMode,
        NewColumnTransform, UpdateBuilder, WhenMatched, WhenNotMatched, WhenNotMatchedBySource,
        WriteMode, WriteParams,
        transaction::{
            DataOverlayGroup, DataReplacementGroup, Operation, Transaction, UpdateMode,
            UpdatedFragmentOffsets,
        },
    },
};
use serde_json::json;
use table::backend::{Argument, Receiver};

use super::{arguments::CallArguments, namespace::Object};
use crate::{
    convert::import_field,
    encode::{create_reader, encode_batch, encode_field},
    scan::get_fragment,
};

/// The join column of the Python function `update_columns`.
const KEY: &str = "id";
pub const WRITE_KEYWORDS: &[&str] =
    &["max_rows_per_file", "enable_stable_row_ids", "data_storage_version", "mode"];

fn parse_write_params(arguments: CallArguments, default_mode: WriteMode) -> Result<WriteParams> {
    let defaults = WriteParams::default();
    let mode = arguments.get_keyword::<String>("mode")?;
    let file_version = arguments.get_keyword::<String>("data_storage_version")?;
    Ok(WriteParams {
        mode: mode.map_or(Ok(default_mode), |mode| mode.as_str().try_into())?,
        max_rows_per_file: arguments
            .get_keyword("max_rows_per_file")?
            .unwrap_or(defaults.max_rows_per_file),
        enable_stable_row_ids: arguments.get_flag("enable_stable_row_ids")?,
        data_storage_version: file_version.map(|version| version.parse()).transpose()?,
        ..defaults
    })
}

pub async fn create_table(arguments: CallArguments<'_>) -> Result<Object> {
    let (rows, uri) = (create_reader(arguments.get_batch(0)?), arguments.get::<String>(1)?);
    let params = parse_write_params(arguments, WriteMode::Create)?;
    Ok(Dataset::write(rows, uri.as_str(), Some(params)).await?.into())
}

pub async fn insert_rows(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let rows = create_reader(arguments.get_batch(0)?);
    let params = parse_write_params(arguments, WriteMode::Append)?;
    *dataset = Dataset::write(rows, Arc::new(dataset.clone()), Some(params)).await?;
    Ok(Object::NONE)
}

pub async fn delete_rows(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let result = dataset.delete(&arguments.get::<String>(0)?).await?;
    Object::from_serializable(json!({"num_deleted_rows": result.num_deleted_rows}))
}

pub async fn update_rows(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let filter: String = arguments.get(1)?;
    let mut builder = UpdateBuilder::new(Arc::new(dataset.clone())).update_where(&filter)?;
    for (column, expression) in arguments.get::<BTreeMap<String, String>>(0)? {
        builder = builder.set(column, &expression)?;
    }
    let result = builder.build()?.execute().await?;
    *dataset = Arc::unwrap_or_clone(result.new_dataset);
    Object::from_serializable(json!({"num_rows_updated": result.rows_updated}))
}

pub async fn execute_merge_insert(
    dataset: &mut Dataset,
    arguments: CallArguments<'_>,
) -> Result<Object> {
    let last_clause = arguments.get_previous_call().ok_or_else(|| arguments.create_error())?;
    let job = build_merge_insert(dataset, last_clause)?.try_build()?;
    let (merged, statistics) = job.execute_batches(vec![arguments.get_batch(0)?]).await?;
    *dataset = Arc::unwrap_or_clone(merged);
    Object::from_serializable(json!({
        "num_inserted_rows": statistics.num_inserted_rows,
        "num_updated_rows": statistics.num_updated_rows,
        "num_deleted_rows": statistics.num_deleted_rows,
    }))
}

/// Applies the chain of calls that ends with `clause`.
fn build_merge_insert(dataset: &Dataset, clause: CallArguments) -> Result<MergeInsertBuilder> {
    let method = clause.check_keywords(&[])?.call.method;
    if method == "merge_insert" {
        let keys = vec![clause.get(0)?];
        let mut builder = MergeInsertBuilder::try_new(Arc::new(dataset.clone()), keys)?;
        // Unlike Rust's builder, pylance's starts without any action.
        builder.when_not_matched(WhenNotMatched::DoNothing);
        return Ok(builder);
    }
    let previous_clause = clause.get_previous_call().ok_or_else(|| clause.create_error())?;
    let mut builder = build_merge_insert(dataset, previous_clause)?;
    match method {
        "when_matched_update_all" => {
            let condition: Option<String> = clause.get(0)?;
            builder.when_matched(condition.map_or(WhenMatched::UpdateAll, WhenMatched::UpdateIf))
        }
        "when_matched_delete" => builder.when_matched(WhenMatched::Delete),
        "when_matched_fail" => builder.when_matched(WhenMatched::Fail),
        "when_not_matched_insert_all" => builder.when_not_matched(WhenNotMatched::InsertAll),
        "when_not_matched_by_source_delete" => builder.when_not_matched_by_source(
            WhenNotMatchedBySource::delete_if(dataset, &clause.get::<String>(0)?)?,
        ),
        "use_index" => builder.use_index(clause.get(0)?),
        "write_mode" => builder.write_mode(match clause.get::<String>(0)?.as_str() {
            "rewrite_rows" => MergeInsertWriteMode::RewriteRows,
            "rewrite_columns" => MergeInsertWriteMode::RewriteColumns,
            _ => return Err(clause.create_error()),
        }),
        _ => return Err(clause.create_error()),
    };
    Ok(builder)
}

fn parse_expressions(arguments: CallArguments) -> Result<NewColumnTransform> {
    let expressions: BTreeMap<String, String> = arguments.get(0)?;
    Ok(NewColumnTransform::SqlExpressions(expressions.into_iter().collect()))
}

pub async fn add_columns(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let transform = match arguments.get_raw(0)? {
        Argument::Field(field) => {
            NewColumnTransform::AllNulls(Arc::new(Schema::new(vec![encode_field(field)?])))
        }
        Argument::Call(call)
            if call.method == "to_reader"
                && let Receiver::Object(object) = &call.receiver
                && let Argument::Batch(batch) = &**object =>
        {
            NewColumnTransform::Reader(Box::new(create_reader(encode_batch(batch)?)))
        }
        _ => parse_expressions(arguments)?,
    };
    dataset.add_columns(transform, None, arguments.get_keyword("batch_size")?).await?;
    Ok(Object::NONE)
}

pub async fn join_columns(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let key: String = arguments.get(1)?;
    dataset.merge(create_reader(arguments.get_batch(0)?), &key, &key).await?;
    Ok(Object::NONE)
}

pub async fn merge_columns(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let batch_size = arguments.get_keyword("batch_size")?;
    let (mut fragments, mut new_schema) = (Vec::new(), None);
    for fragment in dataset.get_fragments() {
        let (new_fragment, schema) =
            fragment.add_columns(parse_expressions(arguments)?, None, batch_size).await?;
        fragments.push(new_fragment);
        new_schema.get_or_insert(schema);
    }
    let schema = new_schema.ok_or_else(|| Error::not_found("any fragment"))?;
    let operation = Operation::Merge { fragments, schema, preserves_nullability: false };
    commit_operation(dataset, operation).await
}

pub async fn drop_columns(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let columns: Vec<String> = arguments.get(0)?;
    dataset.drop_columns(&Vec::from_iter(columns.iter().map(String::as_str))).await?;
    Ok(Object::NONE)
}

pub async fn alter_column(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let entries = arguments.get_nested_call(arguments.get_raw(0)?);
    let entries = entries.ok_or_else(|| arguments.create_error())?;
    entries.check_keywords(&["path", "name", "nullable", "data_type"])?;
    let alteration = ColumnAlteration {
        path: entries.get_keyword("path")?.ok_or_else(|| arguments.create_error())?,
        rename: entries.get_keyword("name")?,
        nullable: entries.get_keyword("nullable")?,
        data_type: match entries.call.get_keyword("data_type") {
            None => None,
            Some(Argument::Type(column_type)) => {
                let field = arrow_schema::Field::new("", column_type.to_arrow_type(), true);
                Some(import_field(field)?.data_type().clone())
            }
            Some(_) => return Err(arguments.create_error()),
        },
    };
    dataset.alter_columns(&[alteration]).await?;
    Ok(Object::NONE)
}

pub async fn update_columns(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let (id, rows) = (arguments.get::<u32>(0)?, create_reader(arguments.get_batch(1)?));
    let update = get_fragment(dataset, id)?.update_columns_with_offsets(rows, KEY, KEY).await?;
    let offsets = UpdatedFragmentOffsets([(id.into(), update.matched_offsets)].into());
    let operation = Operation::Update {
        updated_fragments: vec![update.fragment],
        fields_modified: update.fields_modified,
        update_mode: Some(UpdateMode::RewriteColumns),
        updated_fragment_offsets: arguments.get_flag("with_offsets")?.then_some(offsets),
        removed_fragment_ids: Vec::new(),
        new_fragments: Vec::new(),
        compacted_sstables: Vec::new(),
        fields_for_preserving_frag_bitmap: Vec::new(),
        inserted_rows_filter: None,
    };
    commit_operation(dataset, operation).await
}

pub async fn replace_file(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let file = write_data_file(dataset, arguments.get_batch(1)?).await?;
    let replacements = vec![DataReplacementGroup(arguments.get(0)?, file)];
    commit_operation(dataset, Operation::DataReplacement { replacements }).await
}

pub async fn commit_overlay(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let overlay = DataOverlayFile {
        data_file: write_data_file(dataset, arguments.get_batch(1)?).await?,
        coverage: OverlayCoverage::dense(arguments.get::<Vec<u32>>(2)?.into_iter().collect()),
        committed_version: 0,
    };
    let groups = vec![DataOverlayGroup { fragment_id: arguments.get(0)?, overlays: vec![overlay] }];
    commit_operation(dataset, Operation::DataOverlay { groups }).await
}

/// Writes `rows` to a data file that no version references yet.
async fn write_data_file(dataset: &Dataset, rows: RecordBatch) -> Result<DataFile> {
    let params = WriteParams { mode: WriteMode::Append, ..WriteParams::default() };
    let builder = InsertBuilder::new(Arc::new(dataset.clone())).with_params(&params);
    match builder.execute_uncommitted(vec![rows]).await?.operation {
        Operation::Append { fragments } if !fragments.is_empty() => {
            Ok(fragments[0].files[0].clone())
        }
        _ => Err(Error::not_found("a new data file")),
    }
}

/// Commits `operation` on top of the version of `dataset`, and returns a handle on the result.
pub async fn commit_operation(dataset: &Dataset, operation: Operation) -> Result<Object> {
    let transaction = Transaction::new(dataset.version_id(), operation, None);
    Ok(CommitBuilder::new(Arc::new(dataset.clone())).execute(transaction).await?.into())
}
