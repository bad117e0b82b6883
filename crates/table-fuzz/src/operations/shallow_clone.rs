//! `shallow_clone` of the version of the handle, which then moves to the clone.

use super::{
    create_branch::{CreateBranch, generate_fork, move_to_fork},
    prelude::*,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ShallowClone {}

impl Definition for ShallowClone {
    fn list_actions() -> Vec<Action> {
        vec![Action::new("shallow_clone", |generator| generate_fork(generator, Self {}))]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::ROWS
    }

    fn shrink(&self, _: &ShrinkContext) -> Vec<Operation> {
        vec![CreateBranch {}.into()]
    }

    fn list_events(&self) -> Vec<Event> {
        vec![Event::Clone]
    }

    fn starts_from_handle(&self) -> bool {
        true
    }
}

impl Write for ShallowClone {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let call = Call::on(context.get_handle(), "shallow_clone")
            .with_argument(Argument::Uri(context.session.branches.len()))
            .with_argument(context.get_version_reference());
        Ok(vec![Statement::Assign(Variable::Handle(context.get_handle()), call)])
    }

    fn update_session(&self, completion: CompletedWrite) {
        let table_ref = TableRef { table: completion.session.branches.len(), branch: None };
        move_to_fork(completion, table_ref);
    }

    /// A clone keeps the version number of its source.
    fn list_read_checks(&self, transition: &Transition) -> Vec<ReadCheck> {
        vec![ReadCheck::expect_scalar(
            metadata::get_version(Handle::Reader),
            transition.handle.version as i64,
        )]
    }
}
