//! Relations between the versions of a history, and whether Lance's default writer can produce it.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{FragmentId, Group, History, Version};

impl History {
    /// Whether an id denotes two fragments: it is written after it has appeared, or read twice.
    pub fn reuses_ids(&self) -> bool {
        let mut was_read = FxHashMap::default();
        self.0.iter().map(Version::groups).any(|groups| {
            let mut old = groups.iter().flat_map(|group| &group.old);
            let mut new = groups.iter().flat_map(|group| &group.new);
            old.any(|old| was_read.insert(old.id, true) == Some(true))
                || new.any(|new| was_read.insert(new.id, false).is_some())
        })
    }

    /// Whether every fragment is read with the row count that it was written with.
    pub fn row_counts_agree(&self) -> bool {
        let mut written = FxHashMap::default();
        self.0.iter().map(Version::groups).all(|groups| {
            let mut old = groups.iter().flat_map(|group| &group.old);
            let counts_agree =
                old.all(|old| written.remove(&old.id).is_none_or(|rows| rows == old.rows));
            written
                .extend(groups.iter().flat_map(|group| &group.new).map(|new| (new.id, new.rows)));
            counts_agree
        })
    }

    /// Whether a version reads a fragment that an earlier one wrote.
    pub fn moves_rows_again(&self) -> bool {
        let mut written = FxHashSet::default();
        self.0.iter().map(Version::groups).any(|groups| {
            let reads_written =
                groups.iter().flat_map(|group| &group.old).any(|old| written.contains(&old.id));
            written.extend(groups.iter().flat_map(|group| &group.new).map(|new| new.id));
            reads_written
        })
    }

    /// Describes a part of this history that Lance's default writer never produces, if it has one.
    pub fn beyond_stock_writer(&self) -> Option<&'static str> {
        let mut newest_written = None;
        for version in &self.0 {
            let groups = match version {
                Version::Map(_) => return Some("a manually built direct map"),
                Version::Remove(_) => continue,
                Version::Rewrite { groups, .. } => groups,
            };
            if groups.is_empty() {
                return Some("a version without groups");
            }
            if let Some(shape) = groups.iter().find_map(Group::find_non_default_shape) {
                return Some(shape);
            }
            let newest_read = groups.iter().flat_map(|group| &group.old).map(|old| old.id).max();
            let written = groups.iter().flat_map(|group| &group.new).map(|new| new.id);
            if written.clone().min() <= newest_read.max(newest_written) {
                return Some("a new fragment id below an older one");
            }
            newest_written = written.max();
        }
        if newest_written == Some(FragmentId::TOMBSTONE) {
            Some("the tombstone fragment id")
        } else if self.reuses_ids() {
            Some("a reused fragment id")
        } else if !self.row_counts_agree() {
            Some("a fragment whose row count changes")
        } else {
            None
        }
    }
}

impl Group {
    /// Whether the old fragments are listed by ascending id.
    pub fn reads_in_id_order(&self) -> bool {
        self.old.is_sorted_by_key(|old| old.id)
    }

    fn find_non_default_shape(&self) -> Option<&'static str> {
        let new_ids = self.new.iter().map(|new| u64::from(new.id.0));
        if self.old.is_empty() {
            Some("a group without old fragments")
        } else if !self.reads_in_id_order() {
            Some("old fragments out of id order")
        } else if self.old.iter().any(|old| old.survivors.is_empty()) {
            Some("an old fragment without survivors")
        } else if self.new.iter().any(|new| new.rows == 0) {
            Some("an empty new fragment")
        } else if new_ids.tuple_windows().any(|(id, next)| next != id + 1) {
            Some("new fragment ids that are not consecutive")
        } else {
            None
        }
    }
}
