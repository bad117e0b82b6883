//! Decodes Arrow results to rows of values.

use std::sync::Arc;

use arrow_array::{Array, RecordBatch, cast::AsArray, types::*};
use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};
use table::index::{Row, Value};

use super::list_children;

/// Rows with their schema.
#[derive(Clone, Debug)]
pub struct RowSet {
    pub schema: SchemaRef,
    pub rows: Vec<Row>,
}

impl RowSet {
    pub fn from_batch(batch: &RecordBatch) -> Self {
        let mut rows = vec![Vec::new(); batch.num_rows()];
        for column in batch.columns() {
            rows.iter_mut().zip(decode_array(column)).for_each(|(row, value)| row.push(value));
        }
        Self { schema: batch.schema(), rows }
    }

    /// Removes the column `name`, and returns its values.
    pub fn remove_column(&mut self, name: &str) -> Option<Vec<Value>> {
        let index = self.schema.index_of(name).ok()?;
        let mut fields = self.schema.fields().to_vec();
        fields.remove(index);
        self.schema = Arc::new(Schema::new(fields));
        Some(self.rows.iter_mut().map(|row| row.remove(index)).collect())
    }

    /// Restricts the rows to `fields`, which must be a subtree of their schema.
    pub fn project(&self, fields: &Fields) -> Self {
        let project_row = |row: &Row| {
            let project_column = |field: &Field| {
                project_value(&row[self.schema.index_of(field.name()).expect("a subtree")], field)
            };
            fields.iter().map(|field| project_column(field)).collect()
        };
        let rows = self.rows.iter().map(project_row).collect();
        Self { schema: Arc::new(Schema::new(fields.clone())), rows }
    }
}

fn project_value(value: &Value, field: &Field) -> Value {
    match (value, &list_children(field)[..]) {
        (Value::List(items), [item]) => {
            Value::List(items.iter().map(|value| project_value(value, item)).collect())
        }
        (Value::Struct(values), children @ [_, ..]) => {
            let project_child = |child: &Field| {
                Some((child.name().clone(), project_value(values.get(child.name())?, child)))
            };
            Value::Struct(children.iter().filter_map(|child| project_child(child)).collect())
        }
        _ => value.clone(),
    }
}

/// A dictionary gives its values, and a null hides whatever is stored below it.
fn decode_array(array: &dyn Array) -> Vec<Value> {
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        let values = decode_array(dictionary.values());
        let look_up = |key: Value| values.get(key.as_int()? as usize).cloned();
        let keys = decode_array(dictionary.keys());
        return keys.into_iter().map(|key| look_up(key).unwrap_or(Value::Null)).collect();
    }
    let children = array.as_struct_opt().map_or(Vec::new(), |structure| {
        structure.columns().iter().map(|column| decode_array(column)).collect()
    });
    let data = array.to_data();
    let decode_cell = |index: usize| match array.data_type() {
        _ if array.is_null(index) => Value::Null,
        DataType::Null => Value::Null,
        DataType::Boolean => array.as_boolean().value(index).into(),
        DataType::Float16 => array.as_primitive::<Float16Type>().value(index).to_f64().into(),
        DataType::Float32 => f64::from(array.as_primitive::<Float32Type>().value(index)).into(),
        DataType::Float64 => array.as_primitive::<Float64Type>().value(index).into(),
        DataType::Utf8 => array.as_string::<i32>().value(index).into(),
        DataType::LargeUtf8 => array.as_string::<i64>().value(index).into(),
        DataType::Utf8View => array.as_string_view().value(index).into(),
        DataType::Binary => Value::Bytes(array.as_binary::<i32>().value(index).into()),
        DataType::LargeBinary => Value::Bytes(array.as_binary::<i64>().value(index).into()),
        DataType::BinaryView => Value::Bytes(array.as_binary_view().value(index).into()),
        DataType::FixedSizeBinary(_) => {
            Value::Bytes(array.as_fixed_size_binary().value(index).into())
        }
        DataType::List(_) => Value::List(decode_array(&array.as_list::<i32>().value(index))),
        DataType::LargeList(_) => Value::List(decode_array(&array.as_list::<i64>().value(index))),
        DataType::FixedSizeList(..) => {
            Value::List(decode_array(&array.as_fixed_size_list().value(index)))
        }
        DataType::Map(..) => Value::List(decode_array(&array.as_map().value(index))),
        DataType::Struct(fields) => {
            let names = fields.iter().map(|field| field.name().clone());
            Value::Struct(names.zip(children.iter().map(|child| child[index].clone())).collect())
        }
        other => match other.primitive_width() {
            Some(width) => {
                let start = (data.offset() + index) * width;
                decode_integer(
                    &data.buffers()[0][start..start + width],
                    other.is_unsigned_integer(),
                )
            }
            None => format!("{:?}", array.slice(index, 1)).into(),
        },
    };
    (0..array.len()).map(decode_cell).collect()
}

/// Decodes a little-endian integer of any width. One that needs more than 64 bits stays bytes.
fn decode_integer(bytes: &[u8], is_unsigned: bool) -> Value {
    let (low, high) = bytes.split_at(bytes.len().min(8));
    let is_negative = !is_unsigned && low.last().is_some_and(|byte| byte & 0x80 != 0);
    let extension = if is_negative { u8::MAX } else { 0 };
    if high.iter().any(|&byte| byte != extension) {
        return Value::Bytes(bytes.into());
    }
    let mut extended = [extension; 8];
    extended[..low.len()].copy_from_slice(low);
    i64::from_le_bytes(extended).into()
}
