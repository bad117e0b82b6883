//! `CompactionTask.execute` for every task of a plan. `commit_plan` checks the result.

use super::{compaction, plan_compaction::get_tasks_variable, prelude::*};

const EXECUTE_TASKS: &str = "\
def execute_tasks(ds, tasks):
    return [task.execute(ds) for task in tasks]";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExecutePlan {
    /// The actor that made the plan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub owner: Actor,
}

pub fn get_results_variable(owner: Actor) -> Variable {
    Variable::State(Handle::Actor(owner), "results")
}

impl Definition for ExecutePlan {
    /// It may commit a version that reserves fragment ids.
    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::METADATA
    }
}

impl Write for ExecutePlan {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        context.session.get_plan(self.owner, &context.snapshot.table_ref)?;
        let call = Call::function("execute_tasks", EXECUTE_TASKS)
            .with_argument(context.get_handle())
            .with_argument(get_tasks_variable(self.owner));
        Ok(vec![Statement::Assign(get_results_variable(self.owner), call)])
    }

    fn list_state_events(&self, context: &StepContext) -> Vec<Event> {
        let Ok(plan) = context.session.get_plan(self.owner, &context.snapshot.table_ref) else {
            return Vec::new();
        };
        compaction::list_task_events(context, plan, &plan.tasks.iter().collect_vec())
    }

    fn list_allowed_errors(&self, context: &StepContext) -> Vec<ErrorRule> {
        compaction::list_allowed_errors(context, false)
    }

    fn update_session(&self, CompletedWrite { session, allowed_states, .. }: CompletedWrite) {
        if let Some(plan) = &mut session.get_actor_mut(self.owner).plan {
            plan.executed_tasks = (0..plan.tasks.len()).collect();
        }
        // The events of the compaction take effect at its commit.
        for state in allowed_states {
            state.events.clear();
        }
    }
}
