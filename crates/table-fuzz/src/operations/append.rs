//! `insert` in append mode.

use super::{prelude::*, write::with_write_options};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Append {
    pub rows: NewRows,
    #[serde(default, skip_serializing_if = "is_default")]
    pub columns: AppendedColumns,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AppendedColumns {
    #[default]
    All,
    Reversed,
    Without(String),
}

pub fn generate_append(generator: &mut Generator) -> Applicable {
    generator.has_compaction_work = true;
    let rows = generator.generate_appended_rows()?;
    let omitted =
        generator.choose_column(|_| true).map(AppendedColumns::Without).unwrap_or_default();
    let unusual = [AppendedColumns::Reversed, omitted];
    let columns = generator.choices.choose_optional(generator.config.option_probability, &unusual);
    generator.push(Append { rows, columns: columns.unwrap_or_default() })
}

impl Append {
    fn list_columns<'a>(&self, handle: &'a Snapshot) -> Applicable<Vec<&'a Column>> {
        let mut columns = handle.columns.iter().collect_vec();
        match &self.columns {
            AppendedColumns::All => {}
            AppendedColumns::Reversed => columns.reverse(),
            AppendedColumns::Without(name) => {
                let omitted = handle.get_column(name)?;
                columns.retain(|column| *column != omitted);
            }
        }
        Ok(columns)
    }
}

impl Definition for Append {
    fn list_actions() -> Vec<Action> {
        vec![
            Action::new("append", generate_append)
                .with_frequency(&[General, Concurrency, Compaction], Half, 4)
                .with_frequency(&[Maintenance], Half, 3),
        ]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        match &self.columns {
            AppendedColumns::Without(name) => WriteSet::from_columns([name]),
            _ => WriteSet::ROWS,
        }
    }

    fn get_arguments(&self) -> Arguments<'_> {
        Arguments { rows: Some(&self.rows), ..Default::default() }
    }

    fn get_arguments_mut(&mut self) -> ArgumentsMut<'_> {
        ArgumentsMut { rows: Some(&mut self.rows), ..Default::default() }
    }

    fn shrink(&self, _: &ShrinkContext) -> Vec<Operation> {
        vec![Self { rows: self.rows.clone(), columns: AppendedColumns::All }.into()]
    }

    fn list_events(&self) -> Vec<Event> {
        match self.columns {
            AppendedColumns::All => vec![Event::Append],
            AppendedColumns::Reversed => vec![Event::Append, Event::ReorderedAppend],
            AppendedColumns::Without(_) => vec![Event::Append, Event::PartialAppend],
        }
    }

    fn predict(&self, next: &mut Snapshot, view: View) -> Applicable {
        let columns = self.list_columns(view.handle)?;
        self.rows
            .ids
            .clone()
            .try_for_each(|key| next.insert_row(key, &columns, self.rows.fill, view.handle))
    }
}

impl Write for Append {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let columns = self.list_columns(context.snapshot)?;
        let batch = context.snapshot.create_batch(&columns, self.rows.ids.clone(), self.rows.fill);
        let call = Call::on(context.get_handle(), "insert").with_argument(batch);
        // The table keeps its options.
        Ok(vec![Statement::Run(with_write_options(call, &self.rows, TableOptions::default()))])
    }
}
