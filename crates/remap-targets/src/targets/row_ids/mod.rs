//! `row_ids`: compares the stable row ids and row versions of a table with a plain list of its rows.

mod driver;
mod model;
mod operation;
mod queries;
mod recipe;
mod size;
mod wire;

use driver::{LineageTable, Query, Step};
use engine::{
    case::Case,
    check::{CheckRun, expect_ok},
    edit::{Edit, build_removal_edits, edit},
    explanation::Explanation,
    finding::{Finding, Property},
    validation::{ValidationError, check_limit},
};
use lance_core::deepsize::DeepSizeOf;
use lance_table::rowids::segment::U64Segment;
use model::{LineageModel, ResolvedOperation};
use operation::{LineageOperation, MAX_EDITED_ITEMS, NewSegment};
use rand::SeedableRng;
use recipe::RowIdsRecipe;
use serde::{Deserialize, Serialize};

use crate::{
    allocation::{check_reported_size, measure_allocation},
    checks::{
        QueryCheck,
        features::{self, FeatureDetector},
        render_value,
    },
    codegen::{quote::append_driver_items, render_deep_size, render_size_assertion},
    history::{
        edit::lifted,
        recipe::{Random, decode},
    },
};

const MAX_OPERATIONS: u64 = 1 << 10;
const MAX_IDS: u64 = 1 << 20;
const MAX_COMPACTION_FRAGMENTS: u64 = 1 << 10;
/// Leaves room for every new fragment id below the tombstone.
const MAX_FIRST_FRAGMENT_ID: u32 = u32::MAX - (1 << 21);
/// At most this many of the fragments that an operation writes are queried one by one.
const MAX_QUERIED_FRAGMENTS: usize = 4;

/// A case of the target `row_ids`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RowIdsCase {
    operations: Vec<LineageOperation>,
    #[serde(default)]
    first_fragment_id: u32,
    /// Seeds the arguments of the queries.
    #[serde(default)]
    seed: u64,
}

const OPERATION_FEATURES: &[FeatureDetector<Step>] = &[
    ("deletion", |step| matches!(step, Step::Delete { .. })),
    ("update", |step| matches!(step, Step::CopyRows { .. })),
    ("column update", |step| matches!(step, Step::UpdateColumns { .. })),
    ("merge", |step| matches!(step, Step::Compact { fragments, .. } if fragments.len() > 1)),
    ("split", |step| matches!(step, Step::Compact { sizes, .. } if sizes.len() > 1)),
    ("reencoding", |step| matches!(step, Step::Reload { reencodes: true, .. })),
    (
        "over 2^20 ids",
        |step| matches!(step, Step::Append { row_count, .. } if *row_count > MAX_IDS),
    ),
];

const SEGMENT_FEATURES: &[FeatureDetector<U64Segment>] = &[
    ("range segment", |segment| matches!(segment, U64Segment::Range(_))),
    ("segment with holes", |segment| matches!(segment, U64Segment::RangeWithHoles { .. })),
    ("bitmap segment", |segment| matches!(segment, U64Segment::RangeWithBitmap { .. })),
    ("folded ranges", |segment| matches!(segment, U64Segment::Ranges { .. })),
    ("sorted array", |segment| matches!(segment, U64Segment::SortedArray(_))),
    ("unsorted array", |segment| matches!(segment, U64Segment::Array(_))),
];

/// Makes Lance's parallel iterators run on this thread, where panics and allocations are observed.
fn use_current_thread_for_rayon() {
    thread_local! {
        static POOL: Option<rayon::ThreadPool> =
            rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build().ok();
    }
    POOL.with(|_| {});
}

impl RowIdsCase {
    /// Applies each operation to the model, and passes its calls and the queries after it to `visit`,
    /// until that returns `false`.
    fn visit_operations(
        &self,
        mut visit: impl FnMut(&LineageModel, &ResolvedOperation, Vec<QueryCheck<Query>>) -> bool,
    ) {
        let mut model = LineageModel::new(self.first_fragment_id);
        for operation in &self.operations {
            // Seeded again, so that removing another operation keeps the queries of this one.
            let random = &mut Random::seed_from_u64(self.seed);
            let resolved = model.apply(operation);
            let mut checks = Vec::new();
            for &index in resolved.changed_fragments.iter().take(MAX_QUERIED_FRAGMENTS) {
                checks.extend(queries::list_fragment_checks(&model, index, random));
            }
            if let LineageOperation::BuildIndex(_) = operation {
                checks.push(queries::create_decoding_check(random));
                checks.extend(queries::list_index_checks(&model, random));
            }
            if !visit(&model, &resolved, checks) {
                return;
            }
        }
    }

    /// Runs the case, and applies the steps with `apply_step`.
    fn check_with(
        &self,
        check_run: &mut CheckRun,
        apply_step: impl Fn(&mut LineageTable, &Step) -> lance_core::Result<()>,
    ) {
        use_current_thread_for_rayon();
        let mut table = LineageTable::default();
        self.visit_operations(|model, resolved, checks| {
            features::record_matching(check_run, OPERATION_FEATURES, resolved.steps.iter());
            let tags =
                Vec::from_iter(resolved.reads_empty_segment.then_some(queries::EMPTY_SEGMENT_TAG));
            let applied = check_run.call_subject("lance", &tags, |_| {
                expect_ok(resolved.steps.iter().try_for_each(|step| apply_step(&mut table, step)))
            });
            if applied.is_none() {
                check_run.verdict.partial = true;
                return false;
            }
            for &index in resolved.changed_fragments.iter().take(MAX_QUERIED_FRAGMENTS) {
                let segments = table.fragments[index].row_ids.segments();
                features::record_matching(check_run, SEGMENT_FEATURES, segments.iter());
            }
            for check in checks {
                check.run(check_run, Property::RowIdMap, |query| driver::run_query(&table, query));
                if let Query::Lookup(ids) = &check.query {
                    check_run.verdict.addresses += ids.len() as u64;
                }
                // Later queries would report the same wrong state again.
                if !check_run.verdict.findings.is_empty() {
                    return false;
                }
            }
            if model.version == self.operations.len() as u64 {
                check_sizes(check_run, model, &table);
            }
            true
        });
    }
}

fn list_sorted_ids(model: &LineageModel) -> Vec<u64> {
    model.used_ids.iter().copied().collect()
}

fn check_sizes(check_run: &mut CheckRun, model: &LineageModel, table: &LineageTable) {
    check_run.call_subject("lance", &[], |_| size::check_encoding_sizes(&list_sorted_ids(model)));
    check_run.call_subject("lance", &[], |_| {
        let (index, allocated) = measure_allocation(|| driver::build_unshared_index(table));
        let segments = table.fragments.iter().map(|fragment| fragment.row_ids.segments().len());
        // Lance does not count the nodes of its B-tree, nor the counters of its shared pointers.
        let table_count = 2 + 2 * table.fragments.len();
        check_reported_size(
            expect_ok(index)?.deep_size_of(),
            allocated,
            segments.sum(),
            table_count,
        )
    });
}

impl Case for RowIdsCase {
    const TARGET: &'static str = "row_ids";

    fn features() -> Vec<&'static str> {
        features::list_names(OPERATION_FEATURES)
            .chain(features::list_names(SEGMENT_FEATURES))
            .collect()
    }

    fn generate(bytes: &[u8]) -> Self {
        let ((seed, fragment_choice, recipe), draw) = decode::<(u64, u8, RowIdsRecipe)>(bytes);
        let first_fragment_id =
            [0, 0, u16::MAX.into(), MAX_FIRST_FRAGMENT_ID][usize::from(fragment_choice) % 4];
        Self { operations: recipe.resolve(draw), first_fragment_id, seed }
    }

    fn validate(&self) -> Result<(), ValidationError> {
        let mut id_count = 0;
        for operation in &self.operations {
            match operation {
                LineageOperation::Append(segments) => {
                    id_count += segments.iter().map(NewSegment::count_ids).sum::<u64>();
                }
                LineageOperation::Compact { fragments, sizes, .. } => {
                    let count = fragments.len().max(sizes.len()) as u64;
                    check_limit("compact", count, "fragments", MAX_COMPACTION_FRAGMENTS)?;
                }
                _ => {}
            }
        }
        let (first_id, max_first_id) =
            (self.first_fragment_id.into(), MAX_FIRST_FRAGMENT_ID.into());
        check_limit("first_fragment_id", first_id, "earlier ids", max_first_id)?;
        check_limit("operations", self.operations.len() as u64, "operations", MAX_OPERATIONS)?;
        check_limit("operations", id_count, "row ids", MAX_IDS)
    }

    fn check(&self, check_run: &mut CheckRun) {
        self.check_with(check_run, driver::apply_step);
    }

    fn edits(&self, _: &Finding) -> Vec<Edit<Self>> {
        let removals =
            build_removal_edits(self.operations.len(), |case: &mut Self| &mut case.operations);
        let mut edits = Vec::from_iter(removals);
        edits.push(edit(|case: &mut Self| case.first_fragment_id = 0));
        for (index, operation) in self.operations.iter().enumerate().take(MAX_EDITED_ITEMS) {
            edits.extend(lifted(operation.build_edits(), move |case: &mut Self, change| {
                change(&mut case.operations[index]);
            }));
        }
        // A smaller case has other query arguments, so a smaller seed is tried too.
        for seed in 0..self.seed.min(8) {
            edits.push(edit(move |case: &mut Self| case.seed = seed));
        }
        edits
    }

    fn explain_finding(&self, finding: &Finding) -> Explanation {
        const MAX_LINE_LENGTH: usize = 200;
        let describe = |operation| format!("{operation:?}").chars().take(MAX_LINE_LENGTH).collect();
        let mut non_default_input =
            self.operations.iter().find_map(LineageOperation::find_non_default_input);
        if finding.cause.property == Property::RefusesInvalid
            || finding.tags.contains(queries::PAST_END_TAG)
        {
            non_default_input = Some("an invalid argument");
        }
        Explanation {
            trace: self.operations.iter().map(describe).collect(),
            non_default_writer_input: non_default_input.map(str::to_owned),
            ..Explanation::default()
        }
    }

    fn reproducer(&self, finding: &Finding) -> String {
        let mut statements =
            "use {FragmentQuery::*, IndexConstructor::*, RowSelection::*, SequenceSource::*};\n\
                              let mut table = LineageTable::default();\n"
                .to_owned();
        let mut sorted_ids = Vec::new();
        self.visit_operations(|model, resolved, checks| {
            for step in &resolved.steps {
                statements +=
                    &format!("apply_step(&mut table, &Step::{}).unwrap();\n", render_value(step));
            }
            for check in checks.iter().filter(|check| check.may_cause(finding)) {
                statements += &check.render_assertion("table");
            }
            sorted_ids = list_sorted_ids(model);
            true
        });
        if finding.cause.property == Property::CompactSize {
            statements = size::render_assertion(&sorted_ids, finding);
        } else {
            let size = render_deep_size("build_unshared_index(&table).unwrap()");
            statements.extend(render_size_assertion(&size, finding));
        }
        append_driver_items(&statements, include_str!("driver.rs"))
    }
}

#[cfg(test)]
mod tests {
    use engine::check::CheckContext;

    use super::*;

    /// Returns the symptom of the first finding that `apply_step` causes and Lance does not.
    fn find_symptom(
        apply_step: impl Fn(&mut LineageTable, &Step) -> lance_core::Result<()>,
    ) -> String {
        let run_case = |case: &RowIdsCase, apply_step: &dyn Fn(&mut LineageTable, &Step) -> _| {
            let mut check_run = CheckRun::new(RowIdsCase::TARGET, CheckContext::new(&[], &[]));
            case.check_with(&mut check_run, apply_step);
            check_run.verdict.findings.pop()
        };
        let mut cases = (0..500u64).map(|seed| RowIdsCase::generate(&seed.to_le_bytes()));
        let finding = cases.find_map(|case| {
            run_case(&case, &apply_step).filter(|_| run_case(&case, &driver::apply_step).is_none())
        });
        finding.expect("a case detects the bug").cause.symptom
    }

    #[test]
    fn index_that_is_not_rebuilt_is_reported() {
        let symptom = find_symptom(|table, step| match step {
            Step::BuildIndex(_) if table.index.is_some() => Ok(()),
            _ => driver::apply_step(table, step),
        });
        assert_eq!(symptom, "index get");
    }

    #[test]
    fn lost_column_update_is_reported() {
        let symptom = find_symptom(|table, step| match step {
            Step::UpdateColumns { .. } => Ok(()),
            _ => driver::apply_step(table, step),
        });
        assert_eq!(symptom, "versions");
    }

    #[test]
    fn reordered_rows_are_reported() {
        let symptom = find_symptom(|table, step| {
            let mut step = step.clone();
            if let Step::CopyRows { offsets, .. } = &mut step {
                offsets.reverse();
            }
            driver::apply_step(table, &step)
        });
        assert_eq!(symptom, "iter");
    }
}
