//! `row_map`: compares the stored row map of a stable partition with the destination of each row.

mod driver;
mod queries;

use arbitrary::Arbitrary;
use driver::{Query, RowMapSetup};
use engine::{
    case::Case,
    check::CheckRun,
    edit::{Edit, build_removal_edits, edit},
    explanation::Explanation,
    finding::{Finding, Property},
    validation::{ValidationError, check_limit},
};
use queries::CHUNK_BLOCK_COUNT;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use crate::{
    checks::{
        QueryCheck,
        features::{self, FeatureDetector},
        render_value,
    },
    codegen::quote::append_driver_items,
    history::recipe::{Magnitude, Random, decode},
};

const MAX_ROWS: u64 = 1 << 14;
const MAX_LABEL: u16 = 1 << 8;
/// The destinations have consecutive ids from this one. The sources have lower ids.
const FIRST_DESTINATION_ID: u64 = 1 << 20;
/// A cache that retains every chunk.
const LARGE_CACHE_BYTES: usize = 1 << 26;
/// One case in this many writes a Lance file, which takes milliseconds.
const LANCE_FILE_PERIOD: u64 = 32;

/// A case of the target `row_map`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RowMapCase {
    /// The index of each source row's destination, or `None` if it is deleted.
    labels: Vec<Option<u16>>,
    block_rows: u32,
    /// The row count of each source fragment but the last.
    source_rows: u32,
    cache_capacity: Option<usize>,
    is_lance_file: bool,
    /// Seeds the arguments of the queries.
    seed: u64,
}

#[derive(Arbitrary)]
struct RowMapRecipe {
    seed: u64,
    row_count: Magnitude,
    block_rows: Magnitude,
    source_rows: Magnitude,
    destination_count: Magnitude,
    deleted_quarters: u8,
    cache_choice: u8,
}

const FEATURES: &[FeatureDetector<RowMapCase>] = &[
    ("deleted rows", |case| case.labels.contains(&None)),
    ("several sources", |case| case.labels.len() > case.source_rows as usize),
    ("several chunks", |case| {
        case.labels.len() as u64 > CHUNK_BLOCK_COUNT * u64::from(case.block_rows)
    }),
    ("no cache", |case| case.cache_capacity.is_none()),
    ("cache that retains nothing", |case| case.cache_capacity == Some(0)),
    ("cache that retains chunks", |case| case.cache_capacity > Some(0)),
    ("Lance file", |case| case.is_lance_file),
];

impl RowMapCase {
    fn build_setup(&self) -> RowMapSetup {
        let mut sources = Vec::new();
        for (id, labels) in (0..).step_by(2).zip(self.labels.chunks(self.source_rows as usize)) {
            let deleted_count = labels.iter().filter(|label| label.is_none()).count();
            sources.push((id, labels.len() as u64, deleted_count as u64));
        }
        let last_label = self.labels.iter().flatten().copied().max().unwrap_or(0);
        let ids = (FIRST_DESTINATION_ID..).take(usize::from(last_label) + 1);
        let mut destinations = Vec::from_iter(ids.map(|id| (id, 0, 0)));
        for &label in self.labels.iter().flatten() {
            destinations[usize::from(label)].1 += 1;
        }
        let Self { block_rows, cache_capacity, is_lance_file, .. } = *self;
        RowMapSetup {
            labels: self.labels.clone(),
            block_rows,
            sources,
            destinations,
            cache_capacity,
            is_lance_file,
        }
    }

    fn list_checks(&self) -> Vec<QueryCheck<Query>> {
        queries::list_checks(&self.build_setup(), &mut Random::seed_from_u64(self.seed))
    }

    /// Compares this case's model with the row map of `setup`.
    fn check_setup(&self, check_run: &mut CheckRun, setup: &RowMapSetup) {
        for check in self.list_checks() {
            check.run(check_run, Property::Partition, |query| driver::run_query(setup, query));
        }
    }
}

impl Case for RowMapCase {
    const TARGET: &'static str = "row_map";

    fn features() -> Vec<&'static str> {
        features::list_names(FEATURES).collect()
    }

    fn generate(bytes: &[u8]) -> Self {
        let (recipe, draw) = decode::<RowMapRecipe>(bytes);
        let row_count =
            recipe.row_count.up_to(if draw.is_multiple_of(16) { 1 << 11 } else { 1 << 8 });
        let destination_count = recipe.destination_count.up_to(1 << 4) as u16;
        let random = &mut Random::seed_from_u64(recipe.seed);
        let generate_label = |_| {
            let is_deleted = random.random_ratio(u32::from(recipe.deleted_quarters % 4), 4);
            (!is_deleted).then(|| random.random_range(0..destination_count))
        };
        Self {
            labels: (0..row_count).map(generate_label).collect(),
            block_rows: recipe.block_rows.up_to(1 << 4),
            source_rows: recipe.source_rows.up_to(2 * row_count),
            cache_capacity: [None, None, Some(0), Some(LARGE_CACHE_BYTES)]
                [usize::from(recipe.cache_choice % 4)],
            is_lance_file: (draw >> 32).is_multiple_of(LANCE_FILE_PERIOD),
            seed: recipe.seed,
        }
    }

    fn validate(&self) -> Result<(), ValidationError> {
        if self.labels.is_empty() || self.block_rows == 0 || self.source_rows == 0 {
            let problem = "expected a label, and `block_rows` and `source_rows` above 0";
            return Err(ValidationError::new("labels", problem));
        }
        let last_label = self.labels.iter().flatten().copied().max().unwrap_or(0);
        check_limit("labels", u64::from(last_label) + 1, "destinations", MAX_LABEL.into())?;
        check_limit("labels", self.labels.len() as u64, "rows", MAX_ROWS)
    }

    fn check(&self, check_run: &mut CheckRun) {
        features::record_matching(check_run, FEATURES, [self].into_iter());
        check_run.verdict.addresses = self.labels.len() as u64;
        self.check_setup(check_run, &self.build_setup());
    }

    fn edits(&self, _: &Finding) -> Vec<Edit<Self>> {
        let mut edits =
            Vec::from_iter(build_removal_edits(self.labels.len(), |case: &mut Self| {
                &mut case.labels
            }));
        edits.extend([
            edit(|case: &mut Self| case.is_lance_file = false),
            edit(|case: &mut Self| case.cache_capacity = None),
            edit(|case: &mut Self| case.block_rows = case.block_rows.div_ceil(2)),
            edit(|case: &mut Self| case.source_rows = u32::MAX),
            edit(|case: &mut Self| {
                case.labels.iter_mut().for_each(|label| *label = label.or(Some(0)))
            }),
            edit(|case: &mut Self| case.labels.iter_mut().flatten().for_each(|label| *label /= 2)),
        ]);
        edits
    }

    fn explain_finding(&self, _: &Finding) -> Explanation {
        let RowMapSetup { sources, destinations, .. } = self.build_setup();
        let trace = vec![format!(
            "{} rows of {} fragments move to {} fragments, with {} labels per block",
            self.labels.len(),
            sources.len(),
            destinations.len(),
            self.block_rows
        )];
        Explanation { trace, ..Explanation::default() }
    }

    fn reproducer(&self, finding: &Finding) -> String {
        let mut statements =
            format!("use FileDefect::*;\nlet setup = {};\n", render_value(&self.build_setup()));
        for check in self.list_checks().iter().filter(|check| check.may_cause(finding)) {
            statements += &check.render_assertion("setup");
        }
        append_driver_items(&statements, include_str!("driver.rs"))
    }
}

#[cfg(test)]
mod tests {
    use engine::check::CheckContext;
    use itertools::Itertools;

    use super::*;

    #[test]
    fn row_map_with_other_labels_is_reported() {
        let labels = [Some(0), Some(1), None].repeat(20);
        let case = RowMapCase {
            labels,
            block_rows: 2,
            source_rows: 7,
            cache_capacity: None,
            is_lance_file: false,
            seed: 1,
        };
        let list_symptoms = |setup: &RowMapSetup| {
            let mut check_run = CheckRun::new(RowMapCase::TARGET, CheckContext::new(&[], &[]));
            case.check_setup(&mut check_run, setup);
            check_run
                .verdict
                .findings
                .into_iter()
                .map(|it| it.cause.symptom)
                .sorted()
                .dedup()
                .collect_vec()
        };
        let mut setup = case.build_setup();
        assert_eq!(list_symptoms(&setup), [""; 0]);
        setup.labels.rotate_left(1);
        setup.block_rows = 7;
        assert_eq!(
            list_symptoms(&setup),
            ["reads", "remap_row_ids", "sweep", "translate", "translate_many"]
        );
    }
}
