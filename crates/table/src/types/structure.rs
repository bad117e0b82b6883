//! Structs of one integer field.

use std::collections::BTreeMap;

use arrow_array::{Array, cast::AsArray};
use arrow_schema::{DataType, Field};

use super::{CellContext, FileVersion, TypeFamily, decode_array};
use crate::index::{ColumnPath, INNER_FIELD, Value};

pub struct Structure;

pub(super) fn create_struct(inner: Value) -> Value {
    Value::Struct([(INNER_FIELD.to_owned(), inner)].into())
}

impl TypeFamily for Structure {
    fn get_name(&self) -> &'static str {
        "struct"
    }

    fn get_column_name(&self) -> &'static str {
        "s"
    }

    fn to_arrow_type(&self) -> DataType {
        DataType::Struct(vec![Field::new(INNER_FIELD, DataType::Int64, true)].into())
    }

    fn render_python_type(&self) -> String {
        format!("pa.struct({{{INNER_FIELD:?}: pa.int64()}})")
    }

    fn create_value(&self, class: u16, _: CellContext) -> Value {
        create_struct(Value::Int(class.into()))
    }

    fn decode(&self, array: &dyn Array) -> Option<Vec<Value>> {
        let structs = array.as_struct_opt()?;
        let mut rows = vec![BTreeMap::new(); structs.len()];
        for (field, column) in structs.fields().iter().zip(structs.columns()) {
            for (row, value) in rows.iter_mut().zip(decode_array(column)?) {
                row.insert(field.name().clone(), value);
            }
        }
        Some(rows.into_iter().map(Value::Struct).collect())
    }

    fn render_sql(&self, _: &Value) -> Option<String> {
        None
    }

    fn create_partial_null(&self, context: CellContext) -> Option<Value> {
        let has_null_child =
            context.file_version != Some(FileVersion::Legacy) && context.key % 2 == 1;
        has_null_child.then(|| create_struct(Value::Null))
    }

    /// Some releases default to version 2.0, which has no null structs.
    fn supports_null(&self, file_version: Option<FileVersion>) -> bool {
        file_version >= Some(FileVersion::V2_1)
    }

    fn get_column_path(&self) -> ColumnPath {
        ColumnPath::StructField
    }
}
