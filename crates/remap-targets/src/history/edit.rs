//! Edits that simplify a history and keep it valid. Shrinking tries them in the order given.

use std::ops::Range;

pub use engine::edit::{Edit, build_removal_edits as cuts, edit, list_removal_ranges as removals};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Form, FragmentId, Group, History, NewFragment, Offsets, OldFragment, Version};

/// Items of longer lists are only removed, not edited, to bound the number of edits per round.
const MAX_EDITED_ITEMS: usize = 16;

/// Converts `edits` of a part into edits of a whole. `apply` runs a part's edit on the whole.
pub fn lifted<Whole, Part: 'static>(
    edits: Vec<Edit<Part>>,
    apply: impl Fn(&mut Whole, &dyn Fn(&mut Part)) + Copy + 'static,
) -> impl Iterator<Item = Edit<Whole>> {
    edits.into_iter().map(move |change| edit(move |whole| apply(whole, &change)))
}

impl History {
    /// Returns edits that each simplify the history. `suspects` are the fragments that the
    /// mistranslated row passes through, each with the index of the version that reads it.
    pub fn edits(&self, suspects: &[(usize, FragmentId)]) -> Vec<Edit<Self>> {
        let mut edits = Vec::new();
        for &(version, id) in suspects.iter().take(MAX_EDITED_ITEMS) {
            edits.push(edit(move |history: &mut Self| history.retain_fragment_group(version, id)));
        }
        edits.extend(cuts(self.0.len(), |history: &mut Self| &mut history.0));
        edits.push(edit(|history: &mut Self| history.for_each_group(Group::truncate_to_one_row)));
        for (index, version) in iter_editable(&self.0) {
            edits.extend(lifted(version.build_edits(), move |history: &mut Self, change| {
                change(&mut history.0[index])
            }));
        }
        edits.push(edit(Self::reconcile_row_counts));
        edits.extend(self.build_renumbering_edits());
        // A history that the default writer can produce must not shrink to one that it cannot.
        let counts_agree = self.row_counts_agree();
        let repaired = lifted(edits, move |history: &mut Self, change| {
            change(history);
            history.for_each_group(Group::resize_new_fragments);
            if counts_agree {
                history.reconcile_row_counts();
            }
        });
        repaired.collect()
    }

    fn for_each_group(&mut self, change: impl FnMut(&mut Group)) {
        self.0.iter_mut().flat_map(Version::groups_mut).for_each(change);
    }

    fn retain_fragment_group(&mut self, version: usize, id: FragmentId) {
        self.0 = vec![self.0.swap_remove(version)];
        if let Version::Rewrite { groups, .. } = &mut self.0[0] {
            groups.retain(|group| group.old.iter().any(|old| old.id == id));
        }
    }

    fn reconcile_row_counts(&mut self) {
        let mut written = FxHashMap::default();
        for groups in self.0.iter_mut().map(Version::groups_mut) {
            for group in groups.iter_mut() {
                for old in &mut group.old {
                    if let Some(rows) = written.remove(&old.id).filter(|&rows| rows != old.rows) {
                        old.survivors = old.survivors.without_rows(rows..u32::MAX);
                        old.rows = rows;
                    }
                }
                group.resize_new_fragments();
            }
            written
                .extend(groups.iter().flat_map(|group| &group.new).map(|new| (new.id, new.rows)));
        }
    }

    /// Lists each fragment id once, in order of first appearance.
    fn list_fragment_ids(&self) -> Vec<FragmentId> {
        let list_version_ids = |version: &Version| {
            let groups = version.groups().iter();
            let old = groups.clone().flat_map(|group| &group.old).map(|old| old.id);
            let new = groups.flat_map(|group| &group.new).map(|new| new.id);
            let entries = version.entries().iter().flat_map(|&(from, to)| [Some(from), to]);
            let mapped = entries.flatten().map(|address| address.fragment());
            old.chain(new)
                .chain(mapped)
                .chain(version.removed_fragments().iter().copied())
                .collect_vec()
        };
        self.0.iter().flat_map(list_version_ids).unique().collect()
    }

    fn build_renumbering_edits(&self) -> Vec<Edit<Self>> {
        let ids = self.list_fragment_ids();
        let number_ids = |ids: &mut dyn Iterator<Item = &FragmentId>| -> FxHashMap<_, _> {
            ids.copied().zip((0..).map(FragmentId)).collect()
        };
        let by_appearance = number_ids(&mut ids.iter());
        // Once the ids are numbered in order of appearance, no other numbering is simpler.
        if by_appearance.iter().all(|(from, to)| from == to) {
            return vec![edit(Self::assign_unique_ids)];
        }
        let mut numberings = vec![by_appearance, number_ids(&mut ids.iter().sorted())];
        let lowest_free =
            (0..).find(|&id| ids.len() > MAX_EDITED_ITEMS || !ids.contains(&FragmentId(id)));
        for (_, &id) in iter_editable(&ids) {
            let power = id.0.checked_ilog2().map(|bits| 1 << bits);
            let lower = [lowest_free, Some(id.0 / 2), power].into_iter().flatten().map(FragmentId);
            let unused = lower.filter(|to| *to < id && !ids.contains(to));
            numberings.extend(unused.map(|to| FxHashMap::from_iter([(id, to)])));
        }
        let build_renumbering_edits = numberings
            .into_iter()
            .map(|new_ids| edit(move |history: &mut Self| history.renumber_fragments(&new_ids)));
        build_renumbering_edits.chain([edit(Self::assign_unique_ids)]).collect()
    }

    fn renumber_fragments(&mut self, new_ids: &FxHashMap<FragmentId, FragmentId>) {
        let renamed = |id| new_ids.get(&id).copied().unwrap_or(id);
        self.for_each_group(|group| {
            group.old.iter_mut().for_each(|old| old.id = renamed(old.id));
            group.new.iter_mut().for_each(|new| new.id = renamed(new.id));
        });
        for version in &mut self.0 {
            if let Version::Remove(ids) = version {
                ids.iter_mut().for_each(|id| *id = renamed(*id));
            }
            let Version::Map(entries) = version else { continue };
            for address in
                entries.iter_mut().flat_map(|(from, to)| [Some(from), to.as_mut()]).flatten()
            {
                *address = renamed(address.fragment()).at(address.offset());
            }
        }
    }

    /// Gives every fragment a unique id, as Lance does.
    fn assign_unique_ids(&mut self) {
        let mut unused_ids = (0..).map(FragmentId);
        let mut live = FxHashMap::default();
        for groups in self.0.iter_mut().map(Version::groups_mut) {
            for old in groups.iter_mut().flat_map(|group| &mut group.old) {
                old.id = live.remove(&old.id).or_else(|| unused_ids.next()).unwrap_or(old.id);
            }
            for (new, id) in groups.iter_mut().flat_map(|group| &mut group.new).zip(&mut unused_ids)
            {
                live.insert(std::mem::replace(&mut new.id, id), id);
            }
        }
    }
}

fn iter_editable<T>(items: &[T]) -> impl Iterator<Item = (usize, &T)> {
    let count = if items.len() <= MAX_EDITED_ITEMS { items.len() } else { 0 };
    items[..count].iter().enumerate()
}

impl Version {
    fn groups_mut(&mut self) -> &mut [Group] {
        match self {
            Self::Rewrite { groups, .. } => groups,
            Self::Map(_) | Self::Remove(_) => &mut [],
        }
    }

    fn build_edits(&self) -> Vec<Edit<Self>> {
        let length = self.groups().len() + self.entries().len() + self.removed_fragments().len();
        let remove_range = |part: Range<usize>| {
            edit(move |version| match version {
                Self::Rewrite { groups, .. } => drop(groups.drain(part.clone())),
                Self::Map(entries) => drop(entries.drain(part.clone())),
                Self::Remove(ids) => drop(ids.drain(part.clone())),
            })
        };
        let mut edits: Vec<_> = removals(length).map(remove_range).collect();
        for (index, group) in iter_editable(self.groups()) {
            edits.extend(lifted(group.build_edits(), move |version: &mut Self, change| {
                change(&mut version.groups_mut()[index])
            }));
        }
        edits.push(edit(|version| {
            if let Self::Rewrite { form, .. } = version {
                *form = Form::CompactWithLayout;
            }
        }));
        edits.push(edit(Self::convert_entry_to_compaction));
        edits
    }

    /// Converts a map with one move into a compaction that writes up to the same offset.
    fn convert_entry_to_compaction(&mut self) {
        let &[(from, Some(to))] = self.entries() else { return };
        let rows = to.offset().saturating_add(1);
        let old = OldFragment {
            id: from.fragment(),
            rows,
            survivors: (0..rows).into(),
            run_compressed: true,
        };
        let group = Group { old: vec![old], new: vec![NewFragment { id: to.fragment(), rows }] };
        *self = Self::Rewrite { form: Form::CompactWithLayout, groups: vec![group] };
    }
}

impl Group {
    fn build_edits(&self) -> Vec<Edit<Self>> {
        let mut edits: Vec<_> = removals(self.old.len())
            .map(|part| edit(move |group: &mut Self| group.remove_old_fragments(part.clone())))
            .collect();
        edits.extend(cuts(self.new.len(), |group: &mut Self| &mut group.new));
        for (index, old) in iter_editable(&self.old) {
            // A fragment without rows is an edge case, not a simplification.
            let parts = removals(old.rows as usize).filter(|rows| rows.len() < old.rows as usize);
            edits.extend(parts.map(|rows| {
                let rows = rows.start as u32..rows.end as u32;
                edit(move |group: &mut Self| group.remove_rows(index, rows.clone()))
            }));
            let edit_old = |change: fn(&mut OldFragment)| {
                edit(move |group: &mut Self| change(&mut group.old[index]))
            };
            edits.push(edit_old(|old| old.survivors = (0..old.rows).into()));
            edits.push(edit_old(|old| old.survivors = (0..old.survivors.len()).into()));
            edits.push(edit_old(|old| old.run_compressed = false));
            // Run containers make Lance keep the Roaring form after the fragment is truncated.
            edits.push(edit_old(|old| {
                old.run_compressed |= old.rows > old.survivors.end();
                old.rows = old.survivors.end().max(old.rows.min(1));
            }));
        }
        edits.push(edit(|group: &mut Self| group.old.sort_by_key(|old| old.id)));
        edits.push(edit(Self::merge_old_fragments));
        edits.push(edit(Self::fill_empty_new_fragments));
        edits
    }

    fn truncate_to_one_row(&mut self) {
        for old in &mut self.old {
            (old.rows, old.survivors, old.run_compressed) = (1, Offsets::from(0..1), false);
        }
    }

    /// Replaces the old fragments by one that has the same total number of survivors.
    fn merge_old_fragments(&mut self) {
        if let (Ok(rows), 2..) = (u32::try_from(self.surviving_rows()), self.old.len()) {
            self.old.truncate(1);
            (self.old[0].rows, self.old[0].survivors) = (rows, (0..rows).into());
        }
    }

    /// Adds a row to each empty new fragment, because the default writer produces none.
    fn fill_empty_new_fragments(&mut self) {
        let Some(old) = self.old.last_mut() else { return };
        for new in self.new.iter_mut().filter(|new| new.rows == 0) {
            let Some(rows) = old.rows.checked_add(1) else { return };
            old.survivors =
                old.survivors.runs().iter().cloned().chain(Some(old.rows..rows)).collect();
            (old.rows, new.rows) = (rows, 1);
        }
    }

    fn count_survivors_before(&self, index: usize) -> u64 {
        self.old[..index].iter().map(|old| u64::from(old.survivors.len())).sum()
    }

    fn remove_old_fragments(&mut self, part: Range<usize>) {
        self.remove_written_rows(
            self.count_survivors_before(part.start)..self.count_survivors_before(part.end),
        );
        self.old.drain(part);
    }

    fn remove_rows(&mut self, index: usize, rows: Range<u32>) {
        let old = &self.old[index];
        let rank = |offset| {
            self.count_survivors_before(index)
                + u64::from(old.survivors.without_rows(offset..u32::MAX).len())
        };
        self.remove_written_rows(rank(rows.start)..rank(rows.end));
        let old = &mut self.old[index];
        old.rows -= rows.end - rows.start;
        old.survivors = old.survivors.without_rows(rows);
    }

    /// Removes the written rows at `positions` from the new fragments. The other rows stay in their
    /// fragments.
    fn remove_written_rows(&mut self, positions: Range<u64>) {
        let mut start = 0;
        self.new.retain_mut(|new| {
            let end = start + u64::from(new.rows);
            let removed = end.min(positions.end).saturating_sub(start.max(positions.start));
            start = end;
            new.rows -= removed as u32;
            removed == 0 || new.rows > 0
        });
    }

    /// Resizes the new fragments to hold exactly the survivors, if they can.
    fn resize_new_fragments(&mut self) {
        let surviving = self.surviving_rows();
        self.remove_written_rows(surviving..u64::MAX);
        let mut unassigned = surviving - self.written_rows();
        if unassigned > 0 && self.new.is_empty() {
            let id = self.old.iter().map(|old| old.id.0.wrapping_add(1)).max();
            self.new.push(NewFragment { id: FragmentId(id.unwrap_or(0)), rows: 0 });
        }
        for new in self.new.iter_mut().rev() {
            let added = unassigned.min(u64::from(u32::MAX - new.rows));
            new.rows += added as u32;
            unassigned -= added;
        }
    }
}
