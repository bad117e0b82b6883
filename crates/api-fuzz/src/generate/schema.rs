//! Generates fields of any type, and follows the schema through the steps of a case.

use strum::VariantArray;

use super::SwarmGenerator;
use crate::data::{FieldSpec, PRIMARY_KEY, TypeName, list_columns, to_arrow_fields};

const MAX_DEPTH: usize = 3;
const UNUSUAL_NAMES: &[&str] =
    &["Upper", "two words", "1st", "a-b", "é", "back`tick", "quo\"te", "_hidden"];
const FIXED_WIDTH_TYPES: &[TypeName] = &[
    TypeName::Int32,
    TypeName::Int32,
    TypeName::Uint8,
    TypeName::Float64,
    TypeName::Date32,
    TypeName::FixedSizeBinary,
    TypeName::Vector,
];
/// Field metadata that selects an encoding, and must change no value.
const ENCODINGS: &[(&str, &[&str])] = &[
    ("lance-encoding:compression", &["zstd", "lz4", "none", "fsst"]),
    ("lance-encoding:structural-encoding", &["fullzip", "miniblock"]),
    ("lance-encoding:rle-threshold", &["1.0"]),
    ("lance-encoding:dict-divisor", &["1"]),
    ("lance-encoding:bss", &["on"]),
];
/// Small limits, so that blobs of a few bytes use each kind of storage.
const BLOB_THRESHOLDS: &[(&str, &str)] = &[
    ("lance-encoding:blob-inline-size-threshold", "1"),
    ("lance-encoding:blob-dedicated-size-threshold", "4"),
];

impl SwarmGenerator {
    /// Generates the columns of a new table. Most have the key column `id`, of any type and in any
    /// position.
    pub fn generate_schema(&mut self) -> Vec<FieldSpec> {
        let mut fields = self.draw_list(1..=3, |generator| Some(generator.generate_field(1)));
        // A bug usually needs several calls on the same column.
        let columns = list_columns(&to_arrow_fields(&fields[..1]));
        self.focus = columns.into_iter().map(|column| column.path).collect();
        if self.draw_percent(90) {
            let mut key = FieldSpec { name: "id".to_owned(), ..FieldSpec::default() };
            if self.is_enabled("any_key_type", 20) {
                key.type_name = self.choose_type(MAX_DEPTH);
                // Any scalar type is as good a key as the types with indexes of their own.
                if self.draw_percent(50) {
                    key.type_name = self.choose(TypeName::list_scalar_types());
                }
            }
            fields.insert(self.draw_in(0..=fields.len()), key);
        }
        if self.is_enabled("primary_key", 12) {
            let index = fields.iter().position(|field| field.name == "id");
            let index = index.filter(|_| self.draw_percent(70)).unwrap_or(0);
            declare_primary_key(&mut fields[index]);
        }
        fields
    }

    pub fn generate_name(&mut self) -> String {
        self.name_count += 1;
        if self.is_enabled("unusual_names", 20) && self.draw_percent(50) {
            format!("{}{}", self.choose(UNUSUAL_NAMES), self.name_count)
        } else {
            format!("c{}", self.name_count)
        }
    }

    /// Generates a field at `depth`, which is 1 for a top-level column.
    pub fn generate_field(&mut self, depth: usize) -> FieldSpec {
        let type_name = self.choose_type(depth);
        let child_count = match type_name {
            TypeName::Struct => 1..=3,
            _ if type_name.to_leaf_type().is_none() => 1..=1,
            _ => 0..=0,
        };
        let mut field = FieldSpec {
            name: self.generate_name(),
            type_name,
            children: self.draw_list(child_count, |it| Some(it.generate_field(depth + 1))),
            required: self.is_enabled("required", 50) && self.draw_percent(40),
            ..FieldSpec::default()
        };
        // Lance rejects a dot only in the name of a top-level column.
        if depth > 1 && self.is_enabled("unusual_names", 20) && self.draw_percent(15) {
            field.name.insert_str(0, "a.");
        }
        let is_packed = type_name == TypeName::Struct && self.is_enabled("packed", 25);
        // Before version 2.2, the children of a packed struct have a fixed width and no nulls.
        if is_packed && self.draw_percent(80) {
            for child in &mut field.children {
                (child.type_name, child.required) = (self.choose(FIXED_WIDTH_TYPES), true);
                child.children.clear();
            }
        }
        let mut add_metadata = |key: &str, value: &str| {
            field.metadata.insert(key.to_owned(), value.to_owned());
        };
        if is_packed {
            add_metadata("lance-encoding:packed", "true");
        }
        if type_name == TypeName::Blob && self.draw_percent(50) {
            BLOB_THRESHOLDS.iter().for_each(|(key, value)| add_metadata(key, value));
        }
        if self.is_enabled("encodings", 12) && self.draw_percent(50) {
            let (key, values) = self.choose(ENCODINGS);
            add_metadata(key, self.choose(values));
        }
        if self.is_enabled("field_metadata", 12) && self.draw_percent(50) {
            add_metadata("key0", "initial");
        }
        field
    }

    pub fn choose_type(&mut self, depth: usize) -> TypeName {
        let get_weight = |generator: &Self, &type_name: &TypeName| {
            let base_weight = match (type_name, generator.file_version) {
                _ if type_name.to_leaf_type().is_none() && depth >= MAX_DEPTH => 0,
                // Lance rejects these combinations when it creates the table.
                (TypeName::Blob | TypeName::Map, "legacy" | "2.0" | "2.1") => 0,
                (TypeName::LegacyBlob, "2.2" | "next") => 0,
                (TypeName::Vector, _) => 9,
                // Types with indexes or operations of their own get more cases.
                (TypeName::Struct, _) => 14,
                (TypeName::String, _) => 12,
                (TypeName::List, _) => 6,
                (TypeName::Json | TypeName::Blob | TypeName::LegacyBlob, _) => 4,
                (TypeName::Int32 | TypeName::Float32 | TypeName::Dictionary, _) => 3,
                (TypeName::FixedSizeList | TypeName::Map | TypeName::Multivector, _) => 2,
                _ => 1,
            };
            base_weight * generator.get_weight(type_name.into())
        };
        self.choose_weighted(TypeName::VARIANTS, get_weight).expect("a leaf type has a weight")
    }

    /// Returns the fields that are the children of `parent`. An empty path gives the columns.
    pub fn find_children(&mut self, parent: &[String]) -> Option<&mut Vec<FieldSpec>> {
        let mut children = &mut self.fields;
        let mut is_item = false;
        for name in parent {
            // A map's value is two levels below it.
            if is_item && name == "entries" {
                continue;
            }
            let field = children.iter_mut().find(|field| is_item || field.name == *name)?;
            is_item = field.type_name != TypeName::Struct;
            children = &mut field.children;
        }
        Some(children)
    }
}

/// Makes `field` the primary key, or its first child if it is a struct.
fn declare_primary_key(field: &mut FieldSpec) {
    field.required = true;
    match field.type_name {
        TypeName::Struct => declare_primary_key(&mut field.children[0]),
        type_name
            if type_name.to_leaf_type().is_some_and(|it| !it.is_nested() && !it.is_null()) =>
        {
            field.metadata.insert(PRIMARY_KEY.to_owned(), "true".to_owned());
        }
        _ => {}
    }
}
