//! `frag_reuse`: passes a history through Lance's encoding into its two indexes and its ledger.

mod check;
mod corruption;
pub mod driver;
mod ledger;
mod lineage;
mod reproducer;

use arbitrary::Arbitrary;
use check::FragReuseCheck;
use corruption::{LedgerCorruption, LedgerStorage};
use engine::{
    case::Case,
    check::CheckRun,
    edit::{Edit, edit},
    explanation::Explanation,
    finding::{Finding, Property},
    validation::ValidationError,
};
use serde::{Deserialize, Serialize};

use crate::{
    checks::{self, ProbeConfig, ProbeRecipe, explain_history, features},
    history::{
        Form, History, Version,
        recipe::{Budget, HistoryRecipe, decode},
    },
};
pub(super) use check::encode_groups;

/// The source of [`driver`], from which reproducers copy items.
pub const DRIVER_SOURCE: &str = include_str!("driver.rs");
/// One case in this many remaps a null row id, and one in this many a whole fragment.
const RARE_INPUT_PERIOD: u8 = 16;
/// A case has a corruption, or a stable partition, if a random byte is at least this value.
const CORRUPTION_THRESHOLD: u8 = 176;
const PARTITION_THRESHOLD: u8 = 192;
/// A fragment that the index covers, and that generated histories rarely touch.
const UNRELATED_FRAGMENT_ID: u32 = 1 << 20;

/// A case of the target `frag_reuse`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FragReuseCase {
    /// Compactions in the form `compact_with_layout`, as the index stores them.
    versions: History,
    #[serde(default)]
    probing: ProbeConfig,
    /// The old fragments that an index does not cover: bit `n % 64` denotes the one at index `n`.
    #[serde(default, rename = "uncovered")]
    uncovered_mask: u64,
    /// Whether to remap a set that selects a whole fragment.
    #[serde(default, rename = "whole_fragment")]
    remaps_whole_fragment: bool,
    /// Whether to remap a null row id whose slot holds the address of a live row.
    #[serde(default, rename = "null_id", skip_serializing_if = "std::ops::Not::not")]
    remaps_null_id: bool,
    #[serde(default, rename = "damage", skip_serializing_if = "Option::is_none")]
    corruption: Option<LedgerCorruption>,
    #[serde(default)]
    storage: LedgerStorage,
    /// Whether the tagged ledger gets the last group as a stable partition.
    #[serde(default)]
    partitioned: bool,
}

#[derive(Arbitrary)]
struct FragReuseRecipe {
    probing: ProbeRecipe,
    /// Combined by AND, so that few fragments are uncovered and whole groups are often covered.
    uncovered_masks: [u64; 3],
    /// Selects the cases with a whole fragment, and those with a corruption.
    rare_input_choice: u8,
    corruption: LedgerCorruption,
    storage: LedgerStorage,
    partition_choice: u8,
    history: HistoryRecipe<6>,
    null_id_choice: u8,
}

impl FragReuseCase {
    /// Creates a case for a recorded history, without corruptions or unusual inputs.
    pub fn new(versions: History, probing: ProbeConfig) -> Self {
        Self {
            versions,
            probing,
            uncovered_mask: 0,
            remaps_whole_fragment: false,
            remaps_null_id: false,
            corruption: None,
            storage: LedgerStorage::default(),
            partitioned: false,
        }
    }

    /// Lists the fragments of an index that was built before the history.
    fn list_covered_ids(&self) -> Vec<u32> {
        let new_ids: roaring::RoaringBitmap =
            self.versions.new_fragments().map(|new| new.id.0).collect();
        let covers_new_ids = self.uncovered_mask & 1 == 0 && self.versions.reuses_ids();
        let mut ids = Vec::new();
        for (index, old) in self.versions.old_fragments().enumerate() {
            let is_uncovered = self.uncovered_mask >> (index % 64) & 1 == 1;
            if !is_uncovered && (covers_new_ids || !new_ids.contains(old.id.0)) {
                ids.push(old.id.0);
            }
        }
        ids.push(UNRELATED_FRAGMENT_ID);
        ids
    }
}

impl Case for FragReuseCase {
    const TARGET: &'static str = "frag_reuse";

    fn features() -> Vec<&'static str> {
        features::list_layout_features()
            .chain(features::list_names(features::CHAIN_FEATURES))
            .chain(ledger::list_features())
            .collect()
    }

    fn generate(bytes: &[u8]) -> Self {
        let (mut recipe, draw) = decode::<FragReuseRecipe>(bytes);
        let mut budget = Budget::drawn(draw);
        // The ledger rejects padding groups. A list without padding is expensive, so it is kept valid.
        if budget.padded && draw >> 61 == 0 {
            budget.padded = false;
            recipe = FragReuseRecipe {
                history: recipe.history.long_lineage(),
                rare_input_choice: 1,
                ..recipe
            };
        }
        let versions = recipe.history.compactions_only().resolve(budget).with_layouts();
        Self {
            probing: recipe.probing.resolve(&versions, budget, draw),
            versions,
            uncovered_mask: recipe.uncovered_masks.iter().fold(u64::MAX, |all, bits| all & bits),
            remaps_whole_fragment: recipe.rare_input_choice.is_multiple_of(RARE_INPUT_PERIOD),
            remaps_null_id: recipe.null_id_choice.is_multiple_of(RARE_INPUT_PERIOD),
            corruption: (recipe.rare_input_choice >= CORRUPTION_THRESHOLD)
                .then_some(recipe.corruption),
            storage: recipe.storage,
            partitioned: recipe.partition_choice >= PARTITION_THRESHOLD,
        }
    }

    fn validate(&self) -> Result<(), ValidationError> {
        let is_stored = |version: &Version| {
            matches!(version, Version::Rewrite { form: Form::CompactWithLayout, .. })
        };
        if let Some(index) = self.versions.0.iter().position(|version| !is_stored(version)) {
            return Err(ValidationError::new(
                format!("versions[{index}]"),
                "expected a rewrite in the form `compact_with_layout`",
            ));
        }
        self.versions.validate()?;
        self.probing.validate(&self.versions)
    }

    fn check(&self, check_run: &mut CheckRun) {
        FragReuseCheck::new(self).run(check_run);
    }

    fn edits(&self, finding: &Finding) -> Vec<Edit<Self>> {
        let mut edits = checks::build_history_edits(
            &self.versions,
            &self.probing,
            finding,
            |case: &mut Self| (&mut case.versions, &mut case.probing),
        );
        edits.push(edit(|case: &mut Self| case.uncovered_mask = 0));
        edits.push(edit(|case: &mut Self| case.uncovered_mask &= 0xf));
        edits.push(edit(|case: &mut Self| case.remaps_whole_fragment = false));
        edits.push(edit(|case: &mut Self| case.remaps_null_id = false));
        edits.push(edit(|case: &mut Self| case.corruption = None));
        edits.push(edit(|case: &mut Self| case.storage = LedgerStorage::default()));
        edits.push(edit(|case: &mut Self| case.partitioned = false));
        edits
    }

    fn explain_finding(&self, finding: &Finding) -> Explanation {
        let mut explanation = explain_history(&self.versions, finding.address);
        if finding.cause.property == Property::NullStaysNull {
            explanation.non_default_writer_input = Some("a null row id".to_owned());
        } else if self.corruption.is_some() {
            explanation.non_default_writer_input = Some("a corrupt history".to_owned());
        }
        explanation
    }

    fn reproducer(&self, finding: &Finding) -> String {
        FragReuseCheck::new(self).render_reproducer(finding)
    }
}
