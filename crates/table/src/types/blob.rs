//! Large binary values with the blob encoding.

use arrow_array::{Array, cast::AsArray};
use arrow_schema::DataType;

use super::{CellContext, FileVersion, Operands, TypeFamily, create_text};
use crate::index::{IndexKind, PredicateOp, Value};

pub struct Blob;

impl TypeFamily for Blob {
    fn get_name(&self) -> &'static str {
        "blob"
    }

    fn get_column_name(&self) -> &'static str {
        "b"
    }

    fn to_arrow_type(&self) -> DataType {
        DataType::LargeBinary
    }

    fn render_python_type(&self) -> String {
        "pa.large_binary()".into()
    }

    fn create_value(&self, class: u16, _: CellContext) -> Value {
        Value::Bytes(create_text(class).into_bytes())
    }

    fn decode(&self, array: &dyn Array) -> Option<Vec<Value>> {
        let to_value = |bytes: Option<&[u8]>| Value::Bytes(bytes.unwrap_or_default().into());
        Some(array.as_binary_opt::<i64>()?.iter().map(to_value).collect())
    }

    fn list_metadata(&self) -> &'static [(&'static str, &'static str)] {
        &[("lance-encoding:blob", "true")]
    }

    fn render_sql(&self, _: &Value) -> Option<String> {
        None
    }

    fn supports_null(&self, _: Option<FileVersion>) -> bool {
        false
    }

    /// Later file versions have another blob layout.
    fn is_storable(&self, file_version: Option<FileVersion>) -> bool {
        matches!(file_version, Some(FileVersion::V2_0 | FileVersion::V2_1))
    }

    fn supports_index(&self, _: IndexKind) -> bool {
        false
    }

    fn list_conditions(&self, _: &Operands) -> Vec<PredicateOp> {
        Vec::new()
    }

    fn accepts_condition(&self, _: &PredicateOp) -> bool {
        false
    }
}
