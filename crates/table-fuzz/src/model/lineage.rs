//! The ancestors of a snapshot, and their events.

use super::{LogicalTime, Snapshot};
use crate::events::Event;

impl Snapshot {
    /// Lists this snapshot and its ancestors, newest first.
    pub fn list_ancestors(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |snapshot| snapshot.parent.as_deref())
    }

    /// Lists this snapshot and its ancestors that are newer than `time`.
    pub fn list_ancestors_since(&self, time: LogicalTime) -> impl Iterator<Item = &Self> {
        self.list_ancestors().take_while(move |snapshot| snapshot.time > time)
    }

    pub fn list_events_since(&self, time: LogicalTime) -> impl Iterator<Item = Event> {
        self.list_ancestors_since(time).flat_map(|snapshot| snapshot.events.iter().copied())
    }

    /// Whether the step that created this snapshot had `event`.
    pub fn has_event(&self, event: Event) -> bool {
        self.events.contains(&event)
    }

    /// Whether this snapshot or an ancestor has `event`.
    pub fn has_had(&self, event: Event) -> bool {
        self.list_ancestors().any(|snapshot| snapshot.has_event(event))
    }
}
