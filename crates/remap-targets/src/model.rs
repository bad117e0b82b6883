//! The reference model of a remap.
//!
//! An address is translated correctly if it gets the outcome defined here:
//!
//! - A group reads its old fragments in their listed order, offsets ascending, and writes the
//!   survivors in that order into its new fragments in their listed order.
//! - Any other row of an old fragment is deleted. Past the fragment's end an address is
//!   unaffected, except in the form `compact`, which has no row counts and treats it as deleted.
//! - A removal deletes every address of its fragments.
//! - Versions apply in order. A deleted row stays deleted, and an address that a version does not
//!   cover passes through it.
//!
//! The model lists the destination of each run of rows. Unlike the subjects, it never counts bits
//! or ranks a row, so it cannot share their bugs.

use itertools::Itertools;

use crate::history::{Address, Form, Group, History, Outcome, Version};

/// Consecutive addresses that one version deletes, or moves to consecutive addresses.
#[derive(Clone, Copy, Debug)]
pub struct MappedSpan {
    /// The first address.
    pub first: Address,
    /// The last address.
    pub last: Address,
    /// The new address of `first`, or `None` if the span is deleted.
    pub to: Option<Address>,
}

/// The expected outcomes for one version.
#[derive(Clone, Debug)]
pub struct VersionModel(Vec<MappedSpan>);

/// The expected outcomes for one history.
#[derive(Clone, Debug)]
pub struct HistoryModel(Vec<VersionModel>);

impl VersionModel {
    /// The model of a valid `version`.
    pub fn new(version: &Version) -> Self {
        let single = |&(first, to)| MappedSpan { first, last: first, to };
        let mut spans: Vec<_> = version.entries().iter().map(single).collect();
        for group in version.groups() {
            append_group_spans(group, version.form(), &mut spans);
        }
        for id in version.removed_fragments().iter().unique() {
            spans.push(MappedSpan { first: id.at(0), last: id.at(u32::MAX), to: None });
        }
        spans.sort_by_key(|span| span.first);
        Self(spans)
    }

    /// All addresses that the version affects, in ascending order.
    pub fn spans(&self) -> &[MappedSpan] {
        &self.0
    }

    /// Returns the outcome of `address` in this version.
    pub fn get(&self, address: Address) -> Outcome {
        match self.0.get(self.0.partition_point(|span| span.last < address)) {
            Some(span) if span.first <= address => match span.to {
                Some(to) => Outcome::Moved(Address(to.0 + (address.0 - span.first.0))),
                None => Outcome::Deleted,
            },
            _ => Outcome::Unaffected,
        }
    }
}

fn append_group_spans(group: &Group, form: Form, spans: &mut Vec<MappedSpan>) {
    let mut remaining_fragments = group.new.iter().map(|new| (new.id, 0..new.rows));
    let mut current_fragment = remaining_fragments.next();
    for old in &group.old {
        let mut push_span = |first, last, to| {
            spans.push(MappedSpan { first: old.id.at(first), last: old.id.at(last), to });
        };
        let mut next = 0;
        for run in old.survivors.runs() {
            if next < run.start {
                push_span(next, run.start - 1, None);
            }
            next = run.start;
            while next < run.end {
                let (id, free_offsets) = current_fragment
                    .as_mut()
                    .expect("the new fragments of a valid group hold all survivors");
                let rows = (run.end - next).min(free_offsets.end - free_offsets.start);
                if rows == 0 {
                    current_fragment = remaining_fragments.next();
                    continue;
                }
                push_span(next, next + rows - 1, Some(id.at(free_offsets.start)));
                next += rows;
                free_offsets.start += rows;
            }
        }
        if form == Form::Compact {
            push_span(next, u32::MAX, None);
        } else if next < old.rows {
            push_span(next, old.rows - 1, None);
        }
    }
}

impl HistoryModel {
    /// The model of a valid `history`.
    pub fn new(history: &History) -> Self {
        Self(history.0.iter().map(VersionModel::new).collect())
    }

    /// The versions, oldest first.
    pub fn versions(&self) -> &[VersionModel] {
        &self.0
    }

    /// Returns the outcome of `address` in the whole history.
    pub fn get(&self, address: Address) -> Outcome {
        self.trace_address(address, |_, _, _| {})
    }

    /// Like [`Self::get`], but calls `visit` for each version that the row reaches, with the version's
    /// index, the row's address before it, and the outcome in it.
    pub fn trace_address(
        &self,
        address: Address,
        mut visit: impl FnMut(usize, Address, Outcome),
    ) -> Outcome {
        let mut result = Outcome::Unaffected;
        for (index, version) in self.0.iter().enumerate() {
            let Some(current) = result.applied_to(address) else { break };
            let outcome = version.get(current);
            visit(index, current, outcome);
            if outcome != Outcome::Unaffected {
                result = outcome;
            }
        }
        result
    }
}
