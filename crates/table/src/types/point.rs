//! GeoArrow points, with the class as `x` and the key as `y`.

use arrow_array::Array;
use arrow_schema::{DataType, Field};

use super::{CellContext, ColumnType, FileVersion, Operands, TypeFamily};
use crate::index::{IndexKind, PredicateOp, Value};

pub struct Point;

impl TypeFamily for Point {
    fn get_name(&self) -> &'static str {
        "point"
    }

    fn get_column_name(&self) -> &'static str {
        "p"
    }

    fn to_arrow_type(&self) -> DataType {
        DataType::Struct(
            ["x", "y"].into_iter().map(|axis| Field::new(axis, DataType::Float64, false)).collect(),
        )
    }

    fn render_python_type(&self) -> String {
        "pa.struct([pa.field(axis, pa.float64(), False) for axis in \"xy\"])".into()
    }

    fn create_value(&self, class: u16, context: CellContext) -> Value {
        let (x, y) = (f64::from(class), context.key as f64);
        Value::Struct([("x".to_owned(), x.into()), ("y".to_owned(), y.into())].into())
    }

    fn decode(&self, array: &dyn Array) -> Option<Vec<Value>> {
        ColumnType::STRUCT.decode(array)
    }

    fn list_metadata(&self) -> &'static [(&'static str, &'static str)] {
        &[("ARROW:extension:name", "geoarrow.point"), ("ARROW:extension:metadata", "{}")]
    }

    fn render_sql(&self, _: &Value) -> Option<String> {
        None
    }

    fn supports_null(&self, file_version: Option<FileVersion>) -> bool {
        ColumnType::STRUCT.supports_null(file_version)
    }

    fn supports_index(&self, kind: IndexKind) -> bool {
        kind == IndexKind::Rtree
    }

    /// The generator adds `IS NULL` once, so the copies make it the rarer choice.
    fn list_conditions(&self, operands: &Operands) -> Vec<PredicateOp> {
        let (from, to) = (operands.low_class.into(), operands.high_class.into());
        vec![PredicateOp::InXRange { from, to }; 3]
    }

    fn accepts_condition(&self, condition: &PredicateOp) -> bool {
        match condition {
            PredicateOp::InXRange { from, to } => from <= to,
            other => *other == PredicateOp::IsNull,
        }
    }
}
