//! Compares both fragment reuse indexes with the model.

use engine::{
    check::{CheckResult, CheckRun, PanicContext, expect_ok},
    finding::{Finding, FindingValue, Property},
};
use itertools::Itertools;
use lance_table::format::pb::fragment_reuse_index_details::InlineContent;
use prost::Message;
use roaring::RoaringBitmap;

use super::{
    FragReuseCase,
    driver::{self, ReuseIndex},
};
use crate::{
    allocation::{check_reported_size, measure_allocation},
    checks::{
        QuerySet, build_group_inputs, features,
        invariants::check_nulls_preserved,
        metadata::check_fragment_set,
        queries::{ExpectedResults, QueryBatch},
    },
    history::{Address, Version},
    model::HistoryModel,
    subject::GroupInput,
};

pub const COMPACT_SUBJECT: &str = "lance";
pub const MATERIALIZED_SUBJECT: &str = "lance materialized";
pub const FROM_MAPS_SUBJECT: &str = "lance from maps";

pub const WHOLE_FRAGMENT_TAG: &str = "set with a whole fragment";
const REUSED_ID_TAG: &str = "id read and written by one version";

pub const SINGLE_LOOKUP_METHOD: &str = "remap_row_id";
/// The methods that every subject implements itself.
const BASIC_METHODS: [&str; 2] = [SINGLE_LOOKUP_METHOD, "remap_row_ids_in_place"];
/// The methods on Arrow data, whose row ids may be null.
const ARROW_METHODS: [&str; 2] = ["remap_row_ids_array", "remap_row_ids_record_batch"];
/// The methods on sets, whose results are sorted and have no duplicates.
const SET_METHODS: [&str; 2] = ["remap_row_ids_roaring_tree_map", "remap_row_addrs_tree_map"];

/// One case with its encoding, its queries and their expected results.
pub struct FragReuseCheck<'a> {
    pub case: &'a FragReuseCase,
    pub groups: Vec<Vec<GroupInput>>,
    pub queries: QuerySet,
    pub expected_results: ExpectedResults,
    pub content: InlineContent,
}

/// Converts the groups of each version to the message that a table stores.
pub fn encode_groups(versions: &[Vec<GroupInput>]) -> InlineContent {
    let convert =
        |group: &GroupInput| driver::build_group(&group.survivors, &group.old, &group.new);
    driver::build_content(
        versions.iter().map(|groups| groups.iter().map(convert).collect()).collect(),
    )
}

fn reads_and_writes_same_id(version: &Version) -> bool {
    let groups = version.groups().iter();
    let old_ids: RoaringBitmap =
        groups.clone().flat_map(|group| &group.old).map(|old| old.id.0).collect();
    groups.flat_map(|group| &group.new).any(|new| old_ids.contains(new.id.0))
}

impl<'a> FragReuseCheck<'a> {
    pub fn new(case: &'a FragReuseCase) -> Self {
        let history = &case.versions;
        let (groups, model) = (build_group_inputs(history), HistoryModel::new(history));
        let queries = QuerySet::new(history, &model, &case.probing);
        let expected_results = queries.compute_expected(history, &model, |_| true);
        Self { case, content: encode_groups(&groups), groups, queries, expected_results }
    }

    pub fn run(&self, check_run: &mut CheckRun) {
        let history = &self.case.versions;
        features::record_layout_features(check_run, history, &self.groups, &self.case.probing);
        features::record_matching(check_run, features::CHAIN_FEATURES, [history].into_iter());
        check_run.verdict.addresses += self.queries.addresses.len() as u64;
        check_run.verdict.partial |= self.queries.is_sampled;
        let bytes = self.content.encode_to_vec();
        for subject in [COMPACT_SUBJECT, MATERIALIZED_SUBJECT, FROM_MAPS_SUBJECT] {
            self.check_index(check_run, subject, &bytes);
        }
        check_run.call_subject(COMPACT_SUBJECT, &[], |_| self.check_fragment_id_lists(&bytes));
        if let Some(corrupt_bytes) = self.encode_invalid_layout() {
            check_run.call_subject(COMPACT_SUBJECT, &[], |_| {
                match driver::build_compact_index(&corrupt_bytes) {
                    Ok(_) => Err(Finding::new(Property::RefusesInvalid, "an error", "an index")),
                    Err(_) => Ok(()),
                }
            });
        }
        self.check_ledgers(check_run);
    }

    fn check_index(&self, check_run: &mut CheckRun, subject: &'static str, bytes: &[u8]) {
        let history = &self.case.versions;
        let is_from_maps = subject == FROM_MAPS_SUBJECT;
        let built = check_run.call_subject(subject, &[], |_| {
            let (index, allocated) = measure_allocation(|| match subject {
                COMPACT_SUBJECT => driver::build_compact_index(bytes),
                _ => driver::build_materialized_index(
                    bytes,
                    &self.expected_results.direct_maps,
                    is_from_maps,
                ),
            });
            Ok((expect_ok(index)?, allocated))
        });
        let Some((index, allocated)) = built else { return };
        check_run.call_subject(subject, &[], |_| {
            check_reported_size(
                driver::get_index_size(&index),
                allocated,
                history.containers(),
                history.0.len(),
            )
        });
        // An index from maps shares all its other code with the compact index.
        let mut methods = BASIC_METHODS.to_vec();
        if !is_from_maps {
            methods.extend(ARROW_METHODS.into_iter().chain(SET_METHODS));
        }
        check_run.call_subject(subject, &[], |context| {
            methods.into_iter().try_for_each(|method| self.check_batches(&index, method, context))
        });
        check_run.call_subject(subject, &[], |_| self.check_is_empty(&index, subject));
        if is_from_maps {
            return;
        }
        let tags =
            Vec::from_iter(history.0.iter().any(reads_and_writes_same_id).then_some(REUSED_ID_TAG));
        check_run.call_subject(subject, &tags, |_| {
            let got = driver::remap_coverage(&index, &self.case.list_covered_ids());
            check_fragment_set(Property::Coverage, &self.compute_expected_coverage(), &got)
        });
        if self.case.remaps_null_id {
            for method in ARROW_METHODS {
                check_run.call_subject(subject, &[], |_| {
                    let remapped =
                        driver::remap_null_id(&index, method, self.get_null_slot_value());
                    check_nulls_preserved(&remapped).map_err(|finding| finding.with_symptom(method))
                });
            }
        }
        if self.case.remaps_whole_fragment {
            check_run.call_subject(subject, &[WHOLE_FRAGMENT_TAG], |context| {
                self.check_whole_fragment(&index, context)
            });
        }
    }

    /// Encodes the history with the case's corruption, if the compact index must reject that.
    pub fn encode_invalid_layout(&self) -> Option<Vec<u8>> {
        let corruption =
            self.case.corruption.filter(|corruption| corruption.invalidates_layout())?;
        let mut content = self.content.clone();
        corruption.apply_to_last_group(&mut content).then(|| content.encode_to_vec())
    }

    fn check_fragment_id_lists(&self, bytes: &[u8]) -> CheckResult {
        let to_set = |ids: &[u64]| ids.iter().copied().sorted_unstable().dedup().collect_vec();
        let get_id = |&(id, _): &(u32, u32)| u64::from(id);
        let (mut expected, mut all_new_ids) = (Vec::new(), Vec::new());
        for (groups, dataset_version) in self.groups.iter().zip(1..) {
            let old_ids = groups.iter().flat_map(|group| &group.old).map(get_id).collect_vec();
            let new_ids = groups.iter().flat_map(|group| &group.new).map(get_id).collect_vec();
            all_new_ids.extend(&new_ids);
            expected.extend([vec![dataset_version], old_ids, new_ids.clone(), to_set(&new_ids)]);
        }
        expected.push(to_set(&all_new_ids));
        let got = driver::list_fragment_ids(bytes);
        if got == expected {
            return Ok(());
        }
        Err(Finding::new(Property::Consistent, format!("{expected:?}"), format!("{got:?}"))
            .with_symptom("inventory"))
    }

    /// Returns the expected result of `method` for `batch`.
    pub fn compute_expected_batch(&self, method: &str, batch: &QueryBatch) -> Vec<Option<u64>> {
        let entries = batch.iter_expected(&self.expected_results.outcomes);
        if SET_METHODS.contains(&method) {
            entries.filter(Option::is_some).sorted().dedup().collect()
        } else {
            entries.collect()
        }
    }

    fn check_batches<'s>(
        &'s self,
        index: &ReuseIndex,
        method: &'static str,
        context: &mut PanicContext<'s>,
    ) -> CheckResult {
        context.tags = vec![method];
        for batch in &self.queries.batches {
            context.batch = &batch.entries;
            let expected = self.compute_expected_batch(method, batch);
            let got = driver::remap_batch(index, method, &batch.entries);
            if got == expected {
                continue;
            }
            let mismatch_index =
                expected.iter().zip(&got).take_while(|(left, right)| left == right).count();
            let get_entry = |entries: &[Option<u64>]| {
                entries.get(mismatch_index).copied().flatten().map(Address)
            };
            // An index into a resulting set does not identify an input row.
            context.address = get_entry(&batch.entries).filter(|_| !SET_METHODS.contains(&method));
            let property =
                if method == SINGLE_LOOKUP_METHOD { Property::Get } else { Property::RemapInPlace };
            let (expected, got) =
                (FindingValue::Entry(get_entry(&expected)), FindingValue::Entry(get_entry(&got)));
            return Err(Finding::new(property, expected, got).with_symptom(method));
        }
        Ok(())
    }

    fn check_is_empty(&self, index: &ReuseIndex, subject: &str) -> CheckResult {
        let has_entries =
            self.expected_results.direct_maps.iter().any(|entries| !entries.is_empty());
        let must_be_empty = !has_entries
            && (subject != COMPACT_SUBJECT || self.case.versions.groups().next().is_none());
        let got = driver::is_index_empty(index);
        if got && has_entries || !got && must_be_empty {
            return Err(Finding::new(
                Property::IsEmpty,
                FindingValue::Flag(!got),
                FindingValue::Flag(got),
            ));
        }
        Ok(())
    }

    /// An index covers a group's new fragments if it covered all of the old ones.
    fn compute_expected_coverage(&self) -> RoaringBitmap {
        let mut covered: RoaringBitmap = self.case.list_covered_ids().into_iter().collect();
        for groups in self.case.versions.0.iter().map(Version::groups) {
            let covered_groups = groups.iter().filter(|group| {
                !group.old.is_empty() && group.old.iter().all(|old| covered.contains(old.id.0))
            });
            let new_ids =
                covered_groups.flat_map(|group| &group.new).map(|new| new.id.0).collect_vec();
            for old in groups.iter().flat_map(|group| &group.old) {
                covered.remove(old.id.0);
            }
            covered.extend(new_ids);
        }
        covered
    }

    /// Returns the old and new address of the first queried row that is not deleted.
    pub fn find_first_survivor(&self) -> Option<(Address, Address)> {
        let mut lookups = self.queries.addresses.iter().zip(&self.expected_results.outcomes);
        lookups.find_map(|(&address, outcome)| Some((address, outcome.applied_to(address)?)))
    }

    /// Returns the value in the Arrow slot of a null row id: an address that would survive.
    pub fn get_null_slot_value(&self) -> u64 {
        self.find_first_survivor().map_or(0, |(from, _)| from.0)
    }

    fn check_whole_fragment(&self, index: &ReuseIndex, context: &mut PanicContext) -> CheckResult {
        let Some((from, to)) = self.find_first_survivor() else { return Ok(()) };
        context.address = Some(from);
        if driver::remapped_fragment_contains(index, from.fragment().0, to.0) {
            return Ok(());
        }
        Err(Finding::new(
            Property::RemapInPlace,
            FindingValue::Entry(Some(to)),
            FindingValue::Entry(None),
        )
        .with_symptom(WHOLE_FRAGMENT_TAG))
    }
}
