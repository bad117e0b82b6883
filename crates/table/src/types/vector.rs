//! Vectors of 32-bit floats: the class, the key, and zeros.

use arrow_array::{
    Array,
    cast::AsArray,
    types::{Float32Type, Float64Type},
};
use arrow_schema::DataType;

use super::{CellContext, Operands, TypeFamily, decode_array};
use crate::index::{IndexFamily, IndexKind, PredicateOp, Value};

/// The smallest dimension that every kind of vector index accepts.
pub const VECTOR_WIDTH: usize = 8;

pub struct Vector;

impl TypeFamily for Vector {
    fn get_name(&self) -> &'static str {
        "vector"
    }

    fn get_column_name(&self) -> &'static str {
        "v"
    }

    fn to_arrow_type(&self) -> DataType {
        DataType::new_fixed_size_list(DataType::Float32, VECTOR_WIDTH as i32, true)
    }

    fn render_python_type(&self) -> String {
        format!("pa.list_(pa.float32(), {VECTOR_WIDTH})")
    }

    fn create_value(&self, class: u16, context: CellContext) -> Value {
        let mut elements = vec![f64::from(class).into(), (context.key as f64).into()];
        elements.resize(VECTOR_WIDTH, 0.0.into());
        Value::List(elements)
    }

    /// Also decodes floats: elements, coordinates and distances.
    fn decode(&self, array: &dyn Array) -> Option<Vec<Value>> {
        if let Some(floats) = array.as_primitive_opt::<Float32Type>() {
            return Some(floats.values().iter().map(|&number| f64::from(number).into()).collect());
        }
        if let Some(floats) = array.as_primitive_opt::<Float64Type>() {
            return Some(floats.values().iter().map(|&number| number.into()).collect());
        }
        let vectors = array.as_fixed_size_list_opt()?;
        (0..vectors.len()).map(|row| decode_array(&vectors.value(row)).map(Value::List)).collect()
    }

    fn render_sql(&self, _: &Value) -> Option<String> {
        None
    }

    fn supports_index(&self, kind: IndexKind) -> bool {
        kind.get_family() == IndexFamily::Vector
    }

    fn list_conditions(&self, _: &Operands) -> Vec<PredicateOp> {
        Vec::new()
    }

    fn accepts_condition(&self, condition: &PredicateOp) -> bool {
        *condition == PredicateOp::IsNull
    }
}
