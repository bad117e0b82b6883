//! `retention`: checks which records of a fragment reuse index are retained when it is trimmed.

mod driver;
mod model;

use arbitrary::Arbitrary;
use driver::{Query, StoredRecord, StoredSegment, StoredTable};
use engine::{
    case::Case,
    check::CheckRun,
    edit::{Edit, build_removal_edits, edit},
    explanation::Explanation,
    finding::{Finding, Property},
    validation::{ValidationError, check_limit},
};
use itertools::Itertools;
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use serde::{Deserialize, Serialize};

use crate::{
    checks::{
        QueryCheck,
        features::{self, FeatureDetector},
        render_value,
    },
    codegen::quote::append_driver_items,
    history::recipe::{Random, decode},
};

/// The model takes cubic time in the number of rewrites.
const MAX_FRAGMENTS: u64 = 1 << 9;
const MAX_LIST_LENGTH: u64 = 1 << 7;
/// Bytes that are not a record: an unknown field, field 1 as a number, and a truncated field 2.
const INVALID_RECORDS: [&[u8]; 3] = [&[0x1a, 0], &[0x08, 0], &[0x12, 1]];

/// A case of the target `retention`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RetentionCase {
    records: Vec<ReuseRecord>,
    segments: Vec<IndexSegment>,
    /// The fragments that have been deleted instead of rewritten.
    deleted_fragments: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum ReuseRecord {
    Legacy { dataset_version: u64, rewrites: Vec<IdRewrite> },
    Transition(IdRewrite),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct IdRewrite {
    old: Vec<u32>,
    new: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct IndexSegment {
    /// The number of its logical index, or `None` for a system index.
    index: Option<u8>,
    dataset_version: u64,
    fragments: Option<Vec<u32>>,
    is_usable: bool,
}

#[derive(Arbitrary)]
struct RetentionRecipe {
    seed: u64,
    first_fragment_count: u8,
    legacy_count: u8,
    transition_count: u8,
    segment_count: u8,
    is_shuffled: bool,
}

const FEATURES: &[FeatureDetector<RetentionCase>] = &[
    ("legacy version", |case| {
        case.records.iter().any(|it| matches!(it, ReuseRecord::Legacy { .. }))
    }),
    ("transition", |case| case.records.iter().any(|it| matches!(it, ReuseRecord::Transition(_)))),
    ("unusable segment", |case| case.segments.iter().any(|segment| !segment.is_usable)),
    ("segment without a bitmap", |case| case.segments.iter().any(|it| it.fragments.is_none())),
    ("deleted fragment", |case| !case.deleted_fragments.is_empty()),
];

impl ReuseRecord {
    fn get_rewrites(&self) -> &[IdRewrite] {
        match self {
            Self::Legacy { rewrites, .. } => rewrites,
            Self::Transition(rewrite) => std::slice::from_ref(rewrite),
        }
    }
}

/// The fragments of a table while its history is generated.
struct LineageGenerator {
    random: Random,
    live_fragments: Vec<u32>,
    next_id: u32,
}

impl LineageGenerator {
    /// Takes one to three of `candidates`, and replaces them by new live fragments.
    fn generate_rewrite(&mut self, candidates: &mut Vec<u32>) -> IdRewrite {
        candidates.shuffle(&mut self.random);
        let old =
            candidates.split_off(candidates.len().saturating_sub(self.random.random_range(1..=3)));
        let new = (self.next_id..).take(self.random.random_range(1..=3)).collect_vec();
        self.next_id += new.len() as u32;
        self.live_fragments.retain(|id| !old.contains(id));
        self.live_fragments.extend(&new);
        IdRewrite { old, new }
    }

    fn generate_record(&mut self, dataset_version: u64, is_legacy: bool) -> ReuseRecord {
        let mut candidates = self.live_fragments.clone();
        let mut rewrites = vec![self.generate_rewrite(&mut candidates)];
        if !is_legacy {
            return ReuseRecord::Transition(rewrites.remove(0));
        }
        while !candidates.is_empty() && self.random.random() {
            rewrites.push(self.generate_rewrite(&mut candidates));
        }
        ReuseRecord::Legacy { dataset_version, rewrites }
    }

    /// Generates a segment over some of the fragments that are live now.
    fn generate_segment(&mut self, dataset_version: u64) -> IndexSegment {
        let random = &mut self.random;
        let quarters = random.random_range(1..=4);
        let fragments = self
            .live_fragments
            .iter()
            .copied()
            .filter(|_| random.random_ratio(quarters, 4))
            .collect();
        IndexSegment {
            index: random.random_ratio(7, 8).then(|| random.random_range(0..2)),
            dataset_version: dataset_version + [0, 0, 1, 9][random.random_range(0..4)],
            fragments: random.random_ratio(15, 16).then_some(fragments),
            is_usable: random.random_ratio(3, 4),
        }
    }
}

impl RetentionCase {
    fn iter_rewrites(&self) -> impl Iterator<Item = &IdRewrite> + Clone {
        self.records.iter().flat_map(ReuseRecord::get_rewrites)
    }

    fn build_table(&self) -> StoredTable {
        let convert_rewrite = |rewrite: &IdRewrite| (rewrite.old.clone(), rewrite.new.clone());
        let records = self.records.iter().map(|record| match record {
            ReuseRecord::Legacy { dataset_version, rewrites } => StoredRecord::LegacyVersion {
                dataset_version: *dataset_version,
                rewrites: rewrites.iter().map(convert_rewrite).collect(),
            },
            ReuseRecord::Transition(rewrite) => {
                StoredRecord::TaggedTransition(convert_rewrite(rewrite))
            }
        });
        let segments = self.segments.iter().cloned().map(|segment| {
            let IndexSegment { index, dataset_version, fragments, is_usable } = segment;
            StoredSegment { index, dataset_version, fragments, is_usable }
        });
        let is_live = |id: &u32| {
            !self.deleted_fragments.contains(id)
                && !self.iter_rewrites().any(|it| it.old.contains(id))
        };
        let live_fragments =
            self.iter_rewrites().flat_map(|rewrite| &rewrite.new).copied().filter(is_live);
        StoredTable {
            records: records.collect(),
            segments: segments.collect(),
            live_fragments: live_fragments.collect(),
        }
    }

    fn list_checks(&self) -> Vec<QueryCheck<Query>> {
        let retained = model::compute_retention(&self.build_table()).into_iter().map(u64::from);
        let mut checks = vec![
            QueryCheck::expect_values("retention", Query::Retention, retained),
            QueryCheck::expect_values(
                "split",
                Query::Split(Vec::new()),
                [self.records.len() as u64],
            ),
        ];
        checks.extend(INVALID_RECORDS.map(|bytes| {
            QueryCheck::expect_rejection("invalid record", Query::Split(bytes.into()))
        }));
        checks
    }

    /// Compares this case's model with Lance's results for `table`.
    fn check_table(&self, check_run: &mut CheckRun, table: &StoredTable) {
        for check in self.list_checks() {
            check.run(check_run, Property::Retention, |query| driver::run_query(table, query));
        }
    }
}

impl Case for RetentionCase {
    const TARGET: &'static str = "retention";

    fn features() -> Vec<&'static str> {
        features::list_names(FEATURES).collect()
    }

    fn generate(bytes: &[u8]) -> Self {
        let (recipe, _) = decode::<RetentionRecipe>(bytes);
        let next_id = 1 + u32::from(recipe.first_fragment_count % 6);
        let random = Random::seed_from_u64(recipe.seed);
        let mut generator =
            LineageGenerator { random, live_fragments: (0..next_id).collect(), next_id };
        let legacy_count = u64::from(recipe.legacy_count % 4);
        let record_count = legacy_count + u64::from(recipe.transition_count % 7);
        let segment_versions =
            (0..=recipe.segment_count % 4).map(|_| generator.random.random_range(0..=record_count));
        let segment_versions = segment_versions.collect_vec();

        let (mut records, mut segments) = (Vec::new(), Vec::new());
        for version in 0..=record_count {
            for _ in segment_versions.iter().filter(|&&other| other == version) {
                segments.push(generator.generate_segment(version));
            }
            if version < record_count {
                records.push(generator.generate_record(version, version < legacy_count));
            }
        }
        if recipe.is_shuffled {
            records.shuffle(&mut generator.random);
        }
        let LineageGenerator { mut random, live_fragments: mut deleted_fragments, .. } = generator;
        deleted_fragments.retain(|_| random.random_ratio(1, 5));
        Self { records, segments, deleted_fragments }
    }

    fn validate(&self) -> Result<(), ValidationError> {
        let rewrites = self.iter_rewrites();
        let old_ids = rewrites.clone().flat_map(|rewrite| &rewrite.old);
        let new_ids = rewrites.clone().flat_map(|rewrite| &rewrite.new);
        let id_count = old_ids.clone().chain(new_ids.clone()).count();
        check_limit("records", id_count as u64, "fragment ids", MAX_FRAGMENTS)?;
        check_limit("records", rewrites.clone().count() as u64, "rewrites", MAX_LIST_LENGTH)?;
        check_limit("segments", self.segments.len() as u64, "segments", MAX_LIST_LENGTH)?;
        let ascends = |rewrite: &IdRewrite| {
            rewrite.new.iter().all(|new| rewrite.old.iter().all(|old| old < new))
        };
        if !(old_ids.clone().all_unique()
            && new_ids.clone().all_unique()
            && rewrites.clone().all(ascends))
        {
            let problem =
                "a fragment must be written once and read once, and new ids must exceed old ones";
            return Err(ValidationError::new("records", problem));
        }
        Ok(())
    }

    fn check(&self, check_run: &mut CheckRun) {
        features::record_matching(check_run, FEATURES, [self].into_iter());
        self.check_table(check_run, &self.build_table());
    }

    fn edits(&self, _: &Finding) -> Vec<Edit<Self>> {
        let mut edits = Vec::new();
        edits.extend(build_removal_edits(self.records.len(), |case: &mut Self| &mut case.records));
        edits
            .extend(build_removal_edits(self.segments.len(), |case: &mut Self| &mut case.segments));
        edits.extend(build_removal_edits(self.deleted_fragments.len(), |case: &mut Self| {
            &mut case.deleted_fragments
        }));
        for (index, segment) in self.segments.iter().enumerate() {
            edits.push(edit(move |case: &mut Self| case.segments[index].is_usable = true));
            let id_count = segment.fragments.as_ref().map_or(0, Vec::len);
            edits.extend(build_removal_edits(id_count, move |case: &mut Self| {
                case.segments[index].fragments.get_or_insert_default()
            }));
        }
        edits
    }

    fn explain_finding(&self, _: &Finding) -> Explanation {
        let retained = model::compute_retention(&self.build_table());
        let describe = |(record, is_retained)| {
            format!("{record:?} must be {}", if is_retained { "retained" } else { "released" })
        };
        Explanation {
            trace: self.records.iter().zip(retained).map(describe).collect(),
            ..Explanation::default()
        }
    }

    fn reproducer(&self, finding: &Finding) -> String {
        let mut statements =
            format!("use StoredRecord::*;\nlet table = {};\n", render_value(&self.build_table()));
        for check in self.list_checks().iter().filter(|check| check.may_cause(finding)) {
            statements += &check.render_assertion("table");
        }
        append_driver_items(&statements, include_str!("driver.rs"))
    }
}

#[cfg(test)]
mod tests {
    use engine::check::CheckContext;

    use super::*;

    #[test]
    fn release_of_a_needed_transition_is_reported() {
        let case = RetentionCase {
            records: vec![ReuseRecord::Transition(IdRewrite { old: vec![0], new: vec![1] })],
            segments: vec![IndexSegment {
                index: Some(0),
                dataset_version: 0,
                fragments: Some(vec![0]),
                is_usable: true,
            }],
            deleted_fragments: Vec::new(),
        };
        let list_properties = |table: &StoredTable| {
            let mut check_run = CheckRun::new(RetentionCase::TARGET, CheckContext::new(&[], &[]));
            case.check_table(&mut check_run, table);
            check_run.verdict.findings.iter().map(|finding| finding.cause.property).collect_vec()
        };
        let mut table = case.build_table();
        assert_eq!(list_properties(&table), []);
        table.segments.clear();
        assert_eq!(list_properties(&table), [Property::Retention]);
    }
}
