//! Converts values to Arrow arrays, with the same contents as PyArrow would.

use std::sync::Arc;

use lance::deps::arrow_array::{
    ArrayRef, FixedSizeListArray, Float32Array, Int32Array, Int64Array, LargeBinaryArray,
    LargeStringArray, ListArray, RecordBatch, RecordBatchIterator, RecordBatchReader, StringArray,
    StructArray,
};
use lance::deps::arrow_schema::{self, DataType, Schema};
use lance::{
    Error, Result,
    deps::datafusion::arrow::buffer::{NullBuffer, OffsetBuffer},
};
use table::{
    index::Value,
    types::{Batch, ColumnType, Field},
};

use crate::convert::import_field;

pub fn encode_field(field: &Field) -> Result<arrow_schema::Field> {
    let mut encoded = field.to_arrow();
    if field.data_type == ColumnType::JSON {
        encoded.metadata_mut().insert("ARROW:extension:name".into(), "arrow.json".into());
    }
    import_field(encoded)
}

pub fn encode_batch(batch: &Batch) -> Result<RecordBatch> {
    let schema = Schema::new(batch.fields.iter().map(encode_field).collect::<Result<Vec<_>>>()?);
    let mut columns = Vec::new();
    for (index, field) in schema.fields().iter().enumerate() {
        let values = Vec::from_iter(batch.rows.iter().map(|row| &row[index]));
        columns.push(encode_array(field.data_type(), &values)?);
    }
    Ok(RecordBatch::try_new(schema.into(), columns)?)
}

pub fn create_reader(batch: RecordBatch) -> impl RecordBatchReader + Send {
    let schema = batch.schema();
    RecordBatchIterator::new([Ok(batch)], schema)
}

fn encode_array(data_type: &DataType, values: &[&Value]) -> Result<ArrayRef> {
    let integers = values.iter().map(|value| value.as_int());
    let texts = values.iter().map(|value| value.as_text());
    let nulls = NullBuffer::from_iter(values.iter().map(|value| **value != Value::Null));
    let nulls = Some(nulls).filter(|nulls| nulls.null_count() > 0);
    Ok(match data_type {
        DataType::Int64 => Arc::new(Int64Array::from_iter(integers)),
        DataType::Int32 => Arc::new(Int32Array::from_iter(integers.map(|it| Some(it? as i32)))),
        DataType::Float32 => {
            Arc::new(Float32Array::from_iter(values.iter().map(|it| Some(it.as_float()? as f32))))
        }
        DataType::Utf8 => Arc::new(StringArray::from_iter(texts)),
        DataType::LargeUtf8 => Arc::new(LargeStringArray::from_iter(texts)),
        DataType::LargeBinary => {
            Arc::new(LargeBinaryArray::from_iter(values.iter().map(|value| match value {
                Value::Bytes(bytes) => Some(bytes),
                _ => None,
            })))
        }
        DataType::List(item) => {
            let lists = values.iter().map(|value| value.as_list().unwrap_or_default());
            let items = encode_array(item.data_type(), &Vec::from_iter(lists.clone().flatten()))?;
            let offsets = OffsetBuffer::from_lengths(lists.map(<[Value]>::len));
            Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls)?)
        }
        DataType::FixedSizeList(item, size) => {
            let null_list = vec![Value::Null; *size as usize];
            let items = values.iter().flat_map(|value| value.as_list().unwrap_or(&null_list));
            let items = encode_array(item.data_type(), &Vec::from_iter(items))?;
            Arc::new(FixedSizeListArray::try_new(item.clone(), *size, items, nulls)?)
        }
        DataType::Struct(fields) => {
            let mut children = Vec::new();
            for field in fields {
                // Under a null struct, PyArrow stores 0 in an integer field.
                let items =
                    values.iter().map(|it| it.get_field(field.name()).unwrap_or(&Value::Int(0)));
                children.push(encode_array(field.data_type(), &Vec::from_iter(items))?);
            }
            Arc::new(StructArray::try_new(fields.clone(), children, nulls)?)
        }
        _ => {
            return Err(Error::not_supported(format!(
                "the linked backend cannot write {data_type}"
            )));
        }
    })
}
