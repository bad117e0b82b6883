//! The fields that a case declares.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use arrow_schema::{DataType, Field, Fields, TimeUnit};
use serde::{Deserialize, Serialize};

pub const EXTENSION_NAME: &str = "ARROW:extension:name";
pub const JSON_EXTENSION: &str = "arrow.json";
pub const BLOB_EXTENSION: &str = "lance.blob.v2";
pub const LEGACY_BLOB: &str = "lance-encoding:blob";
pub const ENCODING_PREFIX: &str = "lance-encoding:";
pub const PRIMARY_KEY: &str = "lance-schema:unenforced-primary-key";
/// A fixed-size list of numbers with this width is a vector.
pub const VECTOR_WIDTH: i32 = 8;
const FIXED_LIST_WIDTH: i32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FieldSpec {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: TypeName,
    /// The fields of a struct, the item of a list, or the value of a map. Other types ignore it.
    pub children: Vec<FieldSpec>,
    pub required: bool,
    pub metadata: BTreeMap<String, String>,
}

macro_rules! leaf_types {
    ($($variant:ident => $data_type:expr,)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[derive(strum::IntoStaticStr, strum::VariantArray)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum TypeName {
            #[default]
            Int32,
            $($variant,)*
            Struct,
            List,
            LargeList,
            FixedSizeList,
            Map,
        }

        impl TypeName {
            /// Returns the Arrow type, or `None` for a type that has children.
            pub fn to_leaf_type(self) -> Option<DataType> {
                match self {
                    Self::Int32 => Some(DataType::Int32),
                    $(Self::$variant => Some($data_type),)*
                    _ => None,
                }
            }
        }
    };
}

leaf_types! {
    Int8 => DataType::Int8,
    Int16 => DataType::Int16,
    Int64 => DataType::Int64,
    Uint8 => DataType::UInt8,
    Uint16 => DataType::UInt16,
    Uint32 => DataType::UInt32,
    Uint64 => DataType::UInt64,
    Float16 => DataType::Float16,
    Float32 => DataType::Float32,
    Float64 => DataType::Float64,
    Boolean => DataType::Boolean,
    Decimal128 => DataType::Decimal128(12, 2),
    Decimal256 => DataType::Decimal256(40, 3),
    Date32 => DataType::Date32,
    Date64 => DataType::Date64,
    Time32 => DataType::Time32(TimeUnit::Second),
    Time64 => DataType::Time64(TimeUnit::Microsecond),
    Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
    TimestampZoned => DataType::Timestamp(TimeUnit::Nanosecond, Some("+05:30".into())),
    Duration => DataType::Duration(TimeUnit::Millisecond),
    String => DataType::Utf8,
    LargeString => DataType::LargeUtf8,
    Binary => DataType::Binary,
    LargeBinary => DataType::LargeBinary,
    FixedSizeBinary => DataType::FixedSizeBinary(3),
    Dictionary => DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()),
    IntegerDictionary => DataType::Dictionary(DataType::Int16.into(), DataType::Int64.into()),
    Null => DataType::Null,
    Json => DataType::Utf8,
    LegacyBlob => DataType::LargeBinary,
    Blob => create_blob_storage_type(),
    Vector => create_vector_type(DataType::Float32),
    VectorFloat16 => create_vector_type(DataType::Float16),
    VectorFloat64 => create_vector_type(DataType::Float64),
    VectorInt8 => create_vector_type(DataType::Int8),
    VectorUint8 => create_vector_type(DataType::UInt8),
    Multivector => DataType::new_list(create_vector_type(DataType::Float32), true),
    MultivectorFloat16 => DataType::new_list(create_vector_type(DataType::Float16), true),
}

fn create_vector_type(element: DataType) -> DataType {
    DataType::new_fixed_size_list(element, VECTOR_WIDTH, true)
}

fn create_blob_storage_type() -> DataType {
    let fields = [("data", DataType::LargeBinary), ("uri", DataType::Utf8)];
    DataType::Struct(fields.into_iter().map(|(name, it)| Field::new(name, it, true)).collect())
}

impl TypeName {
    /// The variants before the null type.
    pub fn list_scalar_types() -> &'static [Self] {
        &<Self as strum::VariantArray>::VARIANTS[..Self::Null as usize]
    }
}

impl FieldSpec {
    pub fn to_arrow(&self) -> Field {
        let get_item = |name: &str| {
            let item = self.children.first().cloned().unwrap_or_default();
            Arc::new(item.to_arrow().with_name(name))
        };
        let data_type = self.type_name.to_leaf_type().unwrap_or_else(|| match self.type_name {
            TypeName::List => DataType::List(get_item("item")),
            TypeName::LargeList => DataType::LargeList(get_item("item")),
            TypeName::FixedSizeList => DataType::FixedSizeList(get_item("item"), FIXED_LIST_WIDTH),
            TypeName::Map => {
                let key = Arc::new(Field::new("key", DataType::Utf8, false));
                let entries = Field::new_struct("entries", vec![key, get_item("value")], false);
                DataType::Map(entries.into(), false)
            }
            _ if self.children.is_empty() => DataType::Struct([get_item("c0")].into()),
            _ => DataType::Struct(to_arrow_fields(&self.children)),
        });
        let type_marker = match self.type_name {
            TypeName::Json => Some((EXTENSION_NAME, JSON_EXTENSION)),
            TypeName::Blob => Some((EXTENSION_NAME, BLOB_EXTENSION)),
            TypeName::LegacyBlob => Some((LEGACY_BLOB, "true")),
            _ => None,
        };
        let mut metadata = HashMap::from_iter(self.metadata.clone());
        metadata.extend(type_marker.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let is_nullable = !self.required || data_type == DataType::Null;
        Field::new(&self.name, data_type, is_nullable).with_metadata(metadata)
    }
}

pub fn to_arrow_fields(fields: &[FieldSpec]) -> Fields {
    fields.iter().map(FieldSpec::to_arrow).collect()
}
