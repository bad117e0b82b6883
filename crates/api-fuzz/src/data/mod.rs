//! Arrow schemas of any shape and their values, as Arrow arrays, Python literals and SQL literals.

mod classes;
mod column;
mod decode;
mod field;
pub mod python;
pub mod sql;

pub use classes::{CLASS_COUNT, NullPolicy, WORDS, create_cell, create_value};
pub use column::{
    Column, Family, FieldPath, find_field, get_only_metric, list_children, list_columns,
    list_primary_key, retain_fields,
};
pub use decode::RowSet;
pub use field::{ENCODING_PREFIX, FieldSpec, PRIMARY_KEY, TypeName, to_arrow_fields};
