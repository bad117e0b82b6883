//! The value of a cell, in the model and in results.

use std::{cmp::Ordering, collections::BTreeMap, fmt};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// The only field of a generated struct, and the only key of a generated JSON object.
pub const INNER_FIELD: &str = "x";

/// The value of one cell. Equality is bitwise identity; [`Value::compare_sql`] is SQL's comparison.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Null,
    Boolean(bool),
    Int(i64),
    Float(Float),
    Text(String),
    List(Vec<Value>),
    Struct(BTreeMap<String, Value>),
    /// JSON has no bytes, so only Arrow results and the model hold this variant.
    #[serde(skip_deserializing)]
    Bytes(Vec<u8>),
}

/// The values of a row, in projection order.
pub type Row = Vec<Value>;

/// A float with bitwise identity and the IEEE 754 total order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Float(u64);

impl Ord for Float {
    fn cmp(&self, other: &Self) -> Ordering {
        f64::from(*self).total_cmp(&f64::from(*other))
    }
}

impl PartialOrd for Float {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl From<f64> for Float {
    fn from(number: f64) -> Self {
        Self(number.to_bits())
    }
}

impl From<Float> for f64 {
    fn from(number: Float) -> Self {
        Self::from_bits(number.0)
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Boolean(flag)
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Float(number.into())
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl Value {
    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(number) = self { Some(*number) } else { None }
    }

    pub fn as_float(&self) -> Option<f64> {
        if let Self::Float(number) = self { Some((*number).into()) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn as_list(&self) -> Option<&[Self]> {
        if let Self::List(items) = self { Some(items) } else { None }
    }

    /// Returns the field `name`, if this is a struct that has it.
    pub fn get_field(&self, name: &str) -> Option<&Self> {
        if let Self::Struct(fields) = self { fields.get(name) } else { None }
    }

    /// Compares as SQL does: a null gives no order, and both zeros are equal. NaN follows the
    /// total order, as in Arrow's kernels.
    pub fn compare_sql(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Null, _) | (_, Self::Null) => None,
            (Self::Float(left), Self::Float(right)) => {
                f64::from(*left).partial_cmp(&f64::from(*right)).or(Some(left.cmp(right)))
            }
            _ => Some(self.cmp(other)),
        }
    }

    /// Renders a Python literal. Text stays text, whatever it holds.
    pub fn render_python(&self) -> String {
        match self {
            Self::Null => "None".to_owned(),
            Self::Boolean(true) => "True".to_owned(),
            Self::Boolean(false) => "False".to_owned(),
            Self::Float(number) if !f64::from(*number).is_finite() => format!("float(\"{self}\")"),
            // A JSON string is also a Python string, and Rust's byte escapes are Python's.
            Self::Int(_) | Self::Float(_) | Self::Text(_) | Self::Bytes(_) => self.to_string(),
            Self::List(items) => format!("[{}]", items.iter().map(Self::render_python).join(", ")),
            Self::Struct(fields) => {
                let render_entry = |(name, value): (&String, &Self)| {
                    format!("{}: {}", Self::from(name.as_str()), value.render_python())
                };
                format!("{{{}}}", fields.iter().map(render_entry).join(", "))
            }
        }
    }
}

/// JSON's syntax, extended by NaN, infinities and bytes.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Boolean(flag) => flag.fmt(f),
            Self::Int(number) => number.fmt(f),
            Self::Float(number) => write!(f, "{:?}", f64::from(*number)),
            Self::Text(text) => serde_json::Value::from(text.as_str()).fmt(f),
            Self::Bytes(bytes) => write!(f, "b\"{}\"", bytes.escape_ascii()),
            Self::List(items) => write!(f, "[{}]", items.iter().format(",")),
            Self::Struct(fields) => {
                let render_entry =
                    |(name, value): (&String, _)| format!("{}:{value}", Self::from(name.as_str()));
                write!(f, "{{{}}}", fields.iter().map(render_entry).format(","))
            }
        }
    }
}

/// Formats rows for a report, such as `[1, 2]` or `[(1, "a")]`.
pub fn format_rows(rows: &[Row]) -> String {
    const MAX_ROW_COUNT: usize = 24;
    let format_row = |row: &Row| match &row[..] {
        [value] => value.to_string(),
        values => format!("({})", values.iter().join(", ")),
    };
    let omitted =
        (rows.len() > MAX_ROW_COUNT).then(|| format!("and {} more", rows.len() - MAX_ROW_COUNT));
    format!("[{}]", rows.iter().take(MAX_ROW_COUNT).map(format_row).chain(omitted).join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identity_is_bitwise_and_sql_comparison_is_numeric() {
        let [minus_two, minus_zero, zero, nan] = [-2.0, -0.0, 0.0, f64::NAN].map(Value::from);
        assert!(minus_two < minus_zero && minus_zero < zero && zero < nan);
        assert_eq!(nan, Value::from(f64::NAN));
        assert_eq!(minus_zero.compare_sql(&zero), Some(Ordering::Equal));
        assert_eq!(zero.compare_sql(&nan), Some(Ordering::Less));
        assert_eq!(zero.compare_sql(&Value::Null), None);
    }

    #[test]
    fn nan_and_bytes_are_printed_as_themselves() {
        let value =
            Value::List(vec![f64::NAN.into(), Value::Bytes(b"a\"\xff".into()), Value::Null]);
        assert_eq!(value.to_string(), r#"[NaN,b"a\"\xff",null]"#);
        assert_eq!(value.render_python(), r#"[float("NaN"), b"a\"\xff", None]"#);
    }
}
