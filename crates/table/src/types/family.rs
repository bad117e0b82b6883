//! What a family of column types defines.

use arrow_array::Array;
use arrow_schema::DataType;

use super::{ColumnType, FileVersion};
use crate::index::{ColumnPath, Comparison, IndexKind, PredicateOp, Value, render_sql_literal};

/// The row and table that a value is created for.
#[derive(Clone, Copy)]
pub struct CellContext {
    pub key: i64,
    /// `None` is the default version of the release.
    pub file_version: Option<FileVersion>,
}

/// Random inputs from which a type builds its conditions.
pub struct Operands {
    pub class: u16,
    pub low_class: u16,
    pub high_class: u16,
    pub comparison: Comparison,
    /// Whether an `IN` list includes null.
    pub with_null: bool,
    pub shared_word: &'static str,
}

/// A column type. A case names values by *class*, a small number that each type maps to a value.
///
/// The defaults describe an ordered scalar type.
pub trait TypeFamily: Sync {
    /// Returns its name in saved cases and tags.
    fn get_name(&self) -> &'static str;

    /// Returns the name that the generator gives to the first column of this type.
    fn get_column_name(&self) -> &'static str;

    fn to_arrow_type(&self) -> DataType;

    fn render_python_type(&self) -> String;

    fn create_value(&self, class: u16, context: CellContext) -> Value;

    /// Converts `array` if it has a type of this family. The caller masks the nulls.
    fn decode(&self, array: &dyn Array) -> Option<Vec<Value>>;

    /// Lists the entries of the Arrow field's metadata.
    fn list_metadata(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// Whether PyArrow infers this type from a list of its values.
    fn is_inferred_by_pyarrow(&self) -> bool {
        false
    }

    /// Renders a SQL literal, or returns `None` if an update cannot assign this type.
    fn render_sql(&self, value: &Value) -> Option<String> {
        Some(render_sql_literal(value))
    }

    /// Returns a non-null value that the null class maps to in this row, such as a struct of nulls.
    fn create_partial_null(&self, _context: CellContext) -> Option<Value> {
        None
    }

    /// Whether Lance reads a null of this type back as null. The legacy format never does.
    fn supports_null(&self, _file_version: Option<FileVersion>) -> bool {
        true
    }

    fn is_storable(&self, _file_version: Option<FileVersion>) -> bool {
        true
    }

    /// Returns the type to which a cast changes no value.
    fn get_lossless_cast(&self) -> Option<ColumnType> {
        None
    }

    fn supports_index(&self, kind: IndexKind) -> bool {
        kind.indexes_scalars()
    }

    /// Returns the part of a value that filters and indexes read.
    fn get_column_path(&self) -> ColumnPath {
        ColumnPath::Whole
    }

    /// Returns the operand by which a condition selects the rows of `class`.
    fn create_operand(&self, class: u16) -> Value {
        let context = CellContext { key: 0, file_version: None };
        self.get_column_path().extract(self.create_value(class, context))
    }

    /// Lists the conditions that the generator chooses from, apart from `IS NULL`.
    fn list_conditions(&self, operands: &Operands) -> Vec<PredicateOp> {
        list_comparisons(self, operands)
    }

    /// Whether a case may apply `condition` to this type.
    fn accepts_condition(&self, condition: &PredicateOp) -> bool {
        accepts_comparison(self, condition)
    }
}

pub(super) fn list_comparisons(
    family: &(impl TypeFamily + ?Sized),
    operands: &Operands,
) -> Vec<PredicateOp> {
    let [value, low, high] = [operands.class, operands.low_class, operands.high_class]
        .map(|class| family.create_operand(class));
    let mut list = vec![value.clone(), low.clone()];
    list.extend(operands.with_null.then_some(Value::Null));
    vec![
        PredicateOp::Compare(Comparison::Eq, value.clone()),
        PredicateOp::Compare(operands.comparison, value),
        PredicateOp::Between(low, high),
        PredicateOp::In(list),
    ]
}

pub(super) fn accepts_comparison(
    family: &(impl TypeFamily + ?Sized),
    condition: &PredicateOp,
) -> bool {
    let example = family.create_operand(0);
    let has_same_type =
        |value: &Value| std::mem::discriminant(value) == std::mem::discriminant(&example);
    match condition {
        PredicateOp::IsNull => true,
        PredicateOp::Compare(_, value) => has_same_type(value),
        PredicateOp::Between(low, high) => has_same_type(low) && has_same_type(high),
        PredicateOp::In(values) => {
            values.iter().any(has_same_type)
                && values.iter().all(|value| has_same_type(value) || *value == Value::Null)
        }
        PredicateOp::Remainder { divisor, .. } => example.as_int().is_some() && *divisor > 0,
        _ => false,
    }
}
