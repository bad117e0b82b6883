//! Lists of strings.

use arrow_array::{Array, cast::AsArray};
use arrow_schema::DataType;

use super::{CellContext, FileVersion, Operands, TypeFamily, create_word, decode_array};
use crate::index::{IndexKind, PredicateOp, Value};

/// Lower classes have one label, and higher classes have two.
const EMPTY_LIST_CLASS: u16 = 4;

pub struct Labels;

impl TypeFamily for Labels {
    fn get_name(&self) -> &'static str {
        "labels"
    }

    fn get_column_name(&self) -> &'static str {
        "labels"
    }

    fn to_arrow_type(&self) -> DataType {
        DataType::new_list(DataType::Utf8, true)
    }

    fn render_python_type(&self) -> String {
        "pa.list_(pa.string())".into()
    }

    fn create_value(&self, class: u16, context: CellContext) -> Value {
        let label = Value::from(create_word(class));
        Value::List(match class {
            // The legacy format does not distinguish an empty list from null.
            EMPTY_LIST_CLASS if context.file_version != Some(FileVersion::Legacy) => Vec::new(),
            ..=EMPTY_LIST_CLASS => vec![label],
            _ => vec![label, create_word(class % EMPTY_LIST_CLASS).into()],
        })
    }

    fn decode(&self, array: &dyn Array) -> Option<Vec<Value>> {
        let lists = array.as_list_opt::<i32>()?;
        (0..lists.len()).map(|row| decode_array(&lists.value(row)).map(Value::List)).collect()
    }

    fn render_sql(&self, _: &Value) -> Option<String> {
        None
    }

    fn supports_index(&self, kind: IndexKind) -> bool {
        kind == IndexKind::LabelList
    }

    fn list_conditions(&self, operands: &Operands) -> Vec<PredicateOp> {
        let single = vec![create_word(operands.class).into()];
        let pair =
            vec![create_word(operands.low_class).into(), create_word(operands.high_class).into()];
        vec![
            PredicateOp::HasAny(single.clone()),
            PredicateOp::HasAny(pair.clone()),
            PredicateOp::HasAll(single),
            PredicateOp::HasAll(pair),
        ]
    }

    fn accepts_condition(&self, condition: &PredicateOp) -> bool {
        match condition {
            PredicateOp::HasAny(labels) | PredicateOp::HasAll(labels) => {
                !labels.is_empty() && labels.iter().all(|label| label.as_text().is_some())
            }
            other => *other == PredicateOp::IsNull,
        }
    }
}
