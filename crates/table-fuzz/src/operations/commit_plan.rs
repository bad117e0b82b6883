//! `Compaction.commit` of the executed tasks of a plan.

use super::{compaction, execute_plan::get_results_variable, prelude::*};

const COMMIT_TASKS: &str = "\
def commit_tasks(ds, results, positions, **kwargs):
    return Compaction.commit(ds, [results[position] for position in positions], **kwargs)";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommitPlan {
    /// The actor that made the plan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub owner: Actor,
    /// Leaves the other tasks for a later commit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub only_last: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reversed: bool,
}

impl CommitPlan {
    /// Lists the positions of the tasks to commit, in order.
    fn list_positions(&self, plan: &CompactionPlan) -> Vec<usize> {
        let mut positions = plan.executed_tasks.clone();
        if self.only_last {
            positions = Vec::from_iter(positions.pop());
        }
        if self.reversed {
            positions.reverse();
        }
        positions
    }

    fn list_tasks<'a>(&self, plan: &'a CompactionPlan) -> Vec<&'a Vec<u32>> {
        self.list_positions(plan).into_iter().map(|position| &plan.tasks[position]).collect()
    }

    fn get_plan<'a>(&self, context: &StepContext<'a>) -> Applicable<&'a CompactionPlan> {
        context.session.get_plan(self.owner, &context.snapshot.table_ref)
    }
}

impl Definition for CommitPlan {
    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::ROWS
    }

    fn shrink(&self, _: &ShrinkContext) -> Vec<Operation> {
        let simpler = apply_each(
            self,
            &[|commit| commit.only_last = false, |commit| commit.reversed = false],
        );
        simpler.into_iter().map(Operation::from).collect()
    }

    fn list_events(&self) -> Vec<Event> {
        vec![Event::PlannedCommit]
    }
}

impl Write for CommitPlan {
    fn get_prerequisite(&self, _: &Snapshot) -> Option<Read> {
        Some(compaction::count_files())
    }

    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let (handle, plan) = (context.get_handle(), self.get_plan(context)?);
        skip_if(plan.executed_tasks.is_empty(), SkipReason::NothingPrepared)?;
        let deferral = Value::Struct([("defer_index_remap".to_owned(), true.into())].into());
        let call = Call::function("commit_tasks", COMMIT_TASKS)
            .with_argument(handle)
            .with_argument(get_results_variable(self.owner))
            .with_argument(self.list_positions(plan))
            .with_option("options", plan.options.deferred.then_some(deferral));
        Ok(compaction::with_remap_mode(
            context,
            &plan.options,
            Statement::Return(call, compaction::METRICS),
        ))
    }

    fn list_state_events(&self, context: &StepContext) -> Vec<Event> {
        let Ok(plan) = self.get_plan(context) else { return Vec::new() };
        compaction::list_task_events(context, plan, &self.list_tasks(plan))
    }

    fn list_allowed_errors(&self, context: &StepContext) -> Vec<ErrorRule> {
        let Ok(plan) = self.get_plan(context) else { return Vec::new() };
        let mut rules = compaction::list_allowed_errors(context, plan.is_manual);
        // Lance also checks the tasks against the segments of the version that the plan read.
        let mut pairs = plan.source.layout.segments.iter().cartesian_product(self.list_tasks(plan));
        if plan.is_manual && pairs.any(|(segment, task)| segment.covers_partly(task)) {
            rules.push(compaction::BOUNDARY_CROSSED);
        }
        rules
    }

    fn may_commit_before_error(&self, context: &StepContext) -> bool {
        compaction::may_commit_before_error(context)
    }

    fn record_failure(&self, session: &mut Session) {
        let plan = session.actors.get(&self.owner).and_then(|state| state.plan.as_ref());
        session.failed_remap_modes.extend(plan.map(|plan| plan.options.compact_remap));
    }

    fn list_read_checks(&self, transition: &Transition) -> Vec<ReadCheck> {
        let Ok(plan) = transition.session.get_plan(self.owner, &transition.handle.table_ref) else {
            return Vec::new();
        };
        let ids = self.list_tasks(plan).into_iter().flatten().copied().collect();
        Vec::from_iter(compaction::require_repacked(transition, &plan.options, ids))
    }

    fn release_prepared_work(&self, session: &mut Session) {
        if let Some(plan) = &mut session.get_actor_mut(self.owner).plan {
            let committed = self.list_positions(plan);
            plan.executed_tasks.retain(|position| !committed.contains(position));
        }
    }

    fn list_counts(&self, transition: &Transition) -> Vec<Count> {
        compaction::list_counts(transition)
    }

    fn get_coverage_rule(
        &self,
        transition: &Transition,
        state: &IndexState,
        rows: UncoveredRows,
    ) -> CoverageRule {
        compaction::get_coverage_rule(transition, state, rows)
    }

    fn check_postcondition(&self, transition: &Transition) -> OracleResult {
        let Ok(plan) = transition.session.get_plan(self.owner, &transition.handle.table_ref) else {
            return Ok(());
        };
        let mut sources = self.list_tasks(plan).into_iter().flatten().copied().collect_vec();
        // A repack task keeps the id of its fragment.
        if plan.options.max_data_files_per_fragment.is_some() && !plan.is_manual {
            let rewritten =
                compaction::list_required_fragments(&plan.source, &plan.options, transition);
            sources.retain(|id| rewritten.contains(id));
        }
        compaction::require_rewritten(transition, &sources)
    }
}
