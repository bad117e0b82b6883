//! `insert` in overwrite mode, which also removes every index.

use super::{check::Check, create_index, prelude::*, write::with_write_options};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Overwrite(pub NewRows);

/// Replaces all rows through `create_operation`, between checks that fill the caches and read them.
pub fn generate_replacement(
    generator: &mut Generator,
    create_operation: fn(NewRows) -> Operation,
) -> Applicable {
    generator.push(Check { warm: true })?;
    let rows = generator.generate_replacement_rows()?;
    generator.push(create_operation(rows))?;
    _ = create_index::generate_create_index(generator);
    generator.push(Check { warm: true })
}

/// Makes `next` a table with the schema of `handle`, only the new `rows`, and no index.
pub fn replace_rows(next: &mut Snapshot, rows: &NewRows, handle: &Snapshot) -> Applicable {
    next.columns.clone_from(&handle.columns);
    next.rows.clear();
    next.remove_indexes(|_| true);
    let columns = handle.columns.iter().collect_vec();
    rows.ids.clone().try_for_each(|key| next.insert_row(key, &columns, rows.fill, handle))
}

pub fn create_full_batch(snapshot: &Snapshot, rows: &NewRows) -> table::types::Batch {
    snapshot.create_batch(&snapshot.columns.iter().collect_vec(), rows.ids.clone(), rows.fill)
}

impl Definition for Overwrite {
    fn list_actions() -> Vec<Action> {
        let generate =
            |generator: &mut Generator| generate_replacement(generator, |rows| Self(rows).into());
        vec![Action::new("overwrite", generate).with_frequency(&[Concurrency], Quarter, 2)]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::ROWS
    }

    fn get_arguments(&self) -> Arguments<'_> {
        Arguments { rows: Some(&self.0), ..Default::default() }
    }

    fn get_arguments_mut(&mut self) -> ArgumentsMut<'_> {
        ArgumentsMut { rows: Some(&mut self.0), ..Default::default() }
    }

    fn list_events(&self) -> Vec<Event> {
        vec![Event::Overwrite]
    }

    fn predict(&self, next: &mut Snapshot, view: View) -> Applicable {
        replace_rows(next, &self.0, view.handle)
    }
}

impl Write for Overwrite {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let call = Call::on(context.get_handle(), "insert")
            .with_argument(create_full_batch(context.snapshot, &self.0));
        let call = with_write_options(call, &self.0, context.snapshot.table)
            .with_keyword("mode", "overwrite");
        Ok(vec![Statement::Run(call)])
    }

    fn check_postcondition(&self, transition: &Transition) -> OracleResult {
        super::write::require_new_version(transition)
    }
}
