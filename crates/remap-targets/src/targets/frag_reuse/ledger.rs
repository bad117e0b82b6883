//! Compares the ledger with the model: as index version 0, and as tagged transitions in any order.

use engine::{
    check::{CheckResult, CheckRun, PanicContext, expect_ok},
    finding::{Finding, FindingValue, Property},
};
use itertools::Itertools;
use lance_core::deepsize::DeepSizeOf;
use lance_table::format::pb::fragment_reuse_index_details::InlineContent;
use prost::Message;
use rand::{SeedableRng, seq::SliceRandom};
use strum::VariantArray;

use super::{
    check::FragReuseCheck,
    corruption::{self, LedgerCorruption},
    driver::{self, StoredHistory, TransitionSummary},
    lineage::{self, sort_by_lineage},
};
use crate::{
    allocation::{check_reported_size, measure_allocation},
    history::{Address, Form, Group, History, Version, recipe::Random},
    model::HistoryModel,
};

pub const LEDGER_SUBJECT: &str = "lance ledger";
pub const TAGGED_LEDGER_SUBJECT: &str = "lance tagged ledger";
const ACCEPTED_FEATURE: &str = "ledger: accepted";
const PARTITIONED_FEATURE: &str = "ledger: stable partition";

pub fn list_features() -> impl Iterator<Item = &'static str> {
    let corruptions = LedgerCorruption::VARIANTS.iter().map(<&str>::from);
    corruptions.chain(lineage::VIOLATIONS).chain([ACCEPTED_FEATURE, PARTITIONED_FEATURE])
}

/// The history as one ledger receives it.
pub struct LedgerInput {
    pub stored: StoredHistory,
    /// An encoded history of only the last group, without corruption. A transition has the same
    /// fingerprint in any history.
    pub reference: Vec<u8>,
    corruption: Option<LedgerCorruption>,
    partitioned: bool,
}

struct ExpectedMove {
    from: Address,
    /// `None` if the row is deleted.
    to: Option<Address>,
}

impl FragReuseCheck<'_> {
    pub fn build_ledger_input(&self, subject: &str, has_valid_lineage: bool) -> LedgerInput {
        let is_tagged = subject == TAGGED_LEDGER_SUBJECT;
        let mut content = self.content.clone();
        let last_group = content.legacy_versions.iter().flat_map(|version| &version.groups).last();
        let mut reference = InlineContent::default();
        reference.legacy_versions.push_mut(Default::default()).groups.extend(last_group.cloned());
        // One defect at a time, so that no other validation masks the one under test.
        let corruption = self.case.corruption.filter(|corruption| {
            has_valid_lineage
                && (is_tagged || !corruption.needs_transition())
                && corruption.apply_to_last_group(&mut content)
        });
        let last_index = self.case.versions.groups().count().checked_sub(1);
        let partitioned = (is_tagged && last_index.is_some())
            && corruption
                .and_then(LedgerCorruption::needs_partition)
                .unwrap_or(self.case.partitioned);
        let mut bytes = Vec::new();
        if is_tagged {
            let mut transitions =
                driver::convert_to_transitions(content).into_iter().enumerate().collect_vec();
            transitions.shuffle(&mut Random::seed_from_u64(self.case.probing.seed));
            for (index, transition) in transitions {
                bytes.extend(if Some(index) == last_index {
                    corruption::encode_transition(transition, partitioned, corruption)
                } else {
                    corruption::encode_transition(transition, false, None)
                });
            }
        } else {
            bytes = content.encode_to_vec();
        }
        let stored =
            corruption::store_content(bytes, is_tagged.into(), self.case.storage, corruption);
        LedgerInput { stored, reference: reference.encode_to_vec(), corruption, partitioned }
    }

    pub fn check_ledgers(&self, check_run: &mut CheckRun) {
        let lineage = sort_by_lineage(&self.case.versions);
        let moves =
            lineage.as_ref().map_or(Vec::new(), |groups| self.compute_expected_moves(groups));
        for subject in [LEDGER_SUBJECT, TAGGED_LEDGER_SUBJECT] {
            let input = self.build_ledger_input(subject, lineage.is_ok());
            let corruption_name = input.corruption.map(<&str>::from);
            let violation = match (&lineage, input.corruption) {
                (Err(violation), _) => Some(*violation),
                (Ok(_), Some(corruption)) if !corruption.is_tolerated() => corruption_name,
                (Ok(_), _) => None,
            };
            check_run.call_subject(
                subject,
                corruption_name.as_slice(),
                |context| match violation {
                    Some(_) if driver::decode_ledger(&input.stored).is_err() => Ok(()),
                    Some(violation) => {
                        Err(Finding::new(Property::RefusesInvalid, "an error", "a ledger")
                            .with_symptom(violation))
                    }
                    None => self.check_valid_ledger(subject, &input, &moves, context),
                },
            );
            if subject == TAGGED_LEDGER_SUBJECT {
                check_run.record_feature(corruption_name.or(violation).unwrap_or(ACCEPTED_FEATURE));
                if input.partitioned {
                    check_run.record_feature(PARTITIONED_FEATURE);
                }
            }
        }
    }

    /// Translates the queried addresses through `sorted_groups`, which are in lineage order.
    fn compute_expected_moves(&self, sorted_groups: &[&Group]) -> Vec<ExpectedMove> {
        let addresses = self.queries.addresses.iter().copied();
        // Lineage order differs from version order only if an id is read and later written.
        if !self.case.versions.reuses_ids() {
            let lookups = addresses.zip(&self.expected_results.outcomes);
            return lookups
                .map(|(from, outcome)| ExpectedMove { from, to: outcome.applied_to(from) })
                .collect();
        }
        let to_version = |&group: &&Group| Version::Rewrite {
            form: Form::CompactWithLayout,
            groups: vec![group.clone()],
        };
        let model = HistoryModel::new(&History(sorted_groups.iter().map(to_version).collect()));
        let max_count = self.case.probing.max_lookups as usize / sorted_groups.len().max(1);
        let translate = |from| ExpectedMove { from, to: model.get(from).applied_to(from) };
        addresses.take(max_count.max(1)).map(translate).collect()
    }

    fn check_valid_ledger(
        &self,
        subject: &str,
        input: &LedgerInput,
        moves: &[ExpectedMove],
        context: &mut PanicContext,
    ) -> CheckResult {
        let (ledger, allocated) = measure_allocation(|| driver::decode_ledger(&input.stored));
        let ledger = expect_ok(ledger)?;
        let expected = self.compute_expected_summary(subject, input);
        let got = driver::summarize_ledger(&ledger, &input.reference);
        if got != expected {
            let (expected, got) = (format!("{expected:?}"), format!("{got:?}"));
            return Err(Finding::new(Property::Consistent, expected, got).with_symptom("listing"));
        }
        if !input.partitioned && input.corruption != Some(LedgerCorruption::UnknownTransitionField)
        {
            for &ExpectedMove { from, to } in moves {
                context.address = Some(from);
                let got = driver::translate_address(&ledger, from.0).map(Address);
                if got != to {
                    return Err(Finding::new(
                        Property::Get,
                        FindingValue::Entry(to),
                        FindingValue::Entry(got),
                    ));
                }
            }
            context.address = None;
        }
        // Each transition has its own remap, and so its own hash table.
        let history = &self.case.versions;
        check_reported_size(
            ledger.deep_size_of(),
            allocated,
            history.containers(),
            history.groups().count(),
        )
    }

    /// Returns the expected result of [`driver::summarize_ledger`].
    fn compute_expected_summary(
        &self,
        subject: &str,
        input: &LedgerInput,
    ) -> (bool, Vec<TransitionSummary>) {
        let to_numbers =
            |id: u32, rows: u32, live_rows: u32| [id, rows, rows - live_rows].map(u64::from);
        let mut summaries = Vec::new();
        for (version, dataset_version) in self.case.versions.0.iter().zip(1..) {
            for Group { old, new } in version.groups() {
                summaries.push(TransitionSummary {
                    sources: old
                        .iter()
                        .map(|old| to_numbers(old.id.0, old.rows, old.survivors.len()))
                        .collect(),
                    destinations: new
                        .iter()
                        .map(|new| to_numbers(new.id.0, new.rows, new.rows))
                        .collect(),
                    legacy_version: (subject == LEDGER_SUBJECT).then_some(dataset_version),
                    partitioned: false,
                    matches_reference: false,
                });
            }
        }
        if let Some(last) = summaries.last_mut() {
            (last.partitioned, last.matches_reference) = (input.partitioned, !input.partitioned);
        }
        let omits_last = input.corruption == Some(LedgerCorruption::UnknownTransitionField);
        summaries.pop_if(|_| omits_last);
        summaries.sort();
        (omits_last || input.corruption == Some(LedgerCorruption::UnknownRecord), summaries)
    }
}
