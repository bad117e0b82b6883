//! `alter_columns`: rename, cast, or change nullability.

use super::prelude::*;

/// From this major version, `alter_columns` rejects a cast of an indexed column. Before, it drops the index.
const FIRST_VERSION_THAT_REJECTS_CAST: u64 = 8;
const COLUMN_INDEXED: ErrorRule =
    ErrorRule::with_message("Cannot cast column", Releases::Since(FIRST_VERSION_THAT_REJECTS_CAST));
/// A deleted row stays in its data file, whose nulls a NOT NULL column could not decode.
const DELETED_ROW_IS_NULL: ErrorRule =
    ErrorRule::with_message("deleted rows still store NULL values", Releases::Since(15));

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AlterColumn {
    pub column: String,
    pub change: Alteration,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Alteration {
    Rename(String),
    Cast(ColumnType),
    NotNull(bool),
}

fn generate_alter_column(generator: &mut Generator) -> Applicable {
    let column = generator.choose_column(|_| true)?;
    let snapshot = generator.get_snapshot();
    let field = &snapshot.get_column(&column)?.field;
    let new_name = if field.name == column { format!("{column}_renamed") } else { column.clone() };
    let mut changes = vec![Alteration::Rename(new_name)];
    changes.extend(field.data_type.get_lossless_cast().map(Alteration::Cast));
    changes
        .extend((!snapshot.has_null_in(&column)).then_some(Alteration::NotNull(!field.not_null)));
    let change = generator.choices.choose(&changes);
    generator.push(AlterColumn { column, change })
}

impl Definition for AlterColumn {
    fn list_actions() -> Vec<Action> {
        vec![Action::new("alter_column", generate_alter_column).with_frequency(
            &[General, Concurrency],
            Half,
            3,
        )]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::from_columns([&self.column])
    }

    fn validate(&self, declarations: &Declarations) -> Validation {
        let declared = declarations.get_column_type(&self.column)?;
        match &self.change {
            Alteration::Rename(name) => validate_name(name),
            Alteration::Cast(target) => require_rule(
                declared
                    .get_lossless_cast()
                    .is_some_and(|other| [other, declared].contains(target)),
                "a cast must be between the sizes of an integer or text type",
            ),
            Alteration::NotNull(_) => Ok(()),
        }
    }

    fn list_events(&self) -> Vec<Event> {
        vec![match self.change {
            Alteration::Rename(_) => Event::Rename,
            Alteration::Cast(_) => Event::Cast,
            Alteration::NotNull(_) => Event::NullabilityChange,
        }]
    }

    fn predict(&self, next: &mut Snapshot, View { handle, .. }: View) -> Applicable {
        let column = handle.get_column(&self.column)?;
        let position = next.find_position(column).ok_or(SkipReason::ColumnMissing)?;
        match &self.change {
            Alteration::Rename(name) => {
                let mut columns = next.columns.iter().chain(&handle.columns);
                skip_if(columns.any(|other| other.field.name == *name), SkipReason::NameInUse)?;
                next.columns[position].field.name.clone_from(name);
            }
            Alteration::Cast(target) => {
                skip_if(
                    column.field.data_type.get_lossless_cast() != Some(*target),
                    SkipReason::ChangeNotApplicable,
                )?;
                next.columns[position].field.data_type = *target;
                // An index that a concurrent commit has created must not disappear.
                next.remove_indexes(|index| {
                    index.column == self.column && handle.get_index(&index.name).is_ok()
                });
                for row in next.rows.values_mut() {
                    row.change = RowChange::Rewritten;
                }
            }
            Alteration::NotNull(not_null) => {
                let is_applicable =
                    column.field.not_null != *not_null && !handle.has_null_in(&self.column);
                skip_if(!is_applicable, SkipReason::ChangeNotApplicable)?;
                next.columns[position].field.not_null = *not_null;
            }
        }
        Ok(())
    }
}

impl Write for AlterColumn {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let alteration = Call::global("dict")
            .with_keyword("path", context.snapshot.get_lance_name(&self.column)?);
        let alteration = match &self.change {
            Alteration::Rename(name) => alteration.with_keyword("name", name),
            Alteration::Cast(target) => {
                alteration.with_keyword("data_type", Argument::Type(*target))
            }
            Alteration::NotNull(not_null) => alteration.with_keyword("nullable", !not_null),
        };
        Ok(vec![Statement::Run(
            Call::on(context.get_handle(), "alter_columns").with_argument(alteration),
        )])
    }

    fn list_allowed_errors(
        &self,
        StepContext { snapshot, latest, .. }: &StepContext,
    ) -> Vec<ErrorRule> {
        let mut indexes =
            snapshot.indexes.iter().chain(&snapshot.unlisted_indexes).chain(&latest.indexes);
        match self.change {
            Alteration::Cast(_) if indexes.any(|state| state.index.column == self.column) => {
                vec![COLUMN_INDEXED]
            }
            Alteration::NotNull(true)
                if snapshot.list_ancestors().any(|older| older.has_null_in(&self.column)) =>
            {
                vec![DELETED_ROW_IS_NULL]
            }
            _ => Vec::new(),
        }
    }

    fn must_fail(&self, context: &StepContext) -> bool {
        matches!(self.change, Alteration::Cast(_))
            && context.snapshot.is_indexed(&self.column)
            && context.major_version >= FIRST_VERSION_THAT_REJECTS_CAST
    }
}
