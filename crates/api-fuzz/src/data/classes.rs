//! Maps a class, which is a small number, to a value of any type.
//!
//! A case names rows and literals only by class, so a step applies to whichever schema the table has.
//! Saved cases depend on this mapping.

use arrow_schema::{DataType, Field, TimeUnit};
use engine::input::digest;
use table::index::Value;

use super::{Family, PRIMARY_KEY, list_children};

/// The classes below this number hold the edge cases, and are the only ones outside key columns.
pub const CLASS_COUNT: u16 = 12;
pub const WORDS: &[&str] =
    &["red", "green", "blue", "running", "runs", "the", "Café", "fox", "getUserName", "x1"];
const TEXTS: &[&str] = &[
    "red",
    "red green",
    "",
    "green blue red",
    "the fox runs",
    "blue blue",
    "running fox",
    "Café x1",
    "it's 100%_\\",
    "getUserName::red",
    "RED",
    "日本語 red",
];
const JSON_TEXTS: &[&str] = &[
    r#"{"k":0}"#,
    r#"{"k":1}"#,
    r#"{"k":2,"t":"red"}"#,
    r#"{"k":3,"t":"blue"}"#,
    r#"{"t":"green"}"#,
    r#"{"k":null}"#,
    "{}",
    "[1]",
    "null",
    r#"{"k":-1}"#,
];
const FLOATS: &[f64] =
    &[0.0, 1.0, 2.5, -1.0, -0.0, 4.0, f64::NAN, 0.5, f64::INFINITY, f64::NEG_INFINITY, -f64::NAN];
const MILLISECONDS_PER_DAY: i64 = 86_400_000;
/// One cell in this many is null, where the field allows it.
const NULL_DIVISOR: u64 = 5;
/// A row whose seed is one less than a multiple of this is null wherever it can be.
const ALL_NULL_DIVISOR: u16 = 16;
const MAX_LIST_LENGTH: u16 = 3;

/// The nulls that a file version stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NullPolicy {
    None,
    ExceptStructs,
    All,
}

impl NullPolicy {
    pub fn of_file_version(version: &str) -> Self {
        match version {
            "0.1" | "legacy" => Self::None,
            "2.0" => Self::ExceptStructs,
            _ => Self::All,
        }
    }

    fn allows_null(self, field: &Field) -> bool {
        let is_struct = Family::of(field) == Family::Struct;
        field.is_nullable() && (self == Self::All || self == Self::ExceptStructs && !is_struct)
    }
}

/// Returns the value of `field` in the row with `seed`. In a key column, distinct seeds give
/// distinct values as far as the type has them.
pub fn create_cell(field: &Field, seed: u16, nulls: NullPolicy) -> Value {
    if field.name() == "id" || field.metadata().contains_key(PRIMARY_KEY) {
        return create_value(field, seed, nulls);
    }
    let hash = digest(&[field.name().as_bytes(), &seed.to_le_bytes()].concat());
    let is_null =
        hash.is_multiple_of(NULL_DIVISOR) || seed % ALL_NULL_DIVISOR == ALL_NULL_DIVISOR - 1;
    if is_null && nulls.allows_null(field) {
        return Value::Null;
    }
    let class = match Family::of(field) {
        Family::Struct => seed,
        // Quantizers need many distinct vectors, and ties need some that repeat.
        family if family.is_vector() && seed.is_multiple_of(2) => seed,
        _ => (hash / NULL_DIVISOR % u64::from(CLASS_COUNT)) as u16,
    };
    create_value(field, class, nulls)
}

/// Returns the value of `class`, which is null only for the null type.
pub fn create_value(field: &Field, class: u16, nulls: NullPolicy) -> Value {
    let index = usize::from(class);
    let children = list_children(field);
    let create_items = |length: u16, create: &dyn Fn(u16) -> Value| {
        Value::List((0..length).map(|offset| create(class.wrapping_add(offset * 5))).collect())
    };
    match Family::of(field) {
        Family::Null => Value::Null,
        Family::Boolean => (class % 2 == 1).into(),
        Family::Integer | Family::Decimal | Family::Temporal => {
            create_integer(field.data_type(), class).into()
        }
        Family::Float => FLOATS.get(index).copied().unwrap_or(f64::from(class % 2048)).into(),
        Family::Text => TEXTS.get(index).map_or(format!("w{class}"), |&text| text.into()).into(),
        Family::Json => {
            JSON_TEXTS.get(index).map_or(format!(r#"{{"k":{class}}}"#), |&it| it.into()).into()
        }
        Family::Binary | Family::Blob => {
            let length = match field.data_type() {
                DataType::FixedSizeBinary(length) => *length as usize,
                _ => index % 7,
            };
            Value::Bytes(class.to_le_bytes().into_iter().cycle().take(length).collect())
        }
        Family::Vector => create_vector(&children[0], class),
        Family::Multivector => {
            create_items(1 + class % MAX_LIST_LENGTH, &|it| create_value(&children[0], it, nulls))
        }
        Family::List => {
            let length = match field.data_type() {
                DataType::FixedSizeList(_, width) => *width as u16,
                _ => (class + 1) % (MAX_LIST_LENGTH + 1),
            };
            create_items(length, &|seed| create_cell(&children[0], seed, nulls))
        }
        Family::Map => create_items((class + 1) % MAX_LIST_LENGTH, &|seed| {
            let entry = list_children(&children[0]);
            let values = [format!("k{seed}").into(), create_cell(&entry[1], seed, nulls)];
            Value::Struct(entry.iter().map(|field| field.name().clone()).zip(values).collect())
        }),
        Family::Struct => Value::Struct(
            children.iter().map(|it| (it.name().clone(), create_cell(it, class, nulls))).collect(),
        ),
    }
}

/// Returns the stored integer. `u64::MAX` is -1.
fn create_integer(data_type: &DataType, class: u16) -> i64 {
    const MAX_CLASS: u16 = 9;
    const MIN_CLASS: u16 = 10;
    const NEGATIVE_CLASS: u16 = 8;
    let number = if class == NEGATIVE_CLASS { -1 } else { i64::from(class) };
    let bit_count = 8 * data_type.primitive_width().unwrap_or(8).min(8) as u32;
    let unsigned_max = (u64::MAX >> (u64::BITS - bit_count)) as i64;
    let signed_max = i64::MAX >> (u64::BITS - bit_count);
    match data_type {
        DataType::Dictionary(_, value) => create_integer(value, class),
        DataType::Date64 => number * MILLISECONDS_PER_DAY,
        // Python's datetime has microseconds.
        DataType::Timestamp(TimeUnit::Nanosecond, _) => number * 1000,
        DataType::Time32(_) | DataType::Time64(_) => class.into(),
        other if other.is_unsigned_integer() && class == MAX_CLASS => unsigned_max,
        other if other.is_unsigned_integer() => i64::from(class) & unsigned_max,
        other if !other.is_integer() || number < 0 => number,
        _ if class == MAX_CLASS => signed_max,
        _ if class == MIN_CLASS => -signed_max - 1,
        _ => number & signed_max,
    }
}

/// Class 0 is the zero vector. The elements are small integers, which every element type holds.
fn create_vector(element: &Field, class: u16) -> Value {
    const NAN_CLASS: u16 = 11;
    let bytes = if class == 0 { [0; 8] } else { digest(&class.to_le_bytes()).to_le_bytes() };
    let create_element = |byte: u8| match Family::of(element) {
        Family::Float if class == NAN_CLASS => f64::NAN.into(),
        Family::Float => f64::from(byte % 8).into(),
        _ => Value::Int((byte % 8).into()),
    };
    Value::List(bytes.map(create_element).into())
}
