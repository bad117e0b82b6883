//! Fields, batches of rows and file versions.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{CellContext, ColumnType};
use crate::index::{Row, Value};

/// Replaces the null class where a column cannot hold null.
const NULL_SUBSTITUTE_CLASS: u16 = 3;

/// A top-level column.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: ColumnType,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub not_null: bool,
}

/// Rows to write.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub fields: Vec<Field>,
    pub rows: Vec<Row>,
}

/// A version of the data file format. `Display` gives the name that Lance accepts.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
pub enum FileVersion {
    #[strum(to_string = "legacy")]
    Legacy,
    #[strum(to_string = "2.0")]
    V2_0,
    #[strum(to_string = "2.1")]
    V2_1,
    #[strum(to_string = "2.2")]
    V2_2,
    #[strum(to_string = "2.3")]
    V2_3,
}

impl Field {
    pub fn to_arrow(&self) -> arrow_schema::Field {
        let metadata = self.data_type.list_metadata().iter();
        arrow_schema::Field::new(&self.name, self.data_type.to_arrow_type(), !self.not_null)
            .with_metadata(metadata.map(|&(key, value)| (key.into(), value.into())).collect())
    }

    /// Whether Lance reads a null in this column back as null.
    pub fn supports_null(&self, file_version: Option<FileVersion>) -> bool {
        !self.not_null
            && file_version != Some(FileVersion::Legacy)
            && self.data_type.supports_null(file_version)
    }

    /// Returns the value of `class`, where `None` is the null class.
    pub fn create_value(&self, class: Option<u16>, context: CellContext) -> Value {
        if let Some(class) = class {
            self.data_type.create_value(class, context)
        } else if let Some(partial_null) = self.data_type.create_partial_null(context) {
            partial_null
        } else if self.supports_null(context.file_version) {
            Value::Null
        } else {
            self.data_type.create_value(NULL_SUBSTITUTE_CLASS, context)
        }
    }

    /// Renders a `pyarrow.Field`.
    pub fn render_python(&self) -> String {
        let mut arguments =
            vec![Value::from(&*self.name).to_string(), self.data_type.render_python_type()];
        if self.not_null {
            arguments.push("nullable=False".to_owned());
        }
        let metadata = self.data_type.list_metadata();
        if !metadata.is_empty() {
            let entries = metadata.iter().map(|&(key, value)| (key.to_owned(), value.into()));
            arguments
                .push(format!("metadata={}", Value::Struct(entries.collect()).render_python()));
        }
        format!("pa.field({})", arguments.join(", "))
    }
}

impl Batch {
    /// Renders a `pyarrow.Table`, with only the types that PyArrow would not infer.
    pub fn render_python(&self) -> String {
        let needs_schema = self
            .fields
            .iter()
            .any(|field| field.not_null || !field.data_type.list_metadata().is_empty());
        let mut columns = Vec::new();
        for (index, field) in self.fields.iter().enumerate() {
            let name = Value::from(&*field.name);
            let values = self.rows.iter().map(|row| row[index].render_python()).join(", ");
            let is_inferred = field.data_type.is_inferred_by_pyarrow()
                && self.rows.iter().any(|row| row[index] != Value::Null);
            columns.push(if needs_schema || is_inferred {
                format!("{name}: [{values}]")
            } else {
                format!("{name}: pa.array([{values}], {})", field.data_type.render_python_type())
            });
        }
        let columns = columns.join(", ");
        if needs_schema {
            let fields = self.fields.iter().map(Field::render_python).join(", ");
            format!("pa.table({{{columns}}}, pa.schema([{fields}]))")
        } else {
            format!("pa.table({{{columns}}})")
        }
    }
}
