//! Column types. Each family of types is one file, which the registry below lists.

mod blob;
mod family;
mod integer;
mod json;
mod labels;
mod point;
mod schema;
mod structure;
mod text;
mod vector;

use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    ops::Deref,
};

use arrow_array::Array;
pub use family::{CellContext, Operands, TypeFamily};
use itertools::Itertools;
pub use schema::{Batch, Field, FileVersion};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
pub use text::{SHARED_WORDS, create_text, create_word};
pub use vector::VECTOR_WIDTH;

use crate::index::{IndexKind, Value};

/// The type of a generated column: an Arrow field without a name, and the operations on its values.
#[derive(Clone, Copy)]
pub struct ColumnType(&'static dyn TypeFamily);

macro_rules! registry {
    ($($constant:ident = $definition:expr,)*) => {
        impl ColumnType {
            $(pub const $constant: Self = Self(&$definition);)*

            pub const ALL: &[Self] = &[$(Self::$constant,)*];
        }
    };
}

registry! {
    INT64 = integer::Integer::Int64,
    INT32 = integer::Integer::Int32,
    TEXT = text::Text::Utf8,
    LARGE_TEXT = text::Text::LargeUtf8,
    LABELS = labels::Labels,
    VECTOR = vector::Vector,
    STRUCT = structure::Structure,
    JSON = json::Json,
    BLOB = blob::Blob,
    POINT = point::Point,
}

impl ColumnType {
    /// Whether an update can assign a value of this type.
    pub fn is_assignable(self) -> bool {
        self.render_sql(&Value::Null).is_some()
    }

    /// Lists the types on which an index of `kind` can be built.
    pub fn list_indexable_by(kind: IndexKind) -> Vec<Self> {
        Self::ALL.iter().copied().filter(|column_type| column_type.supports_index(kind)).collect()
    }
}

/// Converts an Arrow array to values, unless no family knows its type.
pub fn decode_array(array: &dyn Array) -> Option<Vec<Value>> {
    let mut values = ColumnType::ALL.iter().find_map(|column_type| column_type.decode(array))?;
    if let Some(nulls) = array.logical_nulls() {
        for (value, is_valid) in values.iter_mut().zip(nulls.iter()) {
            if !is_valid {
                *value = Value::Null;
            }
        }
    }
    Some(values)
}

impl Deref for ColumnType {
    type Target = dyn TypeFamily;

    fn deref(&self) -> &Self::Target {
        self.0
    }
}

impl PartialEq for ColumnType {
    fn eq(&self, other: &Self) -> bool {
        self.get_name() == other.get_name()
    }
}

impl Eq for ColumnType {}

impl Ord for ColumnType {
    fn cmp(&self, other: &Self) -> Ordering {
        self.get_name().cmp(other.get_name())
    }
}

impl PartialOrd for ColumnType {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for ColumnType {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.get_name().hash(state);
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.get_name())
    }
}

impl fmt::Debug for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for ColumnType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.get_name())
    }
}

impl<'de> Deserialize<'de> for ColumnType {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Self::ALL.iter().copied().find(|column_type| column_type.get_name() == name).ok_or_else(
            || {
                let names = Self::ALL.iter().join(", ");
                de::Error::custom(format!("unknown column type {name:?}, expected one of {names}"))
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::Comparison;

    #[test]
    fn every_type_has_a_unique_name_and_decodes_its_arrow_type() {
        assert!(ColumnType::ALL.iter().all_unique());
        assert!(
            ColumnType::ALL.iter().map(|column_type| column_type.get_column_name()).all_unique()
        );
        for column_type in ColumnType::ALL {
            let nulls = arrow_array::new_null_array(&column_type.to_arrow_type(), 2);
            assert_eq!(decode_array(&nulls), Some(vec![Value::Null; 2]), "{column_type}");
        }
    }

    #[test]
    fn every_type_accepts_the_conditions_that_it_generates() {
        let operands = Operands {
            class: 1,
            low_class: 2,
            high_class: 3,
            comparison: Comparison::Eq,
            with_null: true,
            shared_word: SHARED_WORDS[0],
        };
        for column_type in ColumnType::ALL {
            for condition in column_type.list_conditions(&operands) {
                assert!(column_type.accepts_condition(&condition), "{column_type}: {condition:?}");
            }
        }
    }
}
