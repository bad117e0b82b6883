//! JSON objects of one integer, such as `{"x":1}`.

use arrow_array::Array;
use arrow_schema::DataType;

use super::{CellContext, ColumnType, TypeFamily, structure::create_struct};
use crate::index::{ColumnPath, IndexKind, Value};

pub struct Json;

impl TypeFamily for Json {
    fn get_name(&self) -> &'static str {
        "json"
    }

    fn get_column_name(&self) -> &'static str {
        "j"
    }

    fn to_arrow_type(&self) -> DataType {
        DataType::Utf8
    }

    fn render_python_type(&self) -> String {
        "pa.json_()".into()
    }

    fn create_value(&self, class: u16, _: CellContext) -> Value {
        create_struct(Value::Int(class.into())).to_string().into()
    }

    fn decode(&self, array: &dyn Array) -> Option<Vec<Value>> {
        ColumnType::TEXT.decode(array)
    }

    fn render_sql(&self, _: &Value) -> Option<String> {
        None
    }

    fn supports_index(&self, kind: IndexKind) -> bool {
        kind == IndexKind::Json
    }

    fn get_column_path(&self) -> ColumnPath {
        ColumnPath::JsonKey
    }
}
