//! Converts between the workspace's Arrow and the older Arrow of the `lance` crate, through IPC.

use std::sync::Arc;

use lance::{
    Error, Result,
    deps::{
        arrow_array::RecordBatch,
        arrow_schema::Field,
        datafusion::arrow::ipc::{reader::StreamReader, writer::StreamWriter},
    },
};

fn create_conversion_error(error: arrow_schema::ArrowError) -> Error {
    Error::not_supported(format!("cannot convert between Arrow versions: {error}"))
}

fn create_empty_stream_error() -> Error {
    Error::not_found("a batch in the IPC stream")
}

/// Converts a result of the `lance` crate to the workspace's Arrow.
pub fn export_batch(batch: &RecordBatch) -> Result<arrow_array::RecordBatch> {
    let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema())?;
    writer.write(batch)?;
    let bytes = writer.into_inner()?;
    let mut reader = arrow_ipc::reader::StreamReader::try_new(bytes.as_slice(), None)
        .map_err(create_conversion_error)?;
    reader.next().ok_or_else(create_empty_stream_error)?.map_err(create_conversion_error)
}

/// Converts a batch of the workspace's Arrow to an argument for the `lance` crate.
pub fn import_batch(batch: &arrow_array::RecordBatch) -> Result<RecordBatch> {
    let encode = || {
        let mut writer = arrow_ipc::writer::StreamWriter::try_new(Vec::new(), &batch.schema())?;
        writer.write(batch)?;
        writer.into_inner()
    };
    let bytes = encode().map_err(create_conversion_error)?;
    let mut reader = StreamReader::try_new(bytes.as_slice(), None)?;
    Ok(reader.next().ok_or_else(create_empty_stream_error)??)
}

/// Converts `array` to a batch for the `lance` crate, whose only column is `name`.
pub fn import_column(name: &str, array: arrow_array::ArrayRef) -> Result<RecordBatch> {
    let batch = arrow_array::RecordBatch::try_from_iter([(name, array)]);
    import_batch(&batch.map_err(create_conversion_error)?)
}

pub fn import_field(field: arrow_schema::Field) -> Result<Field> {
    let schema = Arc::new(arrow_schema::Schema::new(vec![field]));
    let batch = import_batch(&arrow_array::RecordBatch::new_empty(schema))?;
    Ok(batch.schema().field(0).clone())
}
