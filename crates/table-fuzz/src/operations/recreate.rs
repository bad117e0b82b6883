//! Drops the table and creates it again, in a session that has cached the old one.

use super::{
    overwrite::{create_full_batch, generate_replacement, replace_rows},
    prelude::*,
    write::with_write_options,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Recreate(pub NewRows);

/// Returns the call that creates table 0 with the schema and options of `snapshot`.
pub fn create_table_call(snapshot: &Snapshot, rows: &NewRows) -> Call {
    let call = Call::global("lance.write_dataset")
        .with_argument(create_full_batch(snapshot, rows))
        .with_argument(Argument::Uri(0));
    with_write_options(call, rows, snapshot.table)
}

impl Definition for Recreate {
    fn list_actions() -> Vec<Action> {
        vec![Action::new("recreate", |generator| {
            generate_replacement(generator, |rows| Self(rows).into())
        })]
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
        vec![Event::Recreate]
    }

    fn predict(&self, next: &mut Snapshot, view: View) -> Applicable {
        replace_rows(next, &self.0, view.handle)
    }
}

impl Write for Recreate {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        skip_if(context.actor != PRIMARY_ACTOR, SkipReason::HandleStale)?;
        skip_if(context.session.branches.len() > 1, SkipReason::FilesShared)?;
        let handle = context.get_handle();
        let reopen = Call::global("lance.dataset")
            .with_argument(Argument::Uri(0))
            .with_keyword("session", Call::on(handle, "session"));
        Ok(vec![
            Statement::Run(Call::global("LanceDataset.drop").with_argument(Argument::Uri(0))),
            Statement::Run(create_table_call(context.snapshot, &self.0)),
            Statement::Assign(Variable::Handle(handle), reopen),
        ])
    }

    fn update_session(&self, CompletedWrite { session, actor, .. }: CompletedWrite) {
        session.has_tagged_reuse_index = false;
        session.actors.retain(|&other, _| other == actor);
        session.discard_prepared_work();
        session.branches = vec![BranchState::default()];
    }
}
