//! `Compaction.plan`, or a manual task: the first step of a distributed compaction.

use super::{
    append,
    commit_plan::CommitPlan,
    compact::Compact,
    compaction,
    drop_index::DropIndex,
    execute_plan::ExecutePlan,
    patch::{Patch, PatchMethod},
    prelude::*,
};

/// A manual task takes some of this many first fragments.
const MAX_MANUAL_FRAGMENTS: usize = 5;

const PLAN_TASKS: &str = "\
def plan_tasks(ds, **options):
    return Compaction.plan(ds, options).tasks";

const CREATE_TASKS: &str = "\
def create_tasks(ds, fragment_ids, **options):
    fragments = [ds.get_fragment(i).metadata.to_json() for i in fragment_ids]
    task = json.loads(Compaction.plan(ds, options).json()) | {\"task\": {\"fragments\": fragments}}
    return [CompactionTask.from_json(json.dumps(task))]";

const LIST_TASK_FRAGMENTS: &str = "\
def list_task_fragments(tasks):
    return [[f[\"id\"] for f in json.loads(task.json())[\"task\"][\"fragments\"]] for task in tasks]";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlanCompaction {
    pub options: CompactionOptions,
    /// Bypasses the planner with one task, of the fragments at these positions in the table.
    #[serde(default, skip_serializing_if = "is_default")]
    pub manual_task: Option<Vec<usize>>,
}

pub fn get_tasks_variable(owner: Actor) -> Variable {
    Variable::State(Handle::Actor(owner), "tasks")
}

fn list_task_fragments(owner: Actor) -> Call {
    Call::function("list_task_fragments", LIST_TASK_FRAGMENTS)
        .with_argument(get_tasks_variable(owner))
}

fn generate_planned_compaction(generator: &mut Generator, is_manual: bool) -> Applicable {
    let owner = generator.actor;
    let has_older_committer = owner == PRIMARY_ACTOR && generator.choices.draw_bool(Low);
    let committer = if has_older_committer { generator.open_actor() } else { owner };
    let options = compaction::generate_options(generator);
    let manual_task = is_manual.then(|| generate_manual_task(generator));
    generator.push(PlanCompaction { options, manual_task })?;

    let mut steps: Vec<(Actor, Operation)> = vec![(owner, ExecutePlan { owner }.into())];
    let has_two_commits = !is_manual && generator.choices.draw_bool(Quarter);
    for only_last in [true, false].into_iter().skip(usize::from(!has_two_commits)) {
        let reversed = generator.choices.draw_bool(ThreeQuarters);
        steps.push((committer, CommitPlan { owner, only_last, reversed }.into()));
    }
    for (actor, operation) in steps {
        // Without concurrent commits, a planned compaction adds little to `compact`.
        if generator.choices.draw_bool(if is_manual { Low } else { Half }) {
            generator.interleave_action();
        }
        generator.push_as(actor, operation)?;
    }
    Ok(())
}

fn generate_manual_task(generator: &mut Generator) -> Vec<usize> {
    // The planner never mixes indexed and unindexed fragments, but a manual task can.
    if generator.choices.draw_bool(Half) {
        _ = generate_unindexed_fragment(generator);
    } else if generator.choices.draw_bool(Half) {
        _ = append::generate_append(generator);
    }
    let probability = if generator.choices.draw_bool(VeryLow) { Never } else { ThreeQuarters };
    let mut positions = (0..MAX_MANUAL_FRAGMENTS)
        .filter(|_| generator.choices.draw_bool(probability))
        .collect_vec();
    if generator.choices.draw_bool(Quarter) {
        positions.reverse();
    }
    positions
}

/// Rewrites the indexed columns of one row in place, which takes its fragment out of every index.
/// No step rewrites a key, so the indexes on the key are dropped.
fn generate_unindexed_fragment(generator: &mut Generator) -> Applicable {
    let snapshot = generator.get_snapshot();
    let first_key = *snapshot.rows.keys().next().ok_or(SkipReason::RowsMissing)?;
    let key_indexes =
        snapshot.list_indexes_on(KEY).map(|state| state.index.name.clone()).collect_vec();
    let indexed = snapshot.indexes.iter().map(|state| state.index.column.clone());
    let columns = indexed.unique().filter(|column| column != KEY).collect_vec();
    skip_if(columns.is_empty(), SkipReason::IndexMissing)?;
    let key =
        if generator.choices.draw_bool(Half) { first_key } else { generator.generate_keys().start };
    for name in key_indexes {
        generator.push(DropIndex(name))?;
    }
    generator.push(Patch {
        method: PatchMethod::UpdateColumns,
        ids: key..key + 1,
        columns,
        class: Some(0),
    })
}

impl Definition for PlanCompaction {
    fn list_actions() -> Vec<Action> {
        vec![
            Action::new("plan_compaction", |generator| {
                generate_planned_compaction(generator, false)
            })
            .with_frequency(&[Compaction], Half, 4)
            .with_frequency(&[Concurrency], Half, 3),
            Action::new("manual_compaction", |generator| {
                generate_planned_compaction(generator, true)
            })
            .with_frequency(&[Compaction], Half, 4),
        ]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::NONE
    }

    fn get_arguments(&self) -> Arguments<'_> {
        Arguments { compaction: Some(&self.options), ..Default::default() }
    }

    fn get_arguments_mut(&mut self) -> ArgumentsMut<'_> {
        ArgumentsMut { compaction: Some(&mut self.options), ..Default::default() }
    }

    fn validate(&self, _: &Declarations) -> Validation {
        require_rule(
            self.manual_task.iter().flatten().all_unique(),
            "`manual_task` repeats a position",
        )
    }

    fn shrink(&self, _: &ShrinkContext) -> Vec<Operation> {
        let mut tasks = vec![None];
        if let Some(positions) = &self.manual_task {
            let get_rank =
                |position: &usize| positions.iter().filter(|&other| other < position).count();
            tasks.push(Some(positions.iter().copied().sorted().collect()));
            tasks.extend(
                positions.iter().copied().combinations(positions.len().saturating_sub(1)).map(Some),
            );
            tasks.push(Some(positions.iter().map(get_rank).collect()));
        }
        let plans =
            tasks.into_iter().map(|manual_task| Self { options: self.options, manual_task }.into());
        [Compact(self.options).into()].into_iter().chain(plans).collect()
    }

    fn list_required_capabilities(&self) -> Vec<Capability> {
        let mut capabilities = self.options.list_required_capabilities();
        capabilities.extend(self.options.deferred.then_some(Capability::DeferredCommit));
        capabilities
    }

    fn remove_unsupported(&mut self, capabilities: &Capabilities) {
        self.options.remove_unsupported(capabilities);
        self.options.deferred &= capabilities.contains(&Capability::DeferredCommit);
    }
}

impl Write for PlanCompaction {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let call = match &self.manual_task {
            None => Call::function("plan_tasks", PLAN_TASKS).with_argument(context.get_handle()),
            Some(positions) => {
                skip_if(context.latest.has_had(Event::Overlay), SkipReason::FragmentHasOverlay)?;
                let fragments = positions
                    .iter()
                    .filter_map(|&position| context.snapshot.layout.fragments.get(position));
                let ids = fragments.map(|fragment| fragment.id).collect_vec();
                Call::function("create_tasks", CREATE_TASKS)
                    .with_argument(context.get_handle())
                    .with_argument(ids)
            }
        };
        Ok(vec![
            Statement::Assign(
                get_tasks_variable(context.actor),
                compaction::with_options(call, &self.options),
            ),
            Statement::Return(list_task_fragments(context.actor), ResultShape::Tuples),
        ])
    }

    fn list_state_events(&self, _: &StepContext) -> Vec<Event> {
        compaction::list_events(&self.options)
    }

    fn list_allowed_errors(&self, context: &StepContext) -> Vec<ErrorRule> {
        compaction::list_allowed_errors(context, false)
    }

    fn update_session(
        &self,
        CompletedWrite { session, actor, snapshot, reply, .. }: CompletedWrite,
    ) {
        let to_ids =
            |task: &Vec<Value>| task.iter().filter_map(Value::as_int).map(|id| id as u32).collect();
        session.get_actor_mut(actor).plan = Some(CompactionPlan {
            options: self.options,
            is_manual: self.manual_task.is_some(),
            source: snapshot.clone(),
            tasks: reply.iter().map(to_ids).collect(),
            executed_tasks: Vec::new(),
        });
    }

    fn check_postcondition(&self, transition: &Transition) -> OracleResult {
        let planned = transition.reply.iter().flatten().map(|id| vec![id.clone()]).collect_vec();
        let required =
            compaction::list_required_fragments(transition.handle, &self.options, transition);
        let omitted = required.into_iter().map(to_row).find(|row| !planned.contains(row));
        let Some(omitted) = omitted.filter(|_| self.manual_task.is_none()) else { return Ok(()) };
        let call = Call::global("sum")
            .with_argument(list_task_fragments(transition.actor))
            .with_argument(Value::List(Vec::new()));
        let read = Read { call, shape: ResultShape::Values };
        Err(Violation::from_read(Symptom::NoEffect, read, Expected::Including(omitted), planned))
    }
}
