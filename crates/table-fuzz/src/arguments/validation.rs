//! The rules that the arguments in a saved case must satisfy.

use std::{collections::BTreeMap, ops::Range};

use table::types::ColumnType;

use super::{
    Class, CompactionOptions, FillPattern, Filter, IndexDefinition, KEY_LIMIT, Key,
    MAX_EXTRA_PARTITIONS, NewRows, Selector,
};

const MAX_FILTER_NODES: usize = 64;
const MAX_SIZE: usize = 1 << 30;

/// The error is the rule that an argument violates.
pub type Validation<T = ()> = Result<T, &'static str>;

/// The columns and indexes that a case declares in any step.
pub struct Declarations<'a> {
    pub column_types: BTreeMap<&'a str, ColumnType>,
    pub index_names: Vec<&'a str>,
}

pub fn require_rule(is_satisfied: bool, rule: &'static str) -> Validation {
    if is_satisfied { Ok(()) } else { Err(rule) }
}

pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
}

pub fn validate_name(name: &str) -> Validation {
    require_rule(is_identifier(name), "a name must match [a-z][a-z0-9_]*")
}

pub fn validate_keys(keys: &Range<Key>) -> Validation {
    require_rule(
        0 <= keys.start && keys.start < keys.end && keys.end <= KEY_LIMIT,
        "`ids` must be a non-empty range within 0 to 2800",
    )
}

pub fn validate_class(class: Class) -> Validation {
    require_rule(
        class.is_none_or(|class| Key::from(class) < KEY_LIMIT),
        "a class must be below 2800",
    )
}

pub fn validate_fill(fill: FillPattern) -> Validation {
    match fill {
        FillPattern::Constant(class) => validate_class(class),
        FillPattern::Unique => Ok(()),
        FillPattern::Cycle(class_count) | FillPattern::Hashed(class_count) => {
            validate_sizes([Some(class_count.into())])?;
            validate_class(Some(class_count))
        }
    }
}

pub fn validate_sizes<const N: usize>(sizes: [Option<usize>; N]) -> Validation {
    let is_valid = |size: &usize| (1..=MAX_SIZE).contains(size);
    require_rule(sizes.iter().flatten().all(is_valid), "a size or count must be from 1 to 2^30")
}

pub fn validate_rows(rows: &NewRows) -> Validation {
    validate_keys(&rows.ids)?;
    validate_fill(rows.fill)?;
    validate_sizes([Some(rows.rows_per_fragment)])
}

pub fn validate_compaction(options: &CompactionOptions) -> Validation {
    validate_sizes([
        options.target_rows,
        options.batch_size,
        options.max_bytes_per_file,
        options.max_source_fragments,
        options.max_data_files_per_fragment,
    ])
}

impl Declarations<'_> {
    pub fn get_column_type(&self, column: &str) -> Validation<ColumnType> {
        self.column_types
            .get(column)
            .copied()
            .ok_or("it names a column that the case does not have")
    }

    pub fn validate_index_name(&self, name: &str) -> Validation {
        require_rule(
            self.index_names.contains(&name),
            "it names an index that the case does not have",
        )
    }

    pub fn validate_index(&self, index: &IndexDefinition) -> Validation {
        validate_name(&index.name)?;
        require_rule(
            self.get_column_type(&index.column)?.supports_index(index.kind),
            "the index kind does not support the type of its column",
        )?;
        require_rule(
            index.extra_partitions <= MAX_EXTRA_PARTITIONS,
            "`extra_partitions` must be at most 2",
        )
    }

    pub fn validate_filter(&self, filter: &Filter) -> Validation {
        require_rule(
            filter.list_nodes().len() <= MAX_FILTER_NODES,
            "a filter must have at most 64 nodes",
        )?;
        for leaf in filter.list_leaves() {
            match leaf {
                Selector::SystemColumn { ids, .. } => validate_keys(ids)?,
                Selector::Column { name, op } => require_rule(
                    self.get_column_type(name)?.accepts_condition(op),
                    "a condition does not apply to the type of its column",
                )?,
            }
        }
        Ok(())
    }
}
