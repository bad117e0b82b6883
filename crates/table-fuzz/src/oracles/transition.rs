//! What the oracles know about a step that has run.

use table::index::Row;

use crate::{
    arguments::Actor,
    model::{Session, Snapshot},
};

#[derive(Clone, Copy)]
pub struct Transition<'a> {
    pub actor: Actor,
    pub step_index: usize,
    /// The latest snapshot of the actor's branch before the step.
    pub latest: &'a Snapshot,
    /// The snapshot of the step's handle.
    pub handle: &'a Snapshot,
    /// The snapshot from which the step took its data, which is `latest` or `handle`.
    pub before: &'a Snapshot,
    /// The allowed state that the rows match, with the layout and system values of `before`.
    pub predicted: &'a Snapshot,
    /// That state with the layout and system values that Lance reports.
    pub observed: &'a Snapshot,
    /// What the step's request returned.
    pub reply: &'a [Row],
    /// The result of the operation's prerequisite read.
    pub prerequisite: &'a [Row],
    pub session: &'a Session,
    pub major_version: u64,
}

impl Transition<'_> {
    /// Whether another commit came between the step's handle and its commit.
    pub fn is_stale(&self) -> bool {
        self.handle.version != self.before.version
    }

    pub fn list_removed_fragments(&self) -> Vec<u32> {
        let removed = self.before.layout.list_fragments_not_in(&self.observed.layout);
        removed.iter().map(|fragment| fragment.id).collect()
    }
}
