//! The options, columns and indexes of a new table.

use itertools::Itertools;
use strum::VariantArray;
use table::{
    index::{IndexFamily, IndexKind},
    types::{ColumnType, Field, FileVersion},
};

use super::{ChoiceSource, Probability::*, WorkloadProfile};
use crate::arguments::{IndexDefinition, KEY, MAX_EXTRA_PARTITIONS, TableOptions};

/// No index is built on this column, so a merge source without it is partial.
const UNINDEXED_COLUMN: &str = "plain";
const KEY_INDEX_WEIGHTS: [(IndexKind, usize); 4] = [
    (IndexKind::Btree, 9),
    (IndexKind::Bitmap, 1),
    (IndexKind::ZoneMap, 1),
    (IndexKind::BloomFilter, 1),
];

pub struct GeneratedTable {
    pub options: TableOptions,
    /// The columns after the key.
    pub fields: Vec<Field>,
    pub indexes: Vec<IndexDefinition>,
}

/// `prefers_key_index` makes an index on the key likely, with which a partial merge writes in place.
pub fn generate_table(
    choices: &mut ChoiceSource,
    profile: WorkloadProfile,
    prefers_key_index: bool,
) -> GeneratedTable {
    let options = TableOptions {
        stable_row_ids: choices.draw_bool(if profile == WorkloadProfile::Compaction {
            Low
        } else {
            FiveEighths
        }),
        file_version: choices.choose_optional(Quarter, FileVersion::VARIANTS),
        // It is faster, and takes the same path through Lance as a cloud store.
        in_memory: !choices.draw_bool(Low),
    };
    let mut table = GeneratedTable { options, fields: Vec::new(), indexes: Vec::new() };
    let index_count = choices.choose(match profile {
        WorkloadProfile::Concurrency => &[0, 0, 1, 1, 2],
        WorkloadProfile::Compaction => &[1, 2, 3, 4],
        WorkloadProfile::General => &[1, 1, 2, 2, 3],
        WorkloadProfile::Maintenance => &[2, 3, 4, 5],
    });
    for _ in 0..index_count {
        let kind = generate_index_kind(choices);
        let indexable = table.fields.iter().filter(|field| field.data_type.supports_index(kind));
        let column = match choices.choose_any(indexable).filter(|_| choices.draw_bool(Quarter)) {
            Some(existing) => existing.name.clone(),
            None => table.add_field(choices.choose(&ColumnType::list_indexable_by(kind))),
        };
        table.indexes.push(generate_index(choices, &column, kind, &table.indexes));
    }
    if choices.draw_bool(if prefers_key_index { ThreeQuarters } else { Quarter }) {
        let kind = choices.choose_weighted(&KEY_INDEX_WEIGHTS);
        table.indexes.push(generate_index(choices, KEY, kind, &table.indexes));
    }
    if choices.draw_bool(Quarter) {
        // No index brings a blob column into a table, so it gets a share of its own.
        let column_type = if choices.draw_bool(Quarter) {
            ColumnType::BLOB
        } else {
            choices.choose(ColumnType::ALL)
        };
        if !column_type.is_storable(table.options.file_version) {
            let versions = FileVersion::VARIANTS.iter().copied();
            table.options.file_version = choices
                .choose_any(versions.filter(|&version| column_type.is_storable(Some(version))));
        }
        table.add_field(column_type);
    }
    table.fields.push(Field {
        name: UNINDEXED_COLUMN.to_owned(),
        data_type: ColumnType::INT64,
        not_null: false,
    });
    for field in &mut table.fields {
        field.not_null = choices.draw_bool(VeryLow);
    }
    table
}

impl GeneratedTable {
    /// Adds a column, and returns its name.
    fn add_field(&mut self, column_type: ColumnType) -> String {
        let field =
            create_field(column_type, &self.fields.iter().map(|field| &*field.name).collect_vec());
        self.fields.push(field.clone());
        field.name
    }
}

/// Creates a field whose name is not among `used_names`. A name has one type throughout a case.
pub fn create_field(data_type: ColumnType, used_names: &[&str]) -> Field {
    let prefix = data_type.get_column_name();
    let mut names =
        [prefix.to_owned()].into_iter().chain((2..).map(|number| format!("{prefix}{number}")));
    let name =
        names.find(|name| !used_names.contains(&name.as_str())).expect("the sequence is infinite");
    Field { name, data_type, not_null: false }
}

pub fn generate_index_kind(choices: &mut ChoiceSource) -> IndexKind {
    let get_weight = |kind: IndexKind| match kind {
        IndexKind::Btree | IndexKind::Inverted => 6,
        IndexKind::Bitmap | IndexKind::ZoneMap | IndexKind::IvfFlat | IndexKind::IvfPq => 3,
        // The other vector kinds share most of their code, and are slow to build.
        _ if kind.get_family() == IndexFamily::Vector => 1,
        _ => 2,
    };
    choices.choose_weighted(
        &IndexKind::VARIANTS.iter().map(|&kind| (kind, get_weight(kind))).collect_vec(),
    )
}

/// Generates an index whose name none of the `existing` indexes has.
pub fn generate_index(
    choices: &mut ChoiceSource,
    column: &str,
    kind: IndexKind,
    existing: &[IndexDefinition],
) -> IndexDefinition {
    let name = match existing.iter().filter(|other| other.column == column).count() {
        0 => format!("{column}_idx"),
        count => format!("{column}_idx{}", count + 1),
    };
    let is_vector = kind.get_family() == IndexFamily::Vector;
    IndexDefinition {
        name,
        column: column.to_owned(),
        kind,
        small_pages: kind.get_page_size_parameter().is_some() && choices.draw_bool(Half),
        with_position: kind.get_family() == IndexFamily::FullText
            && choices.draw_bool(ThreeQuarters),
        extra_partitions: if is_vector { choices.draw_in(0..=MAX_EXTRA_PARTITIONS) } else { 0 },
    }
}
