//! Strings of two words: one that is unique to the class, and one that classes share.

use arrow_array::{Array, cast::AsArray};
use arrow_schema::DataType;

use super::{
    CellContext, ColumnType, Operands, TypeFamily,
    family::{accepts_comparison, list_comparisons},
};
use crate::index::{IndexFamily, IndexKind, PredicateOp, Value};

/// No tokenizer drops one of these words or stems it to another.
const WORDS: [&str; 12] = [
    "alpha", "bravo", "charlie", "delta", "echo", "foxtrot", "golf", "hotel", "india", "juliet",
    "kilo", "lima",
];
/// The second words. They make a search match several classes, and give a phrase an order.
pub const SHARED_WORDS: [&str; 2] = ["red", "blue"];

/// Returns the word that is unique to `class`.
pub fn create_word(class: u16) -> String {
    let (suffix, index) = (usize::from(class) / WORDS.len(), usize::from(class) % WORDS.len());
    if suffix == 0 { WORDS[index].to_owned() } else { format!("{}{suffix}", WORDS[index]) }
}

pub fn create_text(class: u16) -> String {
    format!("{} {}", create_word(class), SHARED_WORDS[usize::from(class) % SHARED_WORDS.len()])
}

pub enum Text {
    Utf8,
    LargeUtf8,
}

impl TypeFamily for Text {
    fn get_name(&self) -> &'static str {
        match self {
            Self::Utf8 => "text",
            Self::LargeUtf8 => "large_text",
        }
    }

    fn get_column_name(&self) -> &'static str {
        match self {
            Self::Utf8 => "t",
            Self::LargeUtf8 => "t_large",
        }
    }

    fn to_arrow_type(&self) -> DataType {
        match self {
            Self::Utf8 => DataType::Utf8,
            Self::LargeUtf8 => DataType::LargeUtf8,
        }
    }

    fn render_python_type(&self) -> String {
        match self {
            Self::Utf8 => "pa.string()".into(),
            Self::LargeUtf8 => "pa.large_string()".into(),
        }
    }

    fn create_value(&self, class: u16, _: CellContext) -> Value {
        create_text(class).into()
    }

    fn decode(&self, array: &dyn Array) -> Option<Vec<Value>> {
        let to_value = |text: Option<&str>| Value::from(text.unwrap_or_default());
        match self {
            Self::Utf8 => Some(array.as_string_opt::<i32>()?.iter().map(to_value).collect()),
            Self::LargeUtf8 => Some(array.as_string_opt::<i64>()?.iter().map(to_value).collect()),
        }
    }

    fn is_inferred_by_pyarrow(&self) -> bool {
        matches!(self, Self::Utf8)
    }

    fn get_lossless_cast(&self) -> Option<ColumnType> {
        match self {
            Self::Utf8 => Some(ColumnType::LARGE_TEXT),
            Self::LargeUtf8 => Some(ColumnType::TEXT),
        }
    }

    fn supports_index(&self, kind: IndexKind) -> bool {
        matches!(kind.get_family(), IndexFamily::Substring | IndexFamily::FullText)
            || kind.indexes_scalars() && matches!(self, Self::Utf8)
    }

    fn list_conditions(&self, operands: &Operands) -> Vec<PredicateOp> {
        let mut conditions = list_comparisons(self, operands);
        conditions.extend([
            PredicateOp::Contains(create_word(operands.class)),
            PredicateOp::Contains(create_word(operands.low_class)),
            PredicateOp::Contains(operands.shared_word.to_owned()),
            PredicateOp::StartsWith(create_word(operands.class)),
        ]);
        conditions
    }

    fn accepts_condition(&self, condition: &PredicateOp) -> bool {
        matches!(condition, PredicateOp::Contains(_) | PredicateOp::StartsWith(_))
            || accepts_comparison(self, condition)
    }
}
