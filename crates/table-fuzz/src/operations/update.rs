//! `update`, with the same class for each of its columns.

use std::ops::Range;

use super::{delete::Delete, prelude::*};
use crate::queries::get_row_offset_rule;

const UPDATED_ROWS: &str = "num_rows_updated";

/// `UpdateBuilder::filterable_schema` has no row version columns.
const ROW_VERSION_UNAVAILABLE: ErrorRule =
    ErrorRule::with_message("No field named _row_", Releases::All);
/// It gained `_rowaddr` and `_rowoffset` in 7.0.0.
const ROW_POSITION_UNAVAILABLE: ErrorRule =
    ErrorRule::with_message("No field named _row", Releases::Between(4, 6));

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Update {
    pub filter: Filter,
    pub columns: Vec<String>,
    pub class: Class,
}

pub fn generate_update(generator: &mut Generator) -> Applicable {
    generator.has_compaction_work = true;
    let filter = generator.generate_write_filter();
    let first = generator.choose_column(ColumnType::is_assignable)?;
    let columns = generator.extend_columns(first, ColumnType::is_assignable);
    let class = generator.generate_class();
    generator.push(Update { filter, columns, class })
}

impl Update {
    /// Creates an update of those of `columns` that SQL can assign, if there are any.
    pub fn from_keys(
        keys: Range<Key>,
        columns: &[String],
        class: Class,
        fields: &[&Field],
    ) -> Option<Self> {
        let is_assignable = |name: &&String| {
            fields.iter().any(|field| field.name == **name && field.data_type.is_assignable())
        };
        let columns = columns.iter().filter(is_assignable).cloned().collect_vec();
        (!columns.is_empty()).then(|| Self { filter: Filter::from_keys(keys), columns, class })
    }
}

impl Definition for Update {
    fn list_actions() -> Vec<Action> {
        vec![
            Action::new("update", generate_update)
                .with_frequency(&[General, Concurrency], Half, 4)
                .with_frequency(&[Compaction], Half, 2)
                .with_frequency(&[Maintenance], ThreeQuarters, 4),
        ]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::from_columns(&self.columns)
    }

    fn get_arguments(&self) -> Arguments<'_> {
        Arguments { filter: Some(&self.filter), ..Default::default() }
    }

    fn get_arguments_mut(&mut self) -> ArgumentsMut<'_> {
        ArgumentsMut {
            filter: Some(&mut self.filter),
            columns: Some(&mut self.columns),
            ..Default::default()
        }
    }

    fn validate(&self, declarations: &Declarations) -> Validation {
        require_rule(!self.columns.is_empty(), "`columns` must not be empty")?;
        for column in &self.columns {
            require_rule(
                declarations.get_column_type(column)?.is_assignable(),
                "SQL cannot assign the type of a column",
            )?;
        }
        validate_class(self.class)
    }

    fn shrink(&self, _: &ShrinkContext) -> Vec<Operation> {
        vec![Delete(self.filter.clone()).into()]
    }

    fn list_events(&self) -> Vec<Event> {
        vec![Event::Update]
    }

    fn predict(&self, next: &mut Snapshot, View { handle, selection, .. }: View) -> Applicable {
        let columns = handle.get_columns(&self.columns)?;
        for key in selection.select_keys(&handle.resolve_filter(&self.filter)?) {
            next.update_row(key, &columns, FillPattern::Constant(self.class), handle);
        }
        Ok(())
    }
}

impl Write for Update {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let mut assignments = std::collections::BTreeMap::new();
        for column in context.snapshot.get_columns(&self.columns)? {
            let value = context.snapshot.create_cell(column, 0, FillPattern::Constant(self.class));
            let sql =
                column.field.data_type.render_sql(&value).ok_or(SkipReason::ChangeNotApplicable)?;
            assignments.insert(column.field.name.clone(), sql.into());
        }
        let call = Call::on(context.get_handle(), "update")
            .with_argument(Value::Struct(assignments))
            .with_argument(context.render_filter(&self.filter)?);
        Ok(vec![Statement::Return(call, ResultShape::Counts(&[UPDATED_ROWS]))])
    }

    fn list_allowed_errors(&self, _: &StepContext) -> Vec<ErrorRule> {
        let mut rules = Vec::from_iter(get_row_offset_rule(&self.filter, false));
        for column in self.filter.list_system_columns() {
            match column {
                SystemColumn::CreatedAt | SystemColumn::UpdatedAt => {
                    rules.push(ROW_VERSION_UNAVAILABLE)
                }
                SystemColumn::Address | SystemColumn::Offset => {
                    rules.push(ROW_POSITION_UNAVAILABLE)
                }
                SystemColumn::RowId => {}
            }
        }
        rules
    }

    fn list_counts(&self, transition: &Transition) -> Vec<Count> {
        vec![Count {
            key: UPDATED_ROWS,
            value: transition.predicted.count_changes(RowChange::Updated),
        }]
    }
}
