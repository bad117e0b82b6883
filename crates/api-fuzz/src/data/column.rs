//! Classifies fields, and finds them by path.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields};

use super::field::{
    BLOB_EXTENSION, EXTENSION_NAME, JSON_EXTENSION, LEGACY_BLOB, PRIMARY_KEY, VECTOR_WIDTH,
};

/// The names from a top-level column down to a field.
pub type FieldPath = Vec<String>;

/// The types that have the same literals, predicates and indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Integer,
    Float,
    Boolean,
    Decimal,
    Temporal,
    Text,
    Binary,
    Null,
    Json,
    Blob,
    Vector,
    Multivector,
    List,
    Map,
    Struct,
}

impl Family {
    pub fn of(field: &Field) -> Self {
        match field.metadata().get(EXTENSION_NAME).map(String::as_str) {
            Some(JSON_EXTENSION) => Self::Json,
            Some(BLOB_EXTENSION) => Self::Blob,
            _ if field.metadata().contains_key(LEGACY_BLOB) => Self::Blob,
            _ => Self::of_type(field.data_type()),
        }
    }

    fn of_type(data_type: &DataType) -> Self {
        match data_type {
            DataType::Dictionary(_, value) => Self::of_type(value),
            DataType::Boolean => Self::Boolean,
            DataType::Null => Self::Null,
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::Text,
            DataType::Decimal128(..) | DataType::Decimal256(..) => Self::Decimal,
            DataType::FixedSizeList(item, VECTOR_WIDTH) if item.data_type().is_numeric() => {
                Self::Vector
            }
            DataType::List(item) if Self::of(item) == Self::Vector => Self::Multivector,
            DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..) => Self::List,
            DataType::Map(..) => Self::Map,
            DataType::Struct(_) => Self::Struct,
            other if other.is_integer() => Self::Integer,
            other if other.is_floating() => Self::Float,
            other if other.is_temporal() => Self::Temporal,
            _ => Self::Binary,
        }
    }

    /// Whether SQL compares and sorts its values.
    pub fn is_ordered(self) -> bool {
        use Family::*;
        matches!(self, Integer | Float | Boolean | Decimal | Temporal | Text | Binary)
    }

    pub fn is_vector(self) -> bool {
        matches!(self, Self::Vector | Self::Multivector)
    }
}

/// A field at any depth of a schema.
#[derive(Clone)]
pub struct Column {
    pub path: FieldPath,
    pub field: FieldRef,
    pub family: Family,
    /// Whether a list or a map is above it, so that SQL cannot name it.
    pub is_repeated: bool,
}

impl Column {
    pub fn is_top_level(&self) -> bool {
        self.path.len() == 1
    }
}

/// Returns the fields of a struct, or the item of a list or a map. A blob has none.
pub fn list_children(field: &Field) -> Vec<FieldRef> {
    match field.data_type() {
        _ if Family::of(field) == Family::Blob => Vec::new(),
        DataType::Struct(children) => children.to_vec(),
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => vec![item.clone()],
        _ => Vec::new(),
    }
}

/// Returns the distance metric of a vector type for which Lance has only one.
pub fn get_only_metric(field: &Field) -> Option<&'static str> {
    match list_children(field).first()?.data_type() {
        DataType::UInt8 => Some("hamming"),
        DataType::FixedSizeList(..) => Some("cosine"),
        _ => None,
    }
}

/// Lists every field, parents first, except the elements of vectors.
pub fn list_columns(fields: &[FieldRef]) -> Vec<Column> {
    let mut columns = Vec::new();
    for field in fields {
        let (family, path) = (Family::of(field), vec![field.name().clone()]);
        columns.push(Column {
            path: path.clone(),
            field: field.clone(),
            family,
            is_repeated: false,
        });
        if !family.is_vector() {
            for mut child in list_columns(&list_children(field)) {
                child.path.splice(..0, path.clone());
                child.is_repeated |= family != Family::Struct;
                columns.push(child);
            }
        }
    }
    columns
}

/// Lists the fields of the declared primary key.
pub fn list_primary_key(fields: &[FieldRef]) -> Vec<FieldPath> {
    let columns = list_columns(fields).into_iter();
    columns.filter(|it| it.field.metadata().contains_key(PRIMARY_KEY)).map(|it| it.path).collect()
}

pub fn find_field(fields: &[FieldRef], path: &[String]) -> Option<FieldRef> {
    let (name, rest) = path.split_first()?;
    let field = fields.iter().find(|field| field.name() == name)?;
    if rest.is_empty() { Some(field.clone()) } else { find_field(&list_children(field), rest) }
}

/// Maps every field through `map`, children first. A field is removed if `map` returns `None`, or
/// if it has lost all its children.
pub fn retain_fields(
    fields: &[FieldRef],
    map: &impl Fn(&[String], Field) -> Option<Field>,
) -> Fields {
    fields.iter().filter_map(|field| retain_field(field, &[], map)).collect()
}

fn retain_field(
    field: &Field,
    parent: &[String],
    map: &impl Fn(&[String], Field) -> Option<Field>,
) -> Option<FieldRef> {
    let path = [parent, std::slice::from_ref(field.name())].concat();
    let old_children = list_children(field);
    let children: Vec<_> =
        old_children.iter().filter_map(|child| retain_field(child, &path, map)).collect();
    let data_type = match (field.data_type(), children.first().cloned()) {
        (data_type, _) if old_children.is_empty() => data_type.clone(),
        (_, None) => return None,
        (DataType::List(_), Some(item)) => DataType::List(item),
        (DataType::LargeList(_), Some(item)) => DataType::LargeList(item),
        (DataType::FixedSizeList(_, width), Some(item)) => DataType::FixedSizeList(item, *width),
        // A map needs both its key and its value.
        (DataType::Map(..), Some(entries)) if list_children(&entries).len() < 2 => return None,
        (DataType::Map(_, is_sorted), Some(entries)) => DataType::Map(entries, *is_sorted),
        _ => DataType::Struct(children.into()),
    };
    map(&path, field.clone().with_data_type(data_type)).map(Arc::new)
}
