//! Arrow IPC streams, in which tables travel to and from the child process.

use arrow_array::{ArrayRef, RecordBatch};
use arrow_ipc::{reader::StreamReader, writer::StreamWriter};
use arrow_schema::ArrowError;
use arrow_select::concat::concat_batches;
use table::{backend::Failure, scan::VALUE};

use crate::failure::create_decoding_failure;

/// Encodes a table whose only column is [`VALUE`].
pub fn encode_column(column: ArrayRef) -> Result<Vec<u8>, Failure> {
    let encode = || {
        let batch = RecordBatch::try_from_iter([(VALUE, column)])?;
        let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema())?;
        writer.write(&batch)?;
        writer.into_inner()
    };
    encode().map_err(create_decoding_failure)
}

pub fn decode_batch(bytes: &[u8]) -> Result<RecordBatch, Failure> {
    let decode = || {
        let reader = StreamReader::try_new(bytes, None)?;
        let schema = reader.schema();
        concat_batches(&schema, &reader.collect::<Result<Vec<_>, ArrowError>>()?)
    };
    decode().map_err(create_decoding_failure)
}
