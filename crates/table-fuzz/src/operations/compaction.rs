//! What `compact` and the three steps of a distributed compaction share.

use table::{backend::AllowedError, types::FileVersion};

use super::{append, delete, prelude::*, update};
use crate::generate::TINY_BATCH_SIZES;
use crate::oracles::coverage::is_untranslatable_index;

/// Lance's default `target_rows_per_fragment`.
const DEFAULT_TARGET_ROWS: usize = 1 << 20;
/// By default, Lance rewrites a fragment of which more than one row in this many is deleted.
const DELETION_THRESHOLD_DIVISOR: usize = 10;
/// It is below the size of any file, so a rewrite starts a new file as early as it can.
const TINY_FILE_BYTES: usize = 1;
const REMAP_MODE_KEY: &str = "lance.compaction.index_remap_mode";
/// In earlier releases, a fragment reuse index keeps the planner from merging adjacent fragments.
const FIRST_VERSION_THAT_MERGES_AFTER_DEFERRAL: u64 = 15;

pub const METRICS: ResultShape =
    ResultShape::Counts(&["fragments_removed", "fragments_added", "files_removed", "files_added"]);

const COUNT_FILES: &str = "\
def count_files(ds):
    return [(f.fragment_id, len(f.data_files()) + (f.deletion_file() is not None)) for f in ds.get_fragments()]";

const LIST_FRAGMENTS_OVER_FILE_LIMIT: &str = "\
def list_fragments_over_file_limit(ds, ids, limit):
    layouts = [layout for layout in ds.stats.column_layout_stats() if layout[\"fragment_id\"] in ids]
    return [layout[\"fragment_id\"] for layout in layouts if layout[\"live_file_count\"] > limit]";

/// `recalculate_fragment_bitmap` needs a segment to cover all fragments of a task or none…
pub const SEGMENT_SPLIT: ErrorRule =
    ErrorRule::with_message("split of indexed and non-indexed", Releases::All);
/// …and so does `validate_fragment_groups_preserve_index_boundaries`.
pub const BOUNDARY_CROSSED: ErrorRule =
    ErrorRule::with_message("crosses the physical coverage boundary", Releases::Since(14));
/// See `reject_eager_remap_over_undrained_fri`.
const REMAPS_PENDING: ErrorRule = ErrorRule::with_message("pending remaps", Releases::Since(15));
/// See `reject_eager_remap_on_tagged_fri`.
const DEFERRAL_REQUIRED: ErrorRule =
    ErrorRule::with_message("requires defer_index_remap", Releases::Since(14));
/// See `ensure_frag_reuse_recording_allowed_when`: a fragment reuse index maps addresses, not row ids.
const DEFERRAL_WITH_STABLE_ROW_IDS: [ErrorRule; 2] = [
    ErrorRule::with_message(
        "not supported on datasets with stable row IDs",
        Releases::Between(9, 13),
    ),
    ErrorRule::with_message(
        "defer_index_remap: the dataset uses stable row IDs",
        Releases::Since(14),
    ),
];
/// `commit_compaction` rejects it, because the index entries of the overlaid cells would be stale.
const OVERLAY_UNDER_TAGGED_INDEX: ErrorRule =
    ErrorRule::with_message("carries data overlay files", Releases::Since(14));
/// `live_row_addrs` needs the fragments of a task in id order.
const TASK_UNSORTED: ErrorRule =
    ErrorRule::with_message("not in ascending id order", Releases::Since(14));
/// The fix of K5 rejects a task without fragments.
const TASK_EMPTY: ErrorRule =
    ErrorRule::with_message("must contain at least one old fragment", Releases::All);
/// An empty or unsorted task is invalid input, which a later release may reject with any message.
const TASK_INVALID: ErrorRule =
    ErrorRule { pattern: AllowedError::AnyRejection, releases: Releases::Since(16) };

/// Generates options, usually after a step that gives the compaction something to do.
pub fn generate_options(generator: &mut Generator) -> CompactionOptions {
    let (size, option_probability) =
        (generator.rows_per_fragment, generator.config.option_probability);
    // These merge everything, merge pairs, rewrite only fragments with deletions, and split those.
    let target_rows = generator.choices.choose(&[
        None,
        None,
        None,
        Some(size + 1),
        Some(size + 1),
        Some(size),
        Some(2),
        Some(3),
    ]);
    let merges = target_rows.is_none_or(|target| target > size);
    if generator.actor == PRIMARY_ACTOR {
        if merges && !generator.has_compaction_work {
            _ = generator.choices.choose(&[
                delete::generate_delete,
                delete::generate_delete,
                append::generate_append,
                update::generate_update,
            ])(generator);
        } else if !merges || generator.choices.draw_bool(Quarter) {
            _ = delete::generate_delete(generator);
        }
    }
    if merges {
        let row_count = generator.latest.rows.len().max(1);
        generator.rows_per_fragment =
            target_rows.map_or(row_count, |target| row_count.min(target.div_ceil(size) * size));
    }
    generator.has_compaction_work = false;
    let choices = &mut generator.choices;
    let limit_probability = if choices.draw_bool(option_probability) { Quarter } else { Never };
    CompactionOptions {
        target_rows,
        materialize_all_deletions: choices.draw_bool(ThreeQuarters),
        // Most releases reject deferral on a table with stable row ids.
        deferred: choices.draw_bool(generator.config.deferral_probability)
            && (!generator.latest.table.stable_row_ids || choices.draw_bool(Quarter)),
        compact_remap: choices.draw_bool(Half),
        binary_copy: choices.draw_bool(Half),
        batch_size: choices.choose_optional(option_probability, &TINY_BATCH_SIZES),
        max_bytes_per_file: choices.choose_optional(limit_probability, &[TINY_FILE_BYTES]),
        max_source_fragments: choices.choose_optional(limit_probability, &[2, 3]),
        max_data_files_per_fragment: choices.choose_optional(limit_probability, &[1, 2]),
    }
}

pub fn list_events(options: &CompactionOptions) -> Vec<Event> {
    let mut events = match (options.deferred, options.compact_remap) {
        (true, _) => vec![Event::Compaction, Event::DeferredCompaction],
        (false, true) => vec![Event::Compaction, Event::EagerCompaction, Event::CompactRemap],
        (false, false) => vec![Event::Compaction, Event::EagerCompaction, Event::DirectMap],
    };
    events.extend(options.binary_copy.then_some(Event::BinaryCopy));
    events.extend(options.max_data_files_per_fragment.map(|_| Event::Repack));
    events
}

/// Lists the events of executing or committing `tasks` of `plan`.
pub fn list_task_events(
    context: &StepContext,
    plan: &CompactionPlan,
    tasks: &[&Vec<u32>],
) -> Vec<Event> {
    let splits_segment = |task: &&Vec<u32>| {
        context.latest.layout.segments.iter().any(|segment| segment.covers_partly(task))
    };
    let mut events = list_events(&plan.options);
    events.extend(context.is_outdated(&plan.source).then_some(Event::OutdatedWork));
    events.extend(
        (context.snapshot.version < plan.source.version).then_some(Event::HandleOlderThanPlan),
    );
    events.extend(tasks.iter().any(splits_segment).then_some(Event::MixedTask));
    events.extend(tasks.iter().any(|task| !task.is_sorted()).then_some(Event::UnsortedTask));
    events.extend(tasks.iter().any(|task| task.is_empty()).then_some(Event::EmptyTask));
    events
}

pub fn with_options(call: Call, options: &CompactionOptions) -> Call {
    call.with_option("target_rows_per_fragment", options.target_rows)
        .with_option(
            "materialize_deletions_threshold",
            options.materialize_all_deletions.then_some(0.0),
        )
        .with_flag("defer_index_remap", options.deferred)
        .with_option("compaction_mode", options.binary_copy.then_some("try_binary_copy"))
        .with_option("batch_size", options.batch_size)
        .with_option("max_bytes_per_file", options.max_bytes_per_file)
        .with_option("max_source_fragments", options.max_source_fragments)
        .with_option("max_data_files_per_fragment", options.max_data_files_per_fragment)
        // Tasks then finish in order, so fragments get the same ids in every run.
        .with_keyword("num_threads", 1_usize)
}

/// Wraps `statement` in the table configuration by which pylance selects the remap mode.
///
/// Setting it moves a stale handle to the latest version, so that is omitted if the mode is this
/// Lance's default and the table is known to have no other.
pub fn with_remap_mode(
    context: &StepContext,
    options: &CompactionOptions,
    statement: Statement,
) -> Vec<Statement> {
    let set_mode = |is_compact: bool| {
        let mode = if is_compact { "compact" } else { "direct" };
        let config = Value::Struct([(REMAP_MODE_KEY.to_owned(), mode.into())].into());
        Statement::Run(Call::on(context.get_handle(), "update_config").with_argument(config))
    };
    let is_default_compact = context.capabilities.contains(&Capability::CompactRemapByDefault);
    let may_have_other_mode =
        !options.deferred && context.session.failed_remap_modes.contains(&!is_default_compact);
    if options.compact_remap != is_default_compact || may_have_other_mode {
        vec![set_mode(options.compact_remap), statement, set_mode(is_default_compact)]
    } else {
        vec![statement]
    }
}

/// `is_manual` says that the task does not come from Lance's planner.
pub fn list_allowed_errors(context: &StepContext, is_manual: bool) -> Vec<ErrorRule> {
    let (snapshot, is_tagged) = (context.snapshot, context.session.has_tagged_reuse_index);
    let mut rules = Vec::new();
    if context.has_event(Event::MixedTask) {
        rules.push(SEGMENT_SPLIT);
    }
    // Under a tagged index, a segment also lists the fragments that it covers only by translation.
    if context.has_event(Event::MixedTask)
        || is_tagged && (is_manual || context.has_event(Event::OutdatedWork))
    {
        rules.push(BOUNDARY_CROSSED);
    }
    if context.has_event(Event::EagerCompaction) {
        rules.extend(
            (snapshot.has_had(Event::DeferredCompaction)
                || context.latest.has_had(Event::DeferredCompaction))
            .then_some(REMAPS_PENDING),
        );
        rules.extend(is_tagged.then_some(DEFERRAL_REQUIRED));
    } else if snapshot.table.stable_row_ids {
        rules.extend(DEFERRAL_WITH_STABLE_ROW_IDS);
    }
    rules.extend(
        (is_tagged && snapshot.has_had(Event::Overlay)).then_some(OVERLAY_UNDER_TAGGED_INDEX),
    );
    if context.has_event(Event::UnsortedTask) {
        rules.extend([TASK_UNSORTED, TASK_INVALID]);
    }
    if context.has_event(Event::EmptyTask) {
        rules.extend([TASK_EMPTY, TASK_INVALID]);
    }
    rules
}

/// `commit_compaction` commits rewrites before repacks, and documents that the second commit may conflict.
pub fn may_commit_before_error(context: &StepContext) -> bool {
    context.has_event(Event::Repack) && context.is_concurrent()
}

/// Lists fragments that `plan_compaction` must select in `snapshot`. It may select more.
pub fn list_required_fragments(
    snapshot: &Snapshot,
    options: &CompactionOptions,
    transition: &Transition,
) -> Vec<u32> {
    let live_counts = snapshot.rows.values().counts_by(TableRow::get_fragment);
    let has_many_deletions = |fragment: &Fragment| {
        let physical_count = fragment.physical_rows as usize;
        let deleted_count = physical_count - live_counts.get(&fragment.id).unwrap_or(&0);
        deleted_count > 0
            && (options.materialize_all_deletions
                || deleted_count * DELETION_THRESHOLD_DIVISOR > physical_count)
    };
    let is_candidate = |fragment: &Fragment| {
        has_many_deletions(fragment)
            || (fragment.physical_rows as usize)
                < options.target_rows.unwrap_or(DEFAULT_TARGET_ROWS)
    };
    // The planner merges adjacent candidates that are in the same segments, unless a file is at its
    // size limit or the fragment reuse index separates them.
    let merges = options.max_bytes_per_file.is_none()
        && !transition.session.has_tagged_reuse_index
        && (!snapshot.has_had(Event::DeferredCompaction)
            || transition.major_version >= FIRST_VERSION_THAT_MERGES_AFTER_DEFERRAL);
    let fragments = &snapshot.layout.fragments;
    let mut required = fragments
        .iter()
        .filter(|fragment| has_many_deletions(fragment))
        .map(|fragment| fragment.id)
        .collect_vec();
    for [left, right] in fragments.array_windows().filter(|_| merges) {
        let pair = [left.id, right.id];
        if is_candidate(left)
            && is_candidate(right)
            && !snapshot.layout.segments.iter().any(|segment| segment.covers_partly(&pair))
        {
            required.extend(pair);
        }
    }
    // The planner stops at the first task that exceeds `max_source_fragments`.
    let is_limited = options.max_source_fragments.is_some_and(|limit| fragments.len() > limit);
    if is_limited { Vec::new() } else { required }
}

/// Requires that the fragments `ids` are gone.
pub fn require_rewritten(transition: &Transition, ids: &[u32]) -> OracleResult {
    match ids.iter().find(|&&id| transition.observed.layout.has_fragment(id)) {
        None => Ok(()),
        Some(&id) => Err(Violation::from_fragments(
            Symptom::NoEffect,
            transition.observed,
            Expected::Excluding(to_row(id)),
        )),
    }
}

/// Requires that none of the fragments `ids` has more data files than `options` allow.
pub fn require_repacked(
    transition: &Transition,
    options: &CompactionOptions,
    ids: Vec<u32>,
) -> Option<ReadCheck> {
    let (limit, observed) = (options.max_data_files_per_fragment?, transition.observed);
    // `plan_fragment_repack` moves neither a legacy file nor a blob, and a concurrent commit may add a file.
    let may_exceed_limit = observed.table.file_version == Some(FileVersion::Legacy)
        || observed.columns.iter().any(|column| column.field.data_type == ColumnType::BLOB)
        || observed.has_event(Event::StaleHandle)
        || observed.has_event(Event::OutdatedWork);
    let call = Call::function("list_fragments_over_file_limit", LIST_FRAGMENTS_OVER_FILE_LIMIT)
        .with_argument(Handle::Reader)
        .with_argument(ids)
        .with_argument(limit);
    (!may_exceed_limit).then(|| ReadCheck {
        symptom: Symptom::NoEffect,
        read: Read { call, shape: ResultShape::Values },
        expected: Expected::exactly(Vec::new()),
    })
}

/// Returns the id of each fragment with its number of data and deletion files.
pub fn count_files() -> Read {
    Read {
        call: Call::function("count_files", COUNT_FILES).with_argument(Handle::Reader),
        shape: ResultShape::Tuples,
    }
}

pub fn list_counts(transition: &Transition) -> Vec<Count> {
    let Transition { before, observed, .. } = transition;
    let removed = transition.list_removed_fragments();
    let added_count = observed.layout.list_fragments_not_in(&before.layout).len();
    let mut counts = vec![
        Count { key: "fragments_removed", value: removed.len() },
        Count { key: "fragments_added", value: added_count },
    ];
    // The file counts also include repacked files and overlays, and come from the planned version.
    let is_plain = ![Event::Repack, Event::StaleHandle, Event::OutdatedWork]
        .iter()
        .any(|&event| observed.has_event(event));
    if is_plain && !before.has_had(Event::Overlay) {
        let is_removed = |row: &&Vec<Value>| removed.iter().any(|&id| row[..1] == to_row(id));
        let file_count: i64 = transition
            .prerequisite
            .iter()
            .filter(is_removed)
            .filter_map(|row| row[1].as_int())
            .sum();
        counts.push(Count { key: "files_removed", value: file_count as usize });
        counts.push(Count { key: "files_added", value: added_count });
    }
    counts
}

/// Whether `rows` have moved under a tagged fragment reuse index, through which an FM or JSON index
/// cannot translate addresses. `withdraw_undeferrable_rewrite_coverage` then removes their coverage.
pub fn is_untranslatable(transition: &Transition, state: &IndexState, rows: UncoveredRows) -> bool {
    is_untranslatable_index(transition, state) && rows.source != Some(rows.fragment)
}

pub fn get_coverage_rule(
    transition: &Transition,
    state: &IndexState,
    rows: UncoveredRows,
) -> CoverageRule {
    let Transition { before, observed, .. } = transition;
    // These kinds store addresses that Lance cannot remap, even with stable row ids.
    let needs_rebuild = !state.index.kind.can_be_remapped()
        && (observed.has_event(Event::EagerCompaction) || observed.table.stable_row_ids);
    // `remap_fragment_bitmap` gives a segment the output of a task only if it had all the sources.
    let removed = transition.list_removed_fragments();
    let is_split = observed.has_event(Event::MixedTask)
        && before
            .layout
            .list_segments(&state.index.name)
            .any(|segment| segment.covers_partly(&removed));
    // The index has the values under an overlay. See `prune_overlay_stale_fields_from_indices`.
    let is_overlaid = before.list_ancestors_since(state.built_at).any(|newer| {
        newer.has_event(Event::Overlay) && newer.written_columns.contains(&state.index.column)
    });
    let has_moved = rows.source != Some(rows.fragment);
    if has_moved && (needs_rebuild || is_split || is_overlaid)
        || is_untranslatable(transition, state, rows)
    {
        CoverageRule::Optional
    } else {
        CoverageRule::Preserved
    }
}
