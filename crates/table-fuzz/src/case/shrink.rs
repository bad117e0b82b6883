//! The edits that shrink a case, the most aggressive first.

use std::ops::Range;

use engine::{
    edit::{Edit, edit},
    finding::Finding,
};
use table::{index::IndexKind, types::ColumnType};

use super::Dataset;
use crate::{
    arguments::{Filter, FilterExt, Key, PRIMARY_ACTOR, shrink_range},
    operations::{Operation, ShrinkContext, Step},
};

/// A filter that is not a range of keys is replaced by each of this many single keys.
const SINGLE_KEY_COUNT: Key = 4;

/// Collects edited copies of one case.
struct ShrinkCandidates<'a> {
    original: &'a Dataset,
    cases: Vec<Dataset>,
}

impl ShrinkCandidates<'_> {
    fn add(&mut self, change: impl FnOnce(&mut Dataset)) {
        let mut case = self.original.clone();
        change(&mut case);
        self.cases.push(case.prune_steps());
    }
}

pub fn list_edits(case: &Dataset, finding: &Finding) -> Vec<Edit<Dataset>> {
    let mut candidates = ShrinkCandidates { original: case, cases: Vec::new() };
    add_removals(&mut candidates, finding);
    add_simplifications(&mut candidates);
    // Some steps work only together, such as the last two of a plan.
    for index in 1..case.steps.len() {
        candidates.add(|case| _ = case.steps.drain(index - 1..=index));
    }
    for key_count in [1, case.rows.rows_per_fragment as Key] {
        candidates.add(|case| shift_keys_down(case, key_count));
    }
    // Files are slower, so this comes last.
    candidates.add(|case| case.table.in_memory = false);
    candidates
        .cases
        .into_iter()
        .map(|shrunk| edit(move |case: &mut Dataset| case.clone_from(&shrunk)))
        .collect()
}

fn add_removals(candidates: &mut ShrinkCandidates, finding: &Finding) {
    let case = candidates.original;
    if let Some(failing_index) = finding.step.filter(|&index| index < case.steps.len()) {
        let is_read =
            |step: &Step| matches!(step.operation, Operation::Check(_) | Operation::Query(_));
        let failing_step = &case.steps[failing_index];
        candidates.add(|case| case.steps.truncate(failing_index + 1));
        candidates.add(|case| case.steps.retain(|step| !is_read(step) || step == failing_step));
    }
    for index in 0..case.columns.len() {
        candidates.add(|case| _ = case.columns.remove(index));
    }
    for index in 0..case.steps.len() {
        candidates.add(|case| _ = case.steps.remove(index));
    }
    // A step that writes new rows may only be there to make the table larger.
    for (index, step) in case.steps.iter().enumerate() {
        if let Some(rows) = step.operation.get_arguments().rows {
            candidates.add(|case| {
                case.steps.remove(index);
                case.rows.ids.end = rows.ids.end;
            });
        }
    }
}

fn add_simplifications(candidates: &mut ShrinkCandidates) {
    let case = candidates.original;
    candidates.add(|case| case.table.stable_row_ids = false);
    candidates.add(|case| case.table.file_version = None);
    for rows in case.rows.shrink() {
        candidates.add(|case| case.rows = rows);
    }
    let context = ShrinkContext { fields: case.list_fields(), initial_keys: case.rows.ids.clone() };
    for (index, step) in case.steps.iter().enumerate() {
        candidates.add(|case| case.steps[index].actor = PRIMARY_ACTOR);
        for operation in shrink_operation(&step.operation, &context) {
            candidates.add(|case| case.steps[index].operation = operation);
        }
    }
    for index in 0..case.columns.len() {
        candidates.add(|case| case.columns[index].not_null = false);
        candidates.add(|case| case.columns[index].data_type = ColumnType::INT64);
        candidates.add(|case| convert_to_integer_with_btrees(case, index));
    }
}

fn shrink_operation(operation: &Operation, context: &ShrinkContext) -> Vec<Operation> {
    let mut candidates = operation.shrink(context);
    let mut original = operation.clone();
    let arguments = original.get_arguments_mut();
    // Each candidate replaces one shared argument by a shrunk value.
    macro_rules! shrink_argument {
        ($name:ident, $shrink:expr) => {
            for value in arguments.$name.as_deref().map($shrink).unwrap_or_default() {
                let mut candidate = operation.clone();
                *candidate.get_arguments_mut().$name.expect("the copy has the same arguments") =
                    value;
                candidates.push(candidate);
            }
        };
    }
    shrink_argument!(columns, |columns| Vec::from_iter(
        columns.iter().map(|name| vec![name.clone()])
    ));
    shrink_argument!(rows, |rows| rows.shrink());
    shrink_argument!(keys, shrink_range);
    shrink_argument!(filter, |filter| shrink_filter(filter, &context.initial_keys));
    shrink_argument!(compaction, |options| options.shrink());
    shrink_argument!(index, |index| index.shrink());
    candidates.retain(|candidate| candidate != operation);
    candidates
}

fn shrink_filter(filter: &Filter, initial_keys: &Range<Key>) -> Vec<Filter> {
    let ranges = match filter.as_key_range() {
        Some(keys) => shrink_range(&keys),
        None => {
            let singles =
                (initial_keys.start..initial_keys.start + SINGLE_KEY_COUNT).map(|key| key..key + 1);
            singles.chain([initial_keys.clone()]).collect()
        }
    };
    filter.shrink().into_iter().chain(ranges.into_iter().map(Filter::from_keys)).collect()
}

fn convert_to_integer_with_btrees(case: &mut Dataset, column_index: usize) {
    let field = &mut case.columns[column_index];
    field.data_type = ColumnType::INT64;
    for index in case.steps.iter_mut().filter_map(|step| step.operation.get_arguments_mut().index) {
        if index.column == field.name {
            index.kind = IndexKind::Btree;
        }
    }
}

/// Removes `key_count` of the initial rows, and lowers the keys in every step by as much.
fn shift_keys_down(case: &mut Dataset, key_count: Key) {
    let shift = |keys: &Range<Key>| (keys.start - key_count).max(0)..(keys.end - key_count).max(1);
    case.rows.ids.end -= key_count;
    for step in &mut case.steps {
        let arguments = step.operation.get_arguments_mut();
        for keys in arguments.rows.map(|rows| &mut rows.ids).into_iter().chain(arguments.keys) {
            *keys = shift(keys);
        }
        if let Some(filter) = arguments.filter
            && let Some(keys) = filter.as_key_range()
        {
            *filter = Filter::from_keys(shift(&keys));
        }
    }
}
