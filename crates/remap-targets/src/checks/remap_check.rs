//! Compares each subject's remap of one history with the model.
//!
//! A remap is correct if it accepts the history, returns the model's outcome for every address
//! alone and in any batch, does not depend on the order of groups, and reports correct metadata.

use std::cell::OnceCell;

use engine::{
    check::{CheckResult, CheckRun, PanicContext, expect_ok},
    finding::{Finding, FindingValue, Property},
};
use roaring::RoaringBitmap;

use super::{
    ChainNesting, ProbeConfig, QuerySet,
    metadata::check_fragment_set,
    queries::{DirectEntries, ExpectedResults},
};
use crate::{
    allocation::{check_reported_size, measure_allocation},
    history::{Address, Form, History, Outcome, Version},
    model::HistoryModel,
    subject::{Build, GroupInput, Input, Subject, Subjects},
};

/// Only histories with up to this many fragments and containers are checked for state shared between
/// remaps. The smallest histories are enough to expose it.
const MAX_INDEPENDENCE_ITEMS: usize = 4;
/// Only histories with up to this many fragments and containers are also built in reverse group order.
const MAX_REORDERED_ITEMS: usize = 1 << 12;

/// The kinds of the expected and the actual [`Outcome`] of a wrong lookup.
type MismatchKind = [&'static str; 2];

/// One history with its queries and their expected results.
pub struct RemapCheck<'a> {
    pub(super) history: &'a History,
    /// `None` if the history is a single version that is not wrapped in a chain.
    nesting: Option<&'a ChainNesting>,
    pub(super) groups: &'a [Vec<GroupInput>],
    reordered_groups: OnceCell<Vec<Vec<GroupInput>>>,
    pub(super) queries: &'a QuerySet,
    pub(super) expected_results: ExpectedResults,
}

/// A subject's remap, with its sizes in bytes directly after construction. Lookups may add to both.
struct BuiltRemap {
    remap: Box<dyn Subject>,
    reported_size: Option<usize>,
    allocated_size: usize,
}

/// Converts the groups of each version of `history` to the type that subjects take.
pub fn build_group_inputs(history: &History) -> Vec<Vec<GroupInput>> {
    let convert = |version: &Version| version.groups().iter().map(GroupInput::from).collect();
    history.0.iter().map(convert).collect()
}

impl<'a> RemapCheck<'a> {
    /// `model` and `groups` must be derived from `history`.
    pub fn new(
        history: &'a History,
        model: &HistoryModel,
        nesting: Option<&'a ChainNesting>,
        groups: &'a [Vec<GroupInput>],
        queries: &'a QuerySet,
    ) -> Self {
        let expected_results =
            queries.compute_expected(history, model, |version| version.form() == Form::Direct);
        Self {
            history,
            nesting,
            groups,
            reordered_groups: OnceCell::new(),
            queries,
            expected_results,
        }
    }

    /// Prepares the check of `history` and passes it to `action`.
    pub fn with_prepared<T>(
        history: &History,
        nesting: Option<&ChainNesting>,
        probing: &ProbeConfig,
        action: impl FnOnce(&RemapCheck) -> T,
    ) -> T {
        let (model, groups) = (HistoryModel::new(history), build_group_inputs(history));
        let queries = QuerySet::new(history, &model, probing);
        action(&RemapCheck::new(history, &model, nesting, &groups, &queries))
    }

    /// The groups of each version.
    pub fn groups(&self) -> &[Vec<GroupInput>] {
        self.groups
    }

    /// Returns the history in the type that subjects take.
    pub(super) fn build_input(&self) -> Input<'_> {
        self.build_input_from(self.groups, &self.expected_results.direct_maps)
    }

    /// Like [`Self::build_input`], with the groups of each version reversed.
    pub(super) fn build_reordered_input(&self) -> Input<'_> {
        let reversed = |groups: &Vec<GroupInput>| groups.iter().rev().cloned().collect();
        let groups =
            self.reordered_groups.get_or_init(|| self.groups.iter().map(reversed).collect());
        self.build_input_from(groups, &self.expected_results.direct_maps)
    }

    /// Passes `action` a history with the same old fragments, in which every row is deleted.
    pub(super) fn with_deleting_input<T>(&self, action: impl FnOnce(&Input) -> T) -> T {
        let delete_group =
            |group: &GroupInput| GroupInput { old: group.old.clone(), ..GroupInput::default() };
        let delete_entries =
            |entries: &DirectEntries| entries.iter().map(|&(from, _)| (from, None)).collect();
        let groups = Vec::from_iter(
            self.groups.iter().map(|groups| groups.iter().map(delete_group).collect()),
        );
        let maps = Vec::from_iter(self.expected_results.direct_maps.iter().map(delete_entries));
        action(&self.build_input_from(&groups, &maps))
    }

    fn build_input_from<'s>(
        &'s self,
        groups: &'s [Vec<GroupInput>],
        maps: &'s [DirectEntries],
    ) -> Input<'s> {
        let mut versions =
            self.history.0.iter().enumerate().map(|(index, version)| match version.form() {
                _ if let Version::Remove(ids) = version => {
                    let ids = ids.iter().map(|id| id.0).collect();
                    Input::WithRemovedFragments(Box::new(Input::Chained(Vec::new())), ids)
                }
                Form::Compact => Input::Compact(&groups[index]),
                Form::CompactWithLayout => Input::CompactWithLayout(&groups[index]),
                Form::Direct => Input::Direct(&maps[index]),
            });
        match self.nesting {
            Some(nesting) => nesting.apply(versions),
            None => versions.next().expect("a history without nesting has one version"),
        }
    }

    /// Runs every check on every subject. Findings get `tags`.
    pub fn run(&self, check_run: &mut CheckRun, tags: &[&'static str]) {
        check_run.verdict.addresses += self.queries.addresses.len() as u64;
        check_run.verdict.partial |= self.queries.is_sampled;
        let input = self.build_input();
        let affected = self.compute_affected_fragments();
        let container_count = self.history.containers() + self.history.removed_fragments().count();
        let item_count = container_count + self.history.layouts().count();
        let has_group_order =
            |version: &Version| version.groups().len() > 1 && version.form() != Form::Direct;
        let checks_group_order =
            item_count <= MAX_REORDERED_ITEMS && self.history.0.iter().any(has_group_order);
        for (subject, build) in check_run.get_resource::<Subjects>().iter() {
            let built = check_run.call_subject(subject, tags, |_| {
                let (remap, allocated_size) = measure_allocation(|| build(&input));
                let remap = expect_ok(remap)?;
                Ok(BuiltRemap { reported_size: remap.deep_size(), remap, allocated_size })
            });
            let Some(built) = built else { continue };
            let remap = &*built.remap;
            // These checks depend on `get`, so they would repeat a finding about it.
            if self.report_lookup_mismatches(check_run, subject, tags, remap) == 0 {
                check_run.call_subject(subject, tags, |context| self.check_batches(remap, context));
                check_run.call_subject(subject, tags, |context| self.check_columns(remap, context));
                check_run.call_subject(subject, tags, |context| self.check_sets(remap, context));
                if item_count <= MAX_INDEPENDENCE_ITEMS {
                    check_run.call_subject(subject, tags, |context| {
                        self.check_independence(build, remap, context)
                    });
                    check_run.call_subject(subject, tags, |_| self.check_equality(remap));
                }
                if checks_group_order {
                    check_run.call_subject(subject, tags, |context| {
                        let reordered = expect_ok(build(&self.build_reordered_input()))?;
                        self.check_lookups(
                            &*reordered,
                            Property::GroupOrder,
                            &mut Vec::new(),
                            context,
                        )
                    });
                }
            }
            self.check_metadata(check_run, subject, tags, &built, &affected, container_count);
        }
    }

    /// Checks `get`, and returns the number of passes that did not succeed. For a single version, each
    /// kind of mismatch is reported, so that one does not hide another.
    fn report_lookup_mismatches(
        &self,
        check_run: &mut CheckRun,
        subject: &'static str,
        tags: &[&'static str],
        remap: &dyn Subject,
    ) -> usize {
        let mut reported = Vec::new();
        let mut failure_count = 0;
        loop {
            let previous_count = reported.len();
            let result = check_run.call_subject(subject, tags, |context| {
                self.check_lookups(remap, Property::Get, &mut reported, context)
            });
            failure_count += usize::from(result.is_none());
            if reported.len() == previous_count || self.history.0.len() > 1 {
                return failure_count;
            }
        }
    }

    fn check_metadata(
        &self,
        check_run: &mut CheckRun,
        subject: &'static str,
        tags: &[&'static str],
        built: &BuiltRemap,
        affected: &RoaringBitmap,
        container_count: usize,
    ) {
        let remap = &*built.remap;
        check_run.call_subject(subject, tags, |_| {
            check_fragment_set(Property::AffectedFragments, affected, &remap.affected_fragments())
        });
        check_run.call_subject(subject, tags, |_| self.check_fully_deleted(remap));
        check_run.call_subject(subject, tags, |_| self.check_is_empty(remap));
        check_run.call_subject(subject, tags, |_| {
            let Some(size) = built.reported_size else { return Ok(()) };
            check_reported_size(size, built.allocated_size, container_count, self.history.0.len())?;
            self.check_compactness(remap, size, container_count)
        });
    }

    /// Fails at the first wrong lookup whose kind is not in `reported`, and adds that kind.
    fn check_lookups(
        &self,
        remap: &dyn Subject,
        property: Property,
        reported: &mut Vec<MismatchKind>,
        context: &mut PanicContext,
    ) -> CheckResult {
        for (&address, &expected) in
            self.queries.addresses.iter().zip(&self.expected_results.outcomes)
        {
            context.address = Some(address);
            let got = remap.get(address);
            if got == expected || reported.contains(&[expected.kind(), got.kind()]) {
                continue;
            }
            reported.push([expected.kind(), got.kind()]);
            // Later versions transform a wrong result, so only a single version has a stable symptom.
            check_outcome(property, expected, got).map_err(|finding| {
                if self.history.0.len() > 1 { finding.with_symptom("") } else { finding }
            })?;
        }
        Ok(())
    }

    /// A remap must equal one with the same input, and must differ from one that deletes a moved row.
    fn check_equality(&self, remap: &dyn Subject) -> CheckResult {
        let is_moved = |outcome: &Outcome| matches!(outcome, Outcome::Moved(_));
        let moves_rows = self.expected_results.outcomes.iter().any(is_moved);
        let expected = if remap.equals_built_from(&self.build_input()) == Some(false) {
            true
        } else if moves_rows
            && self.with_deleting_input(|input| remap.equals_built_from(input)) == Some(true)
        {
            false
        } else {
            return Ok(());
        };
        Err(Finding::new(
            Property::Equality,
            FindingValue::Flag(expected),
            FindingValue::Flag(!expected),
        ))
    }

    /// Looks up a moved row in a remap that deletes it, directly before looking it up in `remap`, and
    /// again before a new remap reuses that remap's memory.
    fn check_independence(
        &self,
        build: Build,
        remap: &dyn Subject,
        context: &mut PanicContext,
    ) -> CheckResult {
        let mut lookups = self.queries.addresses.iter().zip(&self.expected_results.outcomes);
        let Some((&address, &expected)) =
            lookups.find(|(_, outcome)| matches!(outcome, Outcome::Moved(_)))
        else {
            return Ok(());
        };
        context.address = Some(address);
        let look_up = |remap: &dyn Subject| {
            let mut batch = [Some(address.0)];
            remap.remap_in_place(&mut batch);
            let in_batch = batch[0].map_or(Outcome::Deleted, |to| Outcome::Moved(Address(to)));
            [in_batch, remap.get(address)]
        };
        let input = self.build_input();
        let deleting = expect_ok(self.with_deleting_input(build))?;
        let [_, interleaved, _] = [&*deleting, remap, &*deleting].map(look_up);
        drop(deleting);
        let rebuilt = look_up(&*expect_ok(build(&input))?);
        for got in interleaved.into_iter().chain(rebuilt) {
            check_outcome(Property::Independence, expected, got)?;
        }
        Ok(())
    }
}

/// Checks that the outcome `got` equals `expected`.
#[inline]
pub fn check_outcome(property: Property, expected: Outcome, got: Outcome) -> CheckResult {
    let symptom = match (expected, got) {
        _ if got == expected => return Ok(()),
        (Outcome::Moved(_), Outcome::Moved(_)) => "moved to the wrong address".to_owned(),
        _ => format!("{} instead of {}", got.kind(), expected.kind()),
    };
    Err(Finding::new(property, FindingValue::Outcome(expected), FindingValue::Outcome(got))
        .with_symptom(symptom))
}
