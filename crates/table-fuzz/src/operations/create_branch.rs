//! `create_branch` from the version of the handle, which then moves to the new branch.

use super::prelude::*;

const GET_PARENT_VERSION: &str = "\
def get_parent_version(ds, name):
    return ds.branches.list().get(name, {}).get(\"parent_version\")";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CreateBranch {}

/// Adds `operation`, which starts a branch or clone. Another actor may stay on the source.
pub fn generate_fork(generator: &mut Generator, operation: impl Into<Operation>) -> Applicable {
    if generator.choices.draw_bool(Half) {
        generator.open_actor();
    }
    generator.branch_count += 1;
    generator.push(operation)
}

/// Moves the actor and the allowed states to the new branch or clone `table_ref`.
pub fn move_to_fork(
    CompletedWrite { session, actor, snapshot, allowed_states, .. }: CompletedWrite,
    table_ref: TableRef,
) {
    session.fork_branch(actor, snapshot);
    for state in allowed_states {
        state.table_ref = table_ref.clone();
    }
}

fn get_next_name(session: &Session) -> String {
    format!("branch{}", session.branches.len())
}

impl Definition for CreateBranch {
    fn list_actions() -> Vec<Action> {
        vec![
            Action::new("create_branch", |generator| generate_fork(generator, Self {}))
                .with_frequency(&[Compaction], Quarter, 2),
        ]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::ROWS
    }

    fn list_events(&self) -> Vec<Event> {
        vec![Event::Branch]
    }

    fn starts_from_handle(&self) -> bool {
        true
    }
}

impl Write for CreateBranch {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let call = Call::on(context.get_handle(), "create_branch")
            .with_argument(get_next_name(context.session))
            .with_argument(context.get_version_reference());
        Ok(vec![Statement::Assign(Variable::Handle(context.get_handle()), call)])
    }

    fn update_session(&self, completion: CompletedWrite) {
        let branch = Some(get_next_name(completion.session));
        let table_ref = TableRef { table: completion.snapshot.table_ref.table, branch };
        move_to_fork(completion, table_ref);
    }

    fn list_read_checks(&self, Transition { handle, observed, .. }: &Transition) -> Vec<ReadCheck> {
        let call = Call::function("get_parent_version", GET_PARENT_VERSION)
            .with_argument(Handle::Reader)
            .with_argument(observed.table_ref.branch.clone());
        vec![ReadCheck::expect_scalar(
            Read { call, shape: ResultShape::Scalar },
            handle.version as i64,
        )]
    }
}
