//! The calls that add a column.

use strum::VariantArray;

use super::{create_index::CreateIndex, prelude::*};
use crate::generate::{TINY_BATCH_SIZES, create_field, generate_index, generate_index_kind};

/// This expression gives the values of `FillPattern::Unique`.
const SQL_EXPRESSION: &str = "id + 0";
/// The values of a column that comes from a stream or a join.
const SUPPLIED_FILL: FillPattern = FillPattern::Cycle(4);

const MERGE_COLUMNS: &str = "\
def merge_columns(ds, expressions, **options):
    results = [fragment.merge_columns(expressions, **options) for fragment in ds.get_fragments()]
    operation = LanceOperation.Merge([fragment for fragment, _ in results], results[0][1])
    return LanceDataset.commit(ds, operation, read_version=ds.version)";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AddColumn {
    pub field: Field,
    pub source: ValueSource,
    #[serde(default, skip_serializing_if = "is_default")]
    pub batch_size: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum ValueSource {
    Sql,
    Nulls,
    /// A reader with a row for each row of the table, in scan order.
    Stream,
    /// `merge` on the key.
    Join,
    /// `merge_columns` on each fragment, committed as one `Merge`.
    SqlByFragment,
}

impl ValueSource {
    fn is_sql(self) -> bool {
        matches!(self, Self::Sql | Self::SqlByFragment)
    }
}

pub fn generate_add_column(generator: &mut Generator) -> Applicable {
    let source = generator.choices.choose(ValueSource::VARIANTS);
    let is_integer = source.is_sql() || generator.choices.draw_bool(Half);
    let column_type =
        if is_integer { ColumnType::INT64 } else { generator.choices.choose(ColumnType::ALL) };
    skip_if(
        !column_type.is_storable(generator.latest.table.file_version),
        SkipReason::ChangeNotApplicable,
    )?;
    // The name of a dropped column can be used again.
    let field = create_field(
        column_type,
        &generator.latest.columns.iter().map(|column| &*column.declared_name).collect_vec(),
    );
    let (name, batch_size) =
        (field.name.clone(), generator.choices.choose_optional(Half, &TINY_BATCH_SIZES));
    generator.push(AddColumn { field, source, batch_size })?;
    let kind = generate_index_kind(&mut generator.choices);
    if column_type.supports_index(kind) {
        let index = generate_index(&mut generator.choices, &name, kind, &generator.indexes);
        generator.indexes.push(index.clone());
        _ = generator.push(CreateIndex(index));
    }
    generator.last_column = Some(name);
    Ok(())
}

impl Definition for AddColumn {
    fn list_actions() -> Vec<Action> {
        vec![Action::new("add_column", generate_add_column).with_frequency(
            &[General, Concurrency],
            Half,
            3,
        )]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::from_columns([&self.field.name])
    }

    fn get_arguments(&self) -> Arguments<'_> {
        Arguments { field: Some(&self.field), ..Default::default() }
    }

    fn validate(&self, _: &Declarations) -> Validation {
        require_rule(
            !self.source.is_sql() || self.field.data_type == ColumnType::INT64,
            "SQL adds only int64 columns",
        )?;
        require_rule(!self.field.not_null, "an added column must be nullable")?;
        validate_sizes([self.batch_size])
    }

    fn shrink(&self, _: &ShrinkContext) -> Vec<Operation> {
        let simpler =
            apply_each(self, &[|add| add.source = ValueSource::Sql, |add| add.batch_size = None]);
        simpler.into_iter().map(Operation::from).collect()
    }

    fn list_events(&self) -> Vec<Event> {
        let mut events = vec![Event::AddColumn];
        events.extend((self.source == ValueSource::SqlByFragment).then_some(Event::MergeCommit));
        events
    }

    fn predict(
        &self,
        next: &mut Snapshot,
        View { handle, selection, time, .. }: View,
    ) -> Applicable {
        let name = &self.field.name;
        let has_name =
            |column: &Column| column.declared_name == *name || column.field.name == *name;
        skip_if(next.columns.iter().chain(&handle.columns).any(has_name), SkipReason::NameInUse)?;
        skip_if(handle.rows.is_empty(), SkipReason::RowsMissing)?;
        let writes_nulls = matches!(self.source, ValueSource::Nulls | ValueSource::Join);
        skip_if(
            writes_nulls && !self.field.supports_null(next.table.file_version),
            SkipReason::NullNotStorable,
        )?;

        let column =
            Column { declared_name: name.clone(), added_at: time, field: self.field.clone() };
        let fill = if self.source.is_sql() { FillPattern::Unique } else { SUPPLIED_FILL };
        for (&key, row) in &mut next.rows {
            if self.source == ValueSource::Nulls {
                row.cells.push(Value::Null);
            } else {
                let is_supplied = selection.rows.contains_key(&key);
                row.cells.push(if is_supplied {
                    handle.create_cell(&column, key, fill)
                } else {
                    Value::Null
                });
                row.change = RowChange::Updated;
            }
        }
        next.columns.push(column);
        Ok(())
    }
}

impl Write for AddColumn {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let (handle, result) = (context.get_handle(), context.isolated_result);
        let column = result.get_column(&self.field.name)?;
        let expressions = Value::Struct([(self.field.name.clone(), SQL_EXPRESSION.into())].into());
        let keys =
            result.rows.keys().copied().sorted_by_key(|key| result.rows[key].system_values.offset);
        let add_columns = Call::on(handle, "add_columns");
        let with_batch_size = |call: Call| call.with_option("batch_size", self.batch_size);
        Ok(vec![match self.source {
            ValueSource::Nulls => {
                Statement::Run(add_columns.with_argument(Argument::Field(self.field.clone())))
            }
            ValueSource::Sql => {
                Statement::Run(with_batch_size(add_columns.with_argument(expressions)))
            }
            ValueSource::Stream => {
                let reader = Call::on(result.copy_batch(&[column], keys), "to_reader");
                Statement::Run(with_batch_size(add_columns.with_argument(reader)))
            }
            ValueSource::Join => {
                // The source is in reverse order, and omits the rows that the join leaves null.
                let mut batch = result.copy_batch(&[result.get_column(KEY)?, column], keys.rev());
                batch.rows.retain(|row| row[1] != Value::Null);
                skip_if(batch.rows.is_empty(), SkipReason::RowsMissing)?;
                Statement::Run(Call::on(handle, "merge").with_argument(batch).with_argument(KEY))
            }
            ValueSource::SqlByFragment => {
                let call = Call::function("merge_columns", MERGE_COLUMNS)
                    .with_argument(handle)
                    .with_argument(expressions);
                Statement::Assign(Variable::Handle(handle), with_batch_size(call))
            }
        }])
    }
}
