//! Renders Arrow types and values as Python source.

use std::collections::HashMap;

use arrow_schema::{DataType, Field, Schema, TimeUnit};
use itertools::Itertools;
use table::{
    index::Value,
    python::{render_list, render_string},
};

use super::{Family, RowSet, list_children};

pub fn render_table(table: &RowSet) -> String {
    let render_column = |(index, field): (usize, &Field)| {
        render_list(table.rows.iter().map(|row| render_value(&row[index], field)))
    };
    let fields = table.schema.fields().iter().map(AsRef::as_ref);
    let columns = render_list(fields.enumerate().map(render_column));
    format!("pa.table({columns}, {})", render_schema(&table.schema))
}

pub fn render_schema(schema: &Schema) -> String {
    let fields = render_list(schema.fields().iter().map(|field| render_member(field)));
    match render_metadata(schema.metadata()) {
        Some(metadata) => format!("pa.schema({fields}, {metadata})"),
        None => format!("pa.schema({fields})"),
    }
}

/// Renders a field of a schema or a struct, as a tuple if that says everything.
fn render_member(field: &Field) -> String {
    if field.is_nullable() && field.metadata().is_empty() {
        format!("({}, {})", render_string(field.name()), render_type(field.data_type()))
    } else {
        render_field(field)
    }
}

/// An extension type is rendered as its storage type with metadata, because PyArrow builds no
/// nested extension array from Python values. Lance receives the same field.
pub fn render_field(field: &Field) -> String {
    let mut arguments = vec![render_string(field.name()), render_type(field.data_type())];
    arguments.extend((!field.is_nullable()).then(|| "False".to_owned()));
    arguments.extend(render_metadata(field.metadata()).map(|it| format!("metadata={it}")));
    format!("pa.field({})", arguments.join(", "))
}

fn render_metadata(metadata: &HashMap<String, String>) -> Option<String> {
    // Arrow adds an empty `ARROW:extension:metadata` to every extension type.
    let entries =
        metadata.iter().filter(|(key, value)| !value.is_empty() || !key.starts_with("ARROW"));
    let entries = entries.map(|(key, value)| (key.clone(), value.as_str().into()));
    (!metadata.is_empty()).then(|| Value::Struct(entries.collect()).render_python())
}

pub fn render_type(data_type: &DataType) -> String {
    let render_item = |item: &Field| {
        if item.name() == "item" && item.is_nullable() && item.metadata().is_empty() {
            render_type(item.data_type())
        } else {
            render_field(item)
        }
    };
    let call = match data_type {
        DataType::Boolean => "bool_()".to_owned(),
        DataType::Utf8 => "string()".to_owned(),
        DataType::LargeUtf8 => "large_string()".to_owned(),
        DataType::Utf8View => "string_view()".to_owned(),
        DataType::LargeBinary => "large_binary()".to_owned(),
        DataType::BinaryView => "binary_view()".to_owned(),
        DataType::FixedSizeBinary(length) => format!("binary({length})"),
        DataType::Decimal128(precision, scale) => format!("decimal128({precision}, {scale})"),
        DataType::Decimal256(precision, scale) => format!("decimal256({precision}, {scale})"),
        DataType::Time32(unit) => format!("time32({})", render_unit(*unit)),
        DataType::Time64(unit) => format!("time64({})", render_unit(*unit)),
        DataType::Duration(unit) => format!("duration({})", render_unit(*unit)),
        DataType::Timestamp(unit, None) => format!("timestamp({})", render_unit(*unit)),
        DataType::Timestamp(unit, Some(zone)) => {
            format!("timestamp({}, {})", render_unit(*unit), render_string(zone))
        }
        DataType::Dictionary(key, value) => {
            format!("dictionary({}, {})", render_type(key), render_type(value))
        }
        DataType::List(item) => format!("list_({})", render_item(item)),
        DataType::LargeList(item) => format!("large_list({})", render_item(item)),
        DataType::FixedSizeList(item, width) => format!("list_({}, {width})", render_item(item)),
        DataType::Map(entries, _) => {
            format!("map_({})", list_children(entries).iter().map(|it| render_field(it)).join(", "))
        }
        DataType::Struct(fields) => {
            format!("struct({})", render_list(fields.iter().map(|field| render_member(field))))
        }
        // The other types have the same name in both languages.
        other => format!("{}()", other.to_string().to_lowercase()),
    };
    format!("pa.{call}")
}

fn render_unit(unit: TimeUnit) -> &'static str {
    match unit {
        TimeUnit::Second => "\"s\"",
        TimeUnit::Millisecond => "\"ms\"",
        TimeUnit::Microsecond => "\"us\"",
        TimeUnit::Nanosecond => "\"ns\"",
    }
}

/// Renders `value` so that PyArrow converts it to the type of `field`.
pub fn render_value(value: &Value, field: &Field) -> String {
    let children = list_children(field);
    match (value, field.data_type()) {
        (Value::Int(number), DataType::UInt64) => (*number as u64).to_string(),
        (Value::Int(number), DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale)) => {
            format!("Decimal(\"{number}e{}\")", -scale)
        }
        (Value::Float(number), _) if f64::from(*number).is_nan() => {
            let sign = if f64::from(*number).is_sign_negative() { "-" } else { "" };
            format!("{sign}float(\"nan\")")
        }
        (Value::Bytes(_), DataType::Struct(_)) if Family::of(field) == Family::Blob => {
            format!("{{\"data\": {}}}", value.render_python())
        }
        (Value::List(items), _) if !children.is_empty() => {
            render_list(items.iter().map(|item| render_value(item, &children[0])))
        }
        (Value::Struct(values), _) if !children.is_empty() => {
            let render_entry = |child: &Field| {
                let value = render_value(values.get(child.name())?, child);
                Some(format!("{}: {value}", render_string(child.name())))
            };
            format!("{{{}}}", children.iter().filter_map(|child| render_entry(child)).join(", "))
        }
        _ => value.render_python(),
    }
}
