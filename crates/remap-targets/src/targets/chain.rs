//! `chain`: a history that mixes compact versions, direct versions and removals, in any nesting of `chained`.

use engine::{
    case::{AnyCase, Case},
    check::CheckRun,
    edit::Edit,
    explanation::Explanation,
    finding::{Finding, ONLY_WHEN_NESTED},
    validation::ValidationError,
};
use rand::SeedableRng;
use serde::{Deserialize, Serialize};

use crate::{
    checks::{
        self, ChainNesting, ProbeConfig, ProbeRecipe, RemapCheck, explain_history,
        features::{self, FeatureDetector},
    },
    history::{
        Form, History, Version,
        edit::lifted,
        recipe::{Budget, HistoryRecipe, Random, decode},
    },
};

/// A case of the target `chain`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChainCase {
    /// The history under test.
    pub versions: History,
    /// How the versions are grouped into nested chains.
    #[serde(default, skip_serializing_if = "ChainNesting::is_flat")]
    pub nesting: ChainNesting,
    /// Which addresses are looked up.
    #[serde(default)]
    pub probing: ProbeConfig,
}

/// Lance indexes the steps of a chain by fragment if there are at least this many.
const MIN_INDEXED_STEPS: usize = 32;

const VERSION_FEATURES: &[FeatureDetector<Version>] = &[
    (Form::Compact.name(), |version| version.form() == Form::Compact),
    (Form::CompactWithLayout.name(), |version| version.form() == Form::CompactWithLayout),
    (Form::Direct.name(), |version| version.form() == Form::Direct),
    ("removed fragments", |version| !version.removed_fragments().is_empty()),
    ("partial direct map", |version| !version.entries().is_empty()),
    ("direct entry to itself", |version| {
        version.entries().iter().any(|&(from, to)| to == Some(from))
    }),
];

const CASE_FEATURES: &[FeatureDetector<ChainCase>] = &[
    ("nested chain", |chain| !chain.nesting.is_flat()),
    ("31 steps", |chain| chain.count_steps() == MIN_INDEXED_STEPS - 1),
    ("32 steps", |chain| chain.count_steps() == MIN_INDEXED_STEPS),
    ("removal among over 32 steps", |chain| {
        chain.count_steps() > MIN_INDEXED_STEPS
            && chain.versions.removed_fragments().next().is_some()
    }),
    ("batch over 2^16 through over 32 steps", |chain| {
        chain.count_steps() > MIN_INDEXED_STEPS && chain.probing.batch_length > 1 << 16
    }),
    ("compact and direct versions", |chain| {
        let direct = || chain.versions.0.iter().map(|version| version.form() == Form::Direct);
        direct().any(|direct| direct) && direct().any(|direct| !direct)
    }),
];

impl ChainCase {
    /// Counts the versions that are not empty. Without removals, each is one step of Lance's chain.
    fn count_steps(&self) -> usize {
        let is_empty = |version: &Version| {
            version.groups().is_empty()
                && version.entries().is_empty()
                && version.removed_fragments().is_empty()
        };
        self.versions.0.iter().filter(|version| !is_empty(version)).count()
    }

    /// Tags the findings that do not occur when the same versions form one flat chain.
    fn tag_nesting_only_findings(&self, check_run: &mut CheckRun) {
        let flat = Self { nesting: ChainNesting::default(), ..self.clone() };
        let flat_findings = flat.run(check_run.get_context()).findings;
        check_run.amend_findings(|finding| {
            if !flat_findings
                .iter()
                .any(|other| other.cause.has_same_subject_and_property(&finding.cause))
            {
                finding.tags.insert(ONLY_WHEN_NESTED.to_owned());
            }
        });
    }
}

impl Case for ChainCase {
    const TARGET: &'static str = "chain";

    fn features() -> Vec<&'static str> {
        let chain_features =
            features::list_names(VERSION_FEATURES).chain(features::list_names(CASE_FEATURES));
        features::list_layout_features()
            .chain(features::list_names(features::CHAIN_FEATURES))
            .chain(chain_features)
            .collect()
    }

    fn generate(bytes: &[u8]) -> Self {
        let ((probing, nesting, recipe), draw) =
            decode::<(ProbeRecipe, Option<u32>, HistoryRecipe<6>)>(bytes);
        let budget = Budget::drawn(draw);
        // Lance has other code for long chains, so more cases scale up this count than any other.
        let has_many_versions = budget.scales_short_list() && (draw >> 56) % 2 == 0;
        let recipe = if has_many_versions { recipe.with_many_versions() } else { recipe };
        let versions = recipe.resolve(budget);
        let nested = |seed: u32| {
            ChainNesting::generate(versions.0.len(), &mut Random::seed_from_u64(seed.into()))
        };
        let nesting = nesting.map(nested).filter(|nesting| !nesting.is_flat()).unwrap_or_default();
        let probing = probing.resolve(&versions, budget, draw);
        Self { versions, nesting, probing }
    }

    fn validate(&self) -> Result<(), ValidationError> {
        self.versions.validate()?;
        self.nesting.validate()?;
        self.probing.validate(&self.versions)
    }

    fn check(&self, check_run: &mut CheckRun) {
        RemapCheck::with_prepared(
            &self.versions,
            Some(&self.nesting),
            &self.probing,
            |remap_check| {
                features::record_layout_features(
                    check_run,
                    &self.versions,
                    remap_check.groups(),
                    &self.probing,
                );
                features::record_matching(
                    check_run,
                    features::CHAIN_FEATURES,
                    [&self.versions].into_iter(),
                );
                features::record_matching(check_run, VERSION_FEATURES, self.versions.0.iter());
                features::record_matching(check_run, CASE_FEATURES, [self].into_iter());
                remap_check.run(check_run, &[]);
            },
        );
        if !self.nesting.is_flat() && !check_run.verdict.findings.is_empty() {
            self.tag_nesting_only_findings(check_run);
        }
    }

    fn edits(&self, finding: &Finding) -> Vec<Edit<Self>> {
        let mut edits = checks::build_history_edits(
            &self.versions,
            &self.probing,
            finding,
            |chain: &mut Self| (&mut chain.versions, &mut chain.probing),
        );
        edits.extend(lifted(self.nesting.build_edits(), |chain: &mut Self, change| {
            change(&mut chain.nesting)
        }));
        edits
    }

    fn explain_finding(&self, finding: &Finding) -> Explanation {
        let mut explanation = explain_history(&self.versions, finding.address);
        if !self.nesting.is_flat() {
            let calls = self.nesting.format_calls(self.versions.0.len());
            explanation.trace.insert(0, format!("the versions are nested as {calls}"));
        }
        explanation
    }

    fn reproducer(&self, finding: &Finding) -> String {
        RemapCheck::with_prepared(
            &self.versions,
            Some(&self.nesting),
            &self.probing,
            |remap_check| remap_check.render_reproducer(finding),
        )
    }
}
