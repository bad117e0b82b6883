//! The triggers of known bugs, and the edit that removes each from a case.
//!
//! Where possible an edit does the same work in another way, because omitting a step also removes
//! whatever else that step exposes.

use std::collections::BTreeSet;

use serde::Deserialize;
use table::{
    backend::{CREATED_AT, UPDATED_AT},
    index::{IndexKind, PredicateOp},
};

use super::{filter_pattern::FilterPattern, tag};
use crate::{
    arguments::{
        Actor, FillPattern, Filter, FilterExt, KEY, KEY_LIMIT, NewRows, PRIMARY_ACTOR, Selector,
    },
    case::Dataset,
    events::Event,
    operations::{
        Operation, Step,
        append::{Append, AppendedColumns},
        commit_plan::CommitPlan,
        commit_segments::CommitSegments,
        compaction,
        create_index::CreateIndex,
        execute_plan::ExecutePlan,
        merge_insert::{WhenMatched, WriteMode},
        open::Open,
        optimize_indices::ALL_SEGMENTS,
        patch::{Patch, PatchMethod},
        plan_compaction::PlanCompaction,
        query::RunQuery,
        update::Update,
    },
};

/// A part of a case that a bug needs. The serialized names are stable ids.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    /// The table uses the default file version instead.
    LegacyFormat,
    /// The table has no stable row ids instead.
    StableRowIds,
    /// The steps with one of these event ids or operation names are omitted.
    Steps(Vec<String>),
    /// A BTree on the key replaces each index on a column of the type with this name.
    IndexOn(String),
    /// Each vector index has one partition instead.
    MultiplePartitions,

    /// Each deferred compaction is eager instead.
    DeferredCompaction,
    /// Each eager compaction is deferred instead.
    EagerCompaction,
    /// Each manual task lists its fragments in ascending order instead.
    UnsortedTask,
    /// Each manual task has only the first fragment instead, after an append of one row.
    EmptyTask,
    /// Lance's planner replaces each manual task.
    ManualTask,

    /// Each secondary actor reopens the table before it writes.
    StaleHandle,
    /// Compactions and index segments are prepared immediately before their commit.
    OutdatedWork,
    /// Each index is created by one call instead of from staged segments.
    StagedSegments,
    /// Each optimization merges all segments instead.
    UnmergedSegments,
    /// Each optimization has no row limit instead.
    SegmentLimit,
    /// No optimization retrains.
    Retraining,

    /// An update replaces each overlay.
    Overlay,
    /// An update or a full merge-insert replaces each in-place rewrite.
    InPlaceRewrite,
    /// An update gives the rows a value before each overlay.
    OverlaidNulls,
    /// Each merge-insert deletes its unmatched rows by key instead of by its filter.
    MergeDeleteFilter,
    /// No merge-insert deletes unmatched rows.
    MergeDeleteClause,
    /// Each merge-insert that fails on a matched row keeps that row instead.
    FailOnMatch,

    /// Each filter with this pattern excludes the rows that are null in the pattern's columns.
    NullRows(FilterPattern),
    /// Filters select by key instead of by version, and no query returns a version column.
    VersionColumns,
    /// Filters select by key instead of by any system column.
    SystemColumnFilters,
    /// Each query disables scalar indexes.
    ScalarIndexUse,
    /// Each query has the default batch size instead.
    BatchSize,
}

impl Trigger {
    /// Returns the trigger for the most specific event in `tag_ids`, if there is an event.
    pub fn guess_from_tags(tag_ids: &BTreeSet<String>) -> Option<Self> {
        Some(match *tag::list_events(tag_ids).first()? {
            Event::LegacyFormat => Self::LegacyFormat,
            Event::StableRowIds => Self::StableRowIds,
            Event::DeferredCompaction => Self::DeferredCompaction,
            Event::EagerCompaction => Self::EagerCompaction,
            Event::UnsortedTask => Self::UnsortedTask,
            Event::EmptyTask => Self::EmptyTask,
            Event::MixedTask => Self::ManualTask,
            Event::StaleHandle | Event::HandleOlderThanPlan => Self::StaleHandle,
            Event::OutdatedWork => Self::OutdatedWork,
            Event::OptimizeWithoutMerge => Self::UnmergedSegments,
            Event::SegmentLimit => Self::SegmentLimit,
            Event::Retrain => Self::Retraining,
            Event::Overlay => Self::Overlay,
            Event::InPlaceRewrite | Event::UpdateColumns | Event::DataReplacement => {
                Self::InPlaceRewrite
            }
            event => Self::Steps(vec![event.get_id().to_owned()]),
        })
    }

    /// Returns `case` without this trigger.
    pub fn remove(&self, case: &Dataset) -> Dataset {
        self.remove_from_steps(case, None)
    }

    /// Like [`Self::remove`], but the last step may only be edited, and stays the last.
    pub fn remove_keeping_last_step(&self, case: &Dataset) -> Dataset {
        self.remove_from_steps(case, case.steps.len().checked_sub(1))
    }

    fn remove_from_steps(&self, case: &Dataset, kept_index: Option<usize>) -> Dataset {
        let mut edited = Dataset { steps: Vec::new(), ..case.clone() };
        edited.table.stable_row_ids &= *self != Self::StableRowIds;
        edited.table.file_version.take_if(|_| *self == Self::LegacyFormat);
        let mut postponed_steps = Vec::new();
        for (index, step) in case.steps.iter().enumerate() {
            let mut replacement = match self {
                Self::OutdatedWork => postpone_preparation(step, &mut postponed_steps),
                _ => self.replace_step(case, step.clone()),
            };
            if replacement.is_empty() && kept_index == Some(index) {
                replacement.push(step.clone());
            }
            edited.steps.extend(replacement);
        }
        edited
    }

    /// Returns the steps that replace `step`, which belongs to `case`.
    fn replace_step(&self, case: &Dataset, mut step: Step) -> Vec<Step> {
        let actor = step.actor;
        let to_step = |operation| Step { actor, operation };
        match (self, &step.operation) {
            (Self::Steps(ids), operation) => {
                let event_ids = operation.list_events().into_iter().map(Event::get_id);
                let mut own_ids = event_ids.chain([operation.get_name()]);
                if own_ids.any(|own_id| ids.iter().any(|id| id == own_id)) {
                    return Vec::new();
                }
            }
            (Self::IndexOn(type_name), _) => {
                let has_type = |column: &str| {
                    let mut fields =
                        case.list_fields().into_iter().filter(|field| field.name == column);
                    fields.any(|field| field.data_type.to_string() == *type_name)
                };
                if let Some(index) =
                    step.operation.get_arguments_mut().index.filter(|it| has_type(&it.column))
                {
                    (index.column, index.kind) = (KEY.to_owned(), IndexKind::Btree);
                    index.extra_partitions = 0;
                }
            }
            // Stable row ids made Lance reject it, so it must have no effect without them either.
            (Self::StableRowIds, Operation::Compact(options)) if options.0.deferred => {
                return Vec::new();
            }
            (Self::EmptyTask, Operation::PlanCompaction(plan)) if plan.manual_task.is_some() => {
                // The table may have no fragment.
                let ids = KEY_LIMIT - 1..KEY_LIMIT;
                let rows =
                    NewRows { ids, rows_per_fragment: 1, fill: FillPattern::Constant(Some(0)) };
                let append = Append { rows, columns: AppendedColumns::All };
                let plan = PlanCompaction { manual_task: Some(vec![0]), ..plan.clone() };
                return vec![to_step(append.into()), to_step(plan.into())];
            }
            (Self::StaleHandle, _) if list_possible_events(&step).contains(&Event::StaleHandle) => {
                return vec![build_reopen_step(actor), step];
            }
            (Self::StagedSegments, Operation::StageSegments(index)) => {
                return vec![to_step(CreateIndex(index.0.clone()).into())];
            }
            (Self::Overlay | Self::InPlaceRewrite, Operation::Patch(patch))
                if (patch.method == PatchMethod::Overlay) == (*self == Self::Overlay) =>
            {
                let update = Update::from_keys(
                    patch.ids.clone(),
                    &patch.columns,
                    patch.class,
                    &case.list_fields(),
                )
                .map(Operation::from);
                return update.map(to_step).into_iter().collect();
            }
            (Self::OverlaidNulls, Operation::Patch(patch))
                if patch.method == PatchMethod::Overlay =>
            {
                let rewrite =
                    Patch { method: PatchMethod::UpdateColumns, class: Some(0), ..patch.clone() };
                return vec![to_step(Operation::Patch(rewrite)), step];
            }
            _ => self.edit_operation(&mut step.operation),
        }
        vec![step]
    }

    fn edit_operation(&self, operation: &mut Operation) {
        if let Some(options) = operation.get_arguments_mut().compaction {
            options.deferred &= !matches!(self, Self::DeferredCompaction | Self::StableRowIds);
            options.deferred |= *self == Self::EagerCompaction;
        }
        if let (Self::MultiplePartitions, Some(index)) = (self, operation.get_arguments_mut().index)
        {
            index.extra_partitions = 0;
        }
        if let Some(filter) = operation.get_arguments_mut().filter {
            self.edit_filter(filter);
        }
        match (self, operation) {
            // Fragment ids may be unsorted although their positions are sorted.
            (
                Self::UnsortedTask,
                Operation::PlanCompaction(PlanCompaction { manual_task: Some(task), .. }),
            ) if task.is_sorted() => {
                task.truncate(1);
            }
            (
                Self::UnsortedTask,
                Operation::PlanCompaction(PlanCompaction { manual_task: Some(task), .. }),
            ) => task.sort(),
            (Self::ManualTask, Operation::PlanCompaction(PlanCompaction { manual_task, .. })) => {
                *manual_task = None
            }
            (Self::UnmergedSegments, Operation::OptimizeIndices(options)) => {
                options.num_indices_to_merge = Some(ALL_SEGMENTS);
            }
            (Self::Retraining, Operation::OptimizeIndices(options)) => options.retrain = false,
            (Self::SegmentLimit, Operation::OptimizeIndices(options)) => {
                (options.max_rows_per_segment, options.max_rows_per_task) = (None, None);
            }
            (Self::InPlaceRewrite, Operation::MergeInsert(merge)) => {
                (merge.columns, merge.write_mode) = (Vec::new(), None);
            }
            (Self::MergeDeleteFilter, Operation::MergeInsert(merge)) => {
                if let Some(filter) = &mut merge.delete_unmatched {
                    *filter = Filter::from_keys(0..1);
                }
            }
            (Self::MergeDeleteClause, Operation::MergeInsert(merge)) => {
                merge.delete_unmatched = None;
            }
            (Self::FailOnMatch, Operation::MergeInsert(merge))
                if merge.when_matched == WhenMatched::Fail =>
            {
                merge.when_matched = WhenMatched::Keep;
            }
            (Self::VersionColumns, Operation::Query(RunQuery { query, .. })) => {
                query.projection.retain(|name| name != CREATED_AT && name != UPDATED_AT);
            }
            (Self::ScalarIndexUse, Operation::Query(RunQuery { query, .. })) => {
                query.options.unindexed = true;
            }
            (Self::BatchSize, Operation::Query(RunQuery { query, .. })) => {
                query.options.batch_size = None
            }
            _ => {}
        }
    }

    fn edit_filter(&self, filter: &mut Filter) {
        match self {
            Self::NullRows(pattern) => {
                for column in pattern.find_columns(&filter.clone()) {
                    let is_not_null =
                        Filter::Not(Filter::on_column(column, PredicateOp::IsNull).into());
                    *filter = Filter::And(filter.clone().into(), is_not_null.into());
                }
            }
            Self::VersionColumns | Self::SystemColumnFilters => {
                let Ok(by_key) =
                    filter.try_map::<_, std::convert::Infallible>(&|leaf| match leaf {
                        Selector::SystemColumn { column, ids }
                            if column.is_row_version() || *self == Self::SystemColumnFilters =>
                        {
                            let op = PredicateOp::Between(ids.start.into(), (ids.end - 1).into());
                            Ok(Selector::Column { name: KEY.to_owned(), op })
                        }
                        other => Ok(other.clone()),
                    });
                *filter = by_key;
            }
            _ => {}
        }
    }
}

/// Returns the events of `step`, including those that depend on the state of the table.
pub fn list_possible_events(step: &Step) -> Vec<Event> {
    let mut events = step.operation.list_events();
    let uses_old_version = events
        .iter()
        .any(|event| matches!(event, Event::Restore | Event::Branch | Event::Clone | Event::Tag));
    let is_secondary = step.actor != PRIMARY_ACTOR;
    if is_secondary && !events.is_empty() && !uses_old_version {
        events.push(Event::StaleHandle);
    }
    match &step.operation {
        Operation::PlanCompaction(PlanCompaction { options, manual_task }) => {
            events.extend(compaction::list_events(options));
            if let Some(task) = manual_task {
                events.push(Event::MixedTask);
                events.extend((!task.is_sorted()).then_some(Event::UnsortedTask));
                events.extend(task.is_empty().then_some(Event::EmptyTask));
            }
        }
        Operation::CommitPlan(_) | Operation::CommitSegments(_) => {
            events.push(Event::OutdatedWork);
            events.extend(is_secondary.then_some(Event::HandleOlderThanPlan));
        }
        Operation::MergeInsert(merge)
            if !merge.columns.is_empty() && merge.write_mode != Some(WriteMode::RewriteRows) =>
        {
            events.push(Event::InPlaceRewrite);
        }
        _ => {}
    }
    events
}

/// A step that prepares a commit, and the actor that owns the prepared work.
struct PostponedStep {
    owner: Actor,
    step: Step,
}

/// Returns the steps that replace `step` when work is prepared immediately before its commit.
fn postpone_preparation(step: &Step, postponed_steps: &mut Vec<PostponedStep>) -> Vec<Step> {
    let mut commit = step.clone();
    let owner = match &mut commit.operation {
        Operation::PlanCompaction(_) | Operation::StageSegments(_) => {
            let owner = step.actor;
            if owner != PRIMARY_ACTOR {
                postponed_steps.push(PostponedStep { owner, step: build_reopen_step(owner) });
            }
            postponed_steps.push(PostponedStep { owner, step: step.clone() });
            return Vec::new();
        }
        Operation::ExecutePlan(ExecutePlan { owner }) => {
            postponed_steps.push(PostponedStep { owner: *owner, step: step.clone() });
            return Vec::new();
        }
        Operation::CommitPlan(CommitPlan { owner, only_last, reversed }) => {
            (*only_last, *reversed) = (false, false);
            *owner
        }
        Operation::CommitSegments(CommitSegments { owner, .. }) => *owner,
        _ => return vec![commit],
    };
    let preparation = postponed_steps.extract_if(.., |postponed| postponed.owner == owner);
    preparation.map(|postponed| postponed.step).chain([commit]).collect()
}

/// Returns the step that moves the handle of `actor` to the latest version.
fn build_reopen_step(actor: Actor) -> Step {
    Step { actor, operation: Open::default().into() }
}
