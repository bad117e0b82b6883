//! The validity and size limits of a case.

use engine::validation::{ValidationError, check_limit};
use itertools::Itertools;
use table::types::{ColumnType, Field};

use super::Dataset;
use crate::{
    arguments::{KEY, PRIMARY_ACTOR, validation::*},
    operations::Operation,
};

const MAX_STEPS: u64 = 1000;
const MAX_COLUMNS: u64 = 32;

pub fn validate_case(case: &Dataset) -> Result<(), ValidationError> {
    let fields = case.list_fields();
    check_limit("steps", case.steps.len() as u64, "steps", MAX_STEPS)?;
    check_limit("columns", fields.len() as u64, "columns", MAX_COLUMNS)?;
    let mut declarations = Declarations {
        column_types: [(KEY, ColumnType::INT64)].into(),
        index_names: case.list_index_names(),
    };
    for field in fields {
        let declared_type =
            *declarations.column_types.entry(&field.name).or_insert(field.data_type);
        validate_field(case, field, declared_type)
            .map_err(|rule| ValidationError::new(format!("column {:?}", field.name), rule))?;
    }
    require_rule(case.columns.iter().map(|field| &field.name).all_unique(), "a name is repeated")
        .map_err(|rule| ValidationError::new("columns", rule))?;
    validate_rows(&case.rows).map_err(|rule| ValidationError::new("rows", rule))?;
    let mut opened_actors = vec![PRIMARY_ACTOR];
    for (index, step) in case.steps.iter().enumerate() {
        opened_actors.extend(matches!(step.operation, Operation::Open(_)).then_some(step.actor));
        require_rule(
            opened_actors.contains(&step.actor),
            "an actor needs an `open` before its first step",
        )
        .and_then(|()| validate_operation(&step.operation, &declarations))
        .map_err(|rule| ValidationError::new(format!("steps[{index}]"), rule))?;
    }
    Ok(())
}

fn validate_field(case: &Dataset, field: &Field, declared_type: ColumnType) -> Validation {
    validate_name(&field.name)?;
    require_rule(field.name != KEY, "the name `id` is reserved for the key")?;
    require_rule(
        declared_type == field.data_type,
        "columns of the same name must have the same type",
    )?;
    require_rule(
        declared_type.is_storable(case.table.file_version),
        "the file version cannot store this type; a blob needs v2_0 or v2_1",
    )
}

fn validate_operation(operation: &Operation, declarations: &Declarations) -> Validation {
    let arguments = operation.get_arguments();
    arguments.rows.into_iter().try_for_each(validate_rows)?;
    arguments.keys.into_iter().try_for_each(validate_keys)?;
    arguments.compaction.into_iter().try_for_each(validate_compaction)?;
    arguments.filter.iter().try_for_each(|filter| declarations.validate_filter(filter))?;
    arguments.index.iter().try_for_each(|index| declarations.validate_index(index))?;
    arguments.index_name.iter().try_for_each(|name| declarations.validate_index_name(name))?;
    let columns = operation.get_write_set().columns;
    for column in &columns {
        declarations.get_column_type(column)?;
    }
    require_rule(!columns.contains(&KEY), "no step may change `id`")?;
    require_rule(columns.iter().all_unique(), "a column is named twice")?;
    operation.validate(declarations)
}
