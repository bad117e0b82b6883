//! `decode`: passes corrupt and raw bytes to the decoders of histories and of partition counts.
//!
//! A decoder may reject any input. What it accepts must have a bounded size and be consistent.

mod agreement;
mod counts;
mod recipe;

use engine::{
    case::Case,
    check::{CheckResult, CheckRun, PanicContext, expect_ok},
    edit::{Edit, build_removal_edits, edit},
    explanation::Explanation,
    finding::{Finding, FindingValue, Property},
    validation::{ValidationError, check_limit},
};
use lance_core::utils::stable_partition::CountsMatrix;
use lance_table::{
    format::pb::fragment_reuse_index_details::InlineContent,
    system_index::frag_reuse::ledger::{FragReuseLedger, Mapping, Transition},
};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::frag_reuse::{self, driver, encode_groups};
use crate::{
    allocation::measure_allocation,
    checks::{build_group_inputs, explain_history, invariants::check_allocation_limit},
    codegen::{self, quote::append_driver_items},
    history::{Address, FragmentId, History, edit::lifted, recipe::decode},
    model::HistoryModel,
    subject::recorded_history,
};

const MAX_BYTES: usize = 1 << 20;
/// An input up to this length is too short to be a history, so it seeds a corrupted one.
const MAX_SEED_BYTES: usize = 8;
/// A decoded value may occupy this many bytes per input byte, plus [`BASE_ALLOCATION_BYTES`].
const MAX_ALLOCATION_FACTOR: usize = 256;
const BASE_ALLOCATION_BYTES: usize = 1 << 12;
/// The number of sources checked per transition, and of transitions that start a full translation.
const LEDGER_SAMPLE_SIZE: usize = 16;
/// Shrinking removes groups from this many versions.
const MAX_EDITED_VERSIONS: usize = 8;

/// The index versions that a ledger can read.
const LEDGER_VERSIONS: [i32; 2] = [0, 1];

const INDEX_SUBJECT: &str = "lance";
const LEDGER_SUBJECT: &str = "lance ledger";
const COUNTS_SUBJECT: &str = "lance counts";

const HISTORY_ACCEPTED: &str = "history accepted";
const LEDGER_ACCEPTED: &str = "ledger accepted";
const COUNTS_ACCEPTED: &str = "counts accepted";
const ALL_REJECTED: &str = "refused by all";

/// A case of the target `decode`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DecodeCase {
    #[serde(serialize_with = "serialize_hex", deserialize_with = "deserialize_hex")]
    bytes: Vec<u8>,
}

fn serialize_hex<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&hex::encode(bytes))
}

fn deserialize_hex<'a, D: serde::Deserializer<'a>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    hex::decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

impl DecodeCase {
    /// Returns the value that `decoder` accepts, after checking its size against that of the input.
    fn decode_bounded<T>(
        &self,
        decoder: impl FnOnce(&[u8]) -> lance_core::Result<T>,
    ) -> CheckResult<Option<T>> {
        let (decoded, allocated) = measure_allocation(|| decoder(&self.bytes).ok());
        // Rejections are not checked: the first error may allocate global state for backtraces.
        if decoded.is_some() {
            let limit = BASE_ALLOCATION_BYTES + MAX_ALLOCATION_FACTOR * self.bytes.len();
            check_allocation_limit(allocated, limit, "bytes")?;
        }
        Ok(decoded)
    }

    /// Checks that an accepted history is valid and matches its model, and returns it.
    fn check_index(
        &self,
        context: &mut PanicContext,
        compared_count: &mut u64,
    ) -> CheckResult<Option<History>> {
        let Some(index) = self.decode_bounded(driver::build_compact_index)? else {
            return Ok(None);
        };
        let details = expect_ok(driver::decode_details(&self.bytes))?;
        let history = recorded_history(&details).map_err(|error| {
            let message = format!("an index, though {error}");
            Finding::from_message(Property::RefusesInvalid, "an error", &message)
        })?;
        let model = HistoryModel::new(&history);
        let addresses = agreement::select_addresses(&history, &model);
        for (&address, got) in addresses.iter().zip(agreement::remap_addresses(&index, &addresses))
        {
            context.address = Some(address);
            let expected = model.get(address).applied_to(address);
            if got != expected {
                return Err(Finding::new(
                    Property::Get,
                    FindingValue::Entry(expected),
                    FindingValue::Entry(got),
                ));
            }
        }
        *compared_count += addresses.len() as u64;
        Ok(Some(history))
    }

    /// Checks the ledger of each index version, and returns whether the newest accepts the bytes.
    fn check_ledgers(&self, context: &mut PanicContext) -> CheckResult<bool> {
        let mut ledgers = Vec::new();
        for version in LEDGER_VERSIONS {
            ledgers.push(self.decode_bounded(|bytes| {
                driver::decode_ledger(&driver::store_inline(bytes, version))
            })?);
        }
        for ledger in ledgers.iter().flatten() {
            check_ledger_consistency(ledger, context)?;
        }
        Ok(ledgers.last().is_some_and(Option::is_some))
    }

    /// Checks the partition counts, and returns whether the bytes are valid counts.
    fn check_counts(&self) -> CheckResult<bool> {
        let decoded = self.decode_bounded(CountsMatrix::decode)?;
        let Some(matrix) = decoded.filter(|matrix| matrix.validate().is_ok()) else {
            return Ok(false);
        };
        if counts::are_counts_consistent(&matrix, &self.bytes) {
            return Ok(true);
        }
        Err(Finding::new(Property::Consistent, "consistent counts", format!("{matrix:?}"))
            .with_symptom("counts"))
    }

    /// Returns the history that the bytes encode, if they encode a valid one.
    fn decode_history(&self) -> Option<History> {
        recorded_history(&driver::decode_details(&self.bytes).ok()?).ok()
    }

    /// Returns edits that remove whole messages, which keeps the enclosing length prefixes valid.
    fn build_message_edits(&self) -> Vec<Edit<Self>> {
        let Ok(content) = InlineContent::decode(&*self.bytes) else { return Vec::new() };
        let mut removals: Vec<Edit<InlineContent>> = Vec::new();
        removals.extend(build_removal_edits(
            content.legacy_versions.len(),
            |content: &mut InlineContent| &mut content.legacy_versions,
        ));
        removals.extend(build_removal_edits(
            content.transitions.len(),
            |content: &mut InlineContent| &mut content.transitions,
        ));
        for (index, version) in content.legacy_versions.iter().enumerate().take(MAX_EDITED_VERSIONS)
        {
            removals.extend(build_removal_edits(
                version.groups.len(),
                move |content: &mut InlineContent| &mut content.legacy_versions[index].groups,
            ));
        }
        let content = std::rc::Rc::new(content);
        let to_case_edit = |remove: Edit<InlineContent>| {
            let original = content.clone();
            edit(move |case: &mut Self| {
                let mut content = InlineContent::clone(&original);
                remove(&mut content);
                case.bytes = content.encode_to_vec();
            })
        };
        removals.into_iter().map(to_case_edit).collect()
    }
}

/// Checks that each transition is the consumer of its sources, and moves their first and last rows
/// into its own destinations.
fn check_ledger_consistency(ledger: &FragReuseLedger, context: &mut PanicContext) -> CheckResult {
    // A full translation can pass through every transition, so only some transitions start one.
    let translation_stride = ledger.transitions().len().div_ceil(LEDGER_SAMPLE_SIZE);
    for (index, transition) in ledger.transitions().iter().enumerate() {
        let sources = transition.sources().iter().filter(|source| source.physical_rows > 0);
        for source in sources.take(LEDGER_SAMPLE_SIZE) {
            for offset in [0, source.physical_rows as u32 - 1] {
                let address = FragmentId(source.id as u32).at(offset);
                context.address = Some(address);
                if !maps_into_destinations(transition, address)
                    || ledger.consumer(address.fragment().0) != Some(index)
                {
                    let expected = "a row of the transition's destinations";
                    return Err(Finding::new(Property::Consistent, expected, "another row")
                        .with_symptom("ledger"));
                }
                if index % translation_stride == 0 {
                    driver::translate_address(ledger, address.0);
                }
            }
        }
    }
    Ok(())
}

/// Whether `transition` deletes `address`, or moves it to a row of one of its destinations.
fn maps_into_destinations(transition: &Transition, address: Address) -> bool {
    let Mapping::OrderedCompaction(remap) = transition.mapping() else { return true };
    let is_destination_row = |to: Address| {
        transition.destinations().iter().any(|new| {
            new.id == u64::from(to.fragment().0) && u64::from(to.offset()) < new.physical_rows
        })
    };
    remap.get(address.0).is_some_and(|to| to.map(Address).is_none_or(is_destination_row))
}

impl Case for DecodeCase {
    const TARGET: &'static str = "decode";

    fn features() -> Vec<&'static str> {
        vec![HISTORY_ACCEPTED, LEDGER_ACCEPTED, COUNTS_ACCEPTED, ALL_REJECTED]
    }

    fn generate(bytes: &[u8]) -> Self {
        let mut bytes = match bytes.len() {
            ..=MAX_SEED_BYTES => {
                let (recipe, draw) = decode::<recipe::DecodeRecipe>(bytes);
                recipe.resolve(draw)
            }
            _ => bytes.to_vec(),
        };
        bytes.truncate(MAX_BYTES);
        Self { bytes }
    }

    fn validate(&self) -> Result<(), ValidationError> {
        check_limit("bytes", self.bytes.len() as u64, "bytes", MAX_BYTES as u64)
    }

    fn check(&self, check_run: &mut CheckRun) {
        let mut compared_count = 0;
        let history = check_run
            .call_subject(INDEX_SUBJECT, &[], |context| {
                self.check_index(context, &mut compared_count)
            })
            .flatten();
        if let Some(history) = &history {
            check_run.call_subject(INDEX_SUBJECT, &[], |context| {
                self.check_distinct_destinations(history, context)
            });
            check_run.call_subject(LEDGER_SUBJECT, &[], |context| {
                self.check_ledgers_match_index(history, context)
            });
        }
        let is_ledger = check_run
            .call_subject(LEDGER_SUBJECT, &[], |context| self.check_ledgers(context))
            == Some(true);
        let is_counts =
            check_run.call_subject(COUNTS_SUBJECT, &[], |_| self.check_counts()) == Some(true);
        for (feature, is_reached) in [
            (HISTORY_ACCEPTED, history.is_some()),
            (LEDGER_ACCEPTED, is_ledger),
            (COUNTS_ACCEPTED, is_counts),
            (ALL_REJECTED, history.is_none() && !is_ledger && !is_counts),
        ] {
            if is_reached {
                check_run.record_feature(feature);
            }
        }
        check_run.verdict.addresses = compared_count;
    }

    fn edits(&self, finding: &Finding) -> Vec<Edit<Self>> {
        let mut edits: Vec<_> =
            build_removal_edits(self.bytes.len(), |case: &mut Self| &mut case.bytes).collect();
        edits.extend(self.build_message_edits());
        // A valid history is also shrunk by rows and fragments, and encoded again.
        if let Some(history) = self.decode_history() {
            let fragments = Vec::from_iter(finding.address.map(|address| (0, address.fragment())));
            edits.extend(lifted(history.edits(&fragments), |case: &mut Self, change| {
                let Some(mut history) = case.decode_history() else { return };
                change(&mut history);
                if history.validate().is_ok() {
                    case.bytes = encode_groups(&build_group_inputs(&history)).encode_to_vec();
                }
            }));
        }
        edits
    }

    fn explain_finding(&self, finding: &Finding) -> Explanation {
        let explanation =
            explain_history(&self.decode_history().unwrap_or_default(), finding.address);
        Explanation { non_default_writer_input: Some("corrupt bytes".to_owned()), ..explanation }
    }

    fn reproducer(&self, finding: &Finding) -> String {
        let address = codegen::render_address(finding.address.map_or(0, |address| address.0));
        let mut driver_source = frag_reuse::DRIVER_SOURCE;
        let assertions = match (finding.cause.property, &*finding.cause.subject) {
            (Property::DistinctAddresses, _) => agreement::render_distinct_destinations_test(
                &self.decode_history().unwrap_or_default(),
            ),
            (Property::DecodersAgree, _) => agreement::render_ledger_match_test(&address),
            (_, COUNTS_SUBJECT) => {
                driver_source = include_str!("counts.rs");
                "if let Ok(counts) = CountsMatrix::decode(bytes) && counts.validate().is_ok() {\n    \
                 assert!(are_counts_consistent(&counts, bytes));\n}".to_owned()
            }
            (_, LEDGER_SUBJECT) => format!(
                "for ledger in {LEDGER_VERSIONS:?}.into_iter().flat_map(|version| decode_ledger(&store_inline(bytes, version))) {{\n    \
                 translate_address(&ledger, {address});\n}}"
            ),
            (Property::RefusesInvalid, _) => {
                "assert!(build_compact_index(bytes).is_err());".to_owned()
            }
            _ => {
                let call = format!("remap_batch(&index, \"remap_row_id\", &[Some({address})])");
                let statement = match finding.expected {
                    FindingValue::Entry(to) => format!(
                        "assert_eq!({call}, [{}])",
                        codegen::render_entry(to.map(|to| to.0))
                    ),
                    _ => call,
                };
                format!("if let Ok(index) = build_compact_index(bytes) {{\n    {statement};\n}}")
            }
        };
        let (helpers, bytes) = (codegen::HELPERS, self.bytes.escape_ascii());
        append_driver_items(
            &format!("{helpers}\nlet bytes: &[u8] = b\"{bytes}\";\n{assertions}"),
            driver_source,
        )
    }
}
