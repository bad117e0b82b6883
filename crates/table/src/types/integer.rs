//! Integers. The value of a class is its number.

use arrow_array::{Array, downcast_integer_array};
use arrow_schema::DataType;

use super::{CellContext, ColumnType, TypeFamily};
use crate::index::Value;

pub enum Integer {
    Int64,
    Int32,
}

impl TypeFamily for Integer {
    fn get_name(&self) -> &'static str {
        match self {
            Self::Int64 => "int64",
            Self::Int32 => "int32",
        }
    }

    fn get_column_name(&self) -> &'static str {
        match self {
            Self::Int64 => "n",
            Self::Int32 => "n_small",
        }
    }

    fn to_arrow_type(&self) -> DataType {
        match self {
            Self::Int64 => DataType::Int64,
            Self::Int32 => DataType::Int32,
        }
    }

    fn render_python_type(&self) -> String {
        format!("pa.{}()", self.get_name())
    }

    fn create_value(&self, class: u16, _: CellContext) -> Value {
        Value::Int(class.into())
    }

    /// Accepts every width, since system columns are unsigned. Their values are below 2^63.
    #[allow(clippy::unnecessary_cast, reason = "the macro repeats the cast for every width")]
    fn decode(&self, array: &dyn Array) -> Option<Vec<Value>> {
        downcast_integer_array!(
            array => Some(array.values().iter().map(|&number| Value::Int(number as i64)).collect()),
            _ => None
        )
    }

    fn is_inferred_by_pyarrow(&self) -> bool {
        matches!(self, Self::Int64)
    }

    fn get_lossless_cast(&self) -> Option<ColumnType> {
        match self {
            Self::Int64 => Some(ColumnType::INT32),
            Self::Int32 => Some(ColumnType::INT64),
        }
    }
}
