//! The branches and actors of a running case.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use itertools::Itertools;

use super::{Applicable, SkipReason, Snapshot, TableRef};
use crate::{
    arguments::{Actor, CompactionOptions, IndexDefinition, PRIMARY_ACTOR},
    events::Event,
};

#[derive(Default)]
pub struct Session {
    /// The main branch, and then each branch and clone in order of creation.
    pub branches: Vec<BranchState>,
    pub actors: BTreeMap<Actor, ActorState>,
    pub has_cleaned_versions: bool,
    /// Whether a tagged fragment reuse index has been started. A restore does not undo that.
    pub has_tagged_reuse_index: bool,
    /// The values of `compact_remap` of the compactions that have failed. Such a request ends
    /// before it resets the remap mode in the table's configuration.
    pub failed_remap_modes: BTreeSet<bool>,
}

#[derive(Default)]
pub struct BranchState {
    pub latest: Rc<Snapshot>,
    /// Every stable row id that the branch has assigned.
    pub assigned_row_ids: BTreeSet<i64>,
    pub tagged_versions: Vec<u64>,
    /// The versions from which other branches start.
    pub fork_versions: Vec<u64>,
}

#[derive(Default)]
pub struct ActorState {
    pub branch: usize,
    /// The snapshot of its handle, unless that is unknown.
    pub snapshot: Option<Rc<Snapshot>>,
    pub plan: Option<CompactionPlan>,
    pub staged: Option<StagedSegments>,
}

pub struct CompactionPlan {
    pub options: CompactionOptions,
    pub is_manual: bool,
    pub source: Rc<Snapshot>,
    /// The fragment ids of each task.
    pub tasks: Vec<Vec<u32>>,
    /// The positions in `tasks` of those that are executed and not yet committed.
    pub executed_tasks: Vec<usize>,
}

pub struct StagedSegments {
    pub index: IndexDefinition,
    pub source: Rc<Snapshot>,
}

impl Session {
    pub fn get_primary_branch(&self) -> &BranchState {
        &self.branches[self.actors[&PRIMARY_ACTOR].branch]
    }

    pub fn get_actor_mut(&mut self, actor: Actor) -> &mut ActorState {
        self.actors.entry(actor).or_default()
    }

    /// Returns the plan of `owner`, if it was made on the branch `table_ref`.
    pub fn get_plan(&self, owner: Actor, table_ref: &TableRef) -> Applicable<&CompactionPlan> {
        let plan = self.actors.get(&owner).and_then(|state| state.plan.as_ref());
        plan.filter(|plan| plan.source.table_ref == *table_ref).ok_or(SkipReason::NothingPrepared)
    }

    /// Returns the segments of `owner`, if they were staged on the branch `table_ref`.
    pub fn get_staged(&self, owner: Actor, table_ref: &TableRef) -> Applicable<&StagedSegments> {
        let staged = self.actors.get(&owner).and_then(|state| state.staged.as_ref());
        staged
            .filter(|staged| staged.source.table_ref == *table_ref)
            .ok_or(SkipReason::NothingPrepared)
    }

    /// Forgets all plans and staged segments, whose files are gone.
    pub fn discard_prepared_work(&mut self) {
        for state in self.actors.values_mut() {
            (state.plan, state.staged) = (None, None);
        }
    }

    /// Adds a branch that starts at `source`, and moves `actor` to it.
    pub fn fork_branch(&mut self, actor: Actor, source: &Snapshot) {
        let ancestors =
            source.list_ancestors().take_while_inclusive(|older| !older.has_event(Event::Recreate));
        let rows = ancestors.flat_map(|older| older.rows.values());
        let assigned_row_ids = rows.map(|row| row.system_values.row_id).collect();
        self.branches[self.actors[&actor].branch].fork_versions.push(source.version);
        self.get_actor_mut(actor).branch = self.branches.len();
        self.branches.push(BranchState { assigned_row_ids, ..BranchState::default() });
    }
}
