//! Renders names and values as Lance's SQL.

use arrow_schema::{DataType, Field};
use itertools::Itertools;
use table::index::Value;

use super::{Family, list_children};

/// Renders a field path as filters and schema changes accept it.
pub fn render_path(path: &[String]) -> String {
    path.iter().map(|name| quote_name(name, '`')).join(".")
}

/// Encloses `name` in `quote` unless it is a plain identifier.
pub fn quote_name(name: &str, quote: char) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    if is_plain { name.to_owned() } else { enclose(name, quote) }
}

pub fn render_text(text: &str) -> String {
    enclose(text, '\'')
}

fn enclose(text: &str, quote: char) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &format!("{quote}{quote}")))
}

/// Returns `None` if SQL has no literal of the type of `field`.
pub fn render_literal(value: &Value, field: &Field) -> Option<String> {
    let (data_type, children) = (field.data_type(), list_children(field));
    Some(match (value, data_type) {
        (Value::Null, _) => "NULL".to_owned(),
        (Value::Int(number), DataType::UInt64) => (*number as u64).to_string(),
        (Value::Int(number), DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale)) => {
            let text = (*number as f64 / 10f64.powi((*scale).into())).to_string();
            format!("arrow_cast('{text}', '{data_type}')")
        }
        (Value::Int(number), DataType::Date32 | DataType::Time32(_)) => {
            format!("arrow_cast(arrow_cast({number}, 'Int32'), '{data_type}')")
        }
        (Value::Int(number), _) if data_type.is_temporal() => {
            format!("arrow_cast({number}, '{data_type}')")
        }
        (Value::Float(number), _) if !f64::from(*number).is_finite() => {
            format!("arrow_cast('{value}', '{data_type}')")
        }
        (Value::Boolean(_) | Value::Int(_) | Value::Float(_), _) => value.to_string(),
        (Value::Text(text), _) => render_text(text),
        (Value::Bytes(bytes), _) => format!("X'{}'", hex::encode(bytes)),
        (Value::List(items), _) if Family::of(field) != Family::Map => {
            let items = items.iter().map(|item| render_literal(item, children.first()?));
            format!("[{}]", items.collect::<Option<Vec<_>>>()?.join(", "))
        }
        (Value::Struct(values), _) => {
            let render_entry = |child: &Field| {
                let value = render_literal(values.get(child.name())?, child)?;
                Some(format!("{}, {value}", render_text(child.name())))
            };
            let entries = children.iter().map(|child| render_entry(child));
            format!("named_struct({})", entries.collect::<Option<Vec<_>>>()?.join(", "))
        }
        (Value::List(_), _) => return None,
    })
}
