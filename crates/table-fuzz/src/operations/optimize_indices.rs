//! `optimize_indices`.

use super::{
    indexing::{is_indexable, require_new_segments},
    prelude::*,
};

/// It exceeds the segment count of any generated index.
pub const ALL_SEGMENTS: usize = 100;
const MERGE_COUNTS: [Option<usize>; 8] =
    [None, None, None, Some(0), Some(0), Some(1), Some(2), Some(ALL_SEGMENTS)];
const SMALL_ROW_LIMITS: [usize; 3] = [2, 5, 12];
/// A product quantizer needs a training vector for each code.
const MIN_PQ_TRAINING_ROWS: usize = 256;
/// Earlier releases ignore `retrain`.
const FIRST_VERSION_THAT_RETRAINS: u64 = 12;
/// Earlier releases may merge scalar segments despite `num_indices_to_merge=0`.
const FIRST_VERSION_THAT_KEEPS_SEGMENTS: u64 = 14;

/// `skip_unless_named` rejects a named index that it cannot build in tasks of limited size.
const SPLIT_BUILD_IMPOSSIBLE: ErrorRule =
    ErrorRule::with_message("as a split build", Releases::Since(14));
/// `open_and_merge_segments` cannot translate n-gram postings under a tagged fragment reuse index.
const NGRAM_NEEDS_TRANSLATION: ErrorRule =
    ErrorRule::with_message("needs address translation under the tagged", Releases::Since(14));
/// K-means needs at least one vector.
const NO_TRAINING_VECTORS: ErrorRule =
    ErrorRule::with_message("with 0 vectors", Releases::Since(FIRST_VERSION_THAT_RETRAINS));
/// See [`MIN_PQ_TRAINING_ROWS`]. Later releases leave such an index without coverage.
const TOO_FEW_PQ_ROWS: ErrorRule =
    ErrorRule::with_message("Not enough rows to train PQ", Releases::Between(12, 12));
/// `validate_shared_vector_model` merges only segments with the same centroids and quantizer…
const MODELS_DIFFER: ErrorRule =
    ErrorRule::with_message("vector index segments do not share", Releases::Since(9));
/// …and so does `plan_split_vector_index`.
const SPLIT_MODELS_DIFFER: ErrorRule =
    ErrorRule::with_message("do not share one IVF model", Releases::Since(14));

/// An absent option has Lance's default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OptimizeIndices {
    #[serde(skip_serializing_if = "is_default")]
    pub num_indices_to_merge: Option<usize>,
    /// The only index to optimize.
    #[serde(skip_serializing_if = "is_default")]
    pub index_name: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub retrain: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub max_rows_per_segment: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_rows_per_task: Option<usize>,
}

pub fn generate_optimize_indices(generator: &mut Generator) -> Applicable {
    let generate_limit = |generator: &mut Generator| {
        let limit = generator
            .choices
            .choose_optional(generator.config.option_probability, &SMALL_ROW_LIMITS);
        limit.filter(|_| generator.choices.draw_bool(Half))
    };
    let operation = OptimizeIndices {
        num_indices_to_merge: generator.choices.choose(&MERGE_COUNTS),
        index_name: generator.choose_index_name().ok().filter(|_| generator.choices.draw_bool(Low)),
        retrain: generator.choices.draw_bool(VeryLow),
        max_rows_per_segment: generate_limit(generator),
        max_rows_per_task: generate_limit(generator),
    };
    generator.push(operation)
}

impl OptimizeIndices {
    pub fn has_row_limit(&self) -> bool {
        self.max_rows_per_segment.is_some() || self.max_rows_per_task.is_some()
    }

    fn list_selected<'a>(&self, handle: &'a Snapshot) -> Vec<&'a IndexState> {
        let is_selected = |state: &&IndexState| {
            self.index_name.as_ref().is_none_or(|name| *name == state.index.name)
        };
        handle.indexes.iter().chain(&handle.unlisted_indexes).filter(is_selected).collect()
    }

    /// Checks that the newest `num_indices_to_merge` segments have become one. Lance may merge more.
    fn check_segment_count(&self, transition: &Transition, name: &str) -> OracleResult {
        let old_count = transition.before.layout.list_segments(name).count();
        let merged_count = self.num_indices_to_merge.unwrap_or(0).min(old_count);
        let (max_count, count) =
            (old_count - merged_count + 1, transition.observed.layout.list_segments(name).count());
        if merged_count == 0 || count <= max_count {
            return Ok(());
        }
        let expected = Expected::OneOf((1..=max_count).map(|count| vec![to_row(count)]).collect());
        Err(Violation::from_read(
            Symptom::NoEffect,
            metadata::count_segments(name),
            expected,
            vec![to_row(count)],
        )
        .with_index(name))
    }
}

fn count_vectors(snapshot: &Snapshot, state: &IndexState) -> usize {
    snapshot.list_values(&state.index.column).filter(|value| **value != Value::Null).count()
}

/// Whether a retraining has left the index as a definition without coverage, as
/// `expects_definition_only` does for a product quantizer with too few vectors.
fn is_untrained(transition: &Transition, state: &IndexState) -> bool {
    state.index.kind.uses_product_quantizer()
        && count_vectors(transition.observed, state) < MIN_PQ_TRAINING_ROWS
        && transition.observed.list_events_since(state.built_at).contains(&Event::Retrain)
}

/// Whether an update has moved `rows` since the version of the step's handle. With stable row ids
/// it extends the segments of other columns to its new fragment, but a segment that replaces one
/// of those covers only what the handle has read.
fn is_moved_by_concurrent_update(transition: &Transition, rows: UncoveredRows) -> bool {
    let Transition { before, handle, .. } = transition;
    before.table.stable_row_ids
        && !handle.layout.has_fragment(rows.fragment)
        && before
            .list_events_since(handle.time)
            .any(|event| matches!(event, Event::Update | Event::MergeInsert))
}

/// Checks that an optimization without merging has kept each segment that covers a fragment.
fn require_old_segments(transition: &Transition, name: &str) -> OracleResult {
    let Transition { before, observed, .. } = transition;
    let is_live =
        |segment: &&Segment| segment.fragments.iter().any(|&id| before.layout.has_fragment(id));
    let to_uuid_row = |segment: &Segment| vec![Value::from(segment.uuid.as_str())];
    let actual = observed.layout.list_segments(name).map(to_uuid_row).collect_vec();
    let old_uuids =
        before.layout.list_segments(name).filter(is_live).map(to_uuid_row).collect_vec();
    if old_uuids.iter().all(|uuid| actual.contains(uuid)) {
        return Ok(());
    }
    // A reproducer gets other uuids, so it counts the segments that predate the step.
    let read = metadata::count_kept_segments(name, before.version);
    let kept_count = old_uuids.iter().filter(|uuid| actual.contains(uuid)).count();
    let allowed_counts = old_uuids.len()..=before.layout.list_segments(name).count();
    let expected = Expected::OneOf(allowed_counts.map(|count| vec![to_row(count)]).collect());
    Err(Violation::from_read(Symptom::UnrequestedMerge, read, expected, vec![to_row(kept_count)])
        .with_index(name))
}

impl Definition for OptimizeIndices {
    fn list_actions() -> Vec<Action> {
        vec![
            Action::new("optimize_indices", generate_optimize_indices)
                .with_frequency(&[General, Concurrency, Compaction], Half, 4)
                .with_frequency(&[Maintenance], Half, 2),
        ]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::METADATA
    }

    fn get_arguments(&self) -> Arguments<'_> {
        Arguments { index_name: self.index_name.as_deref(), ..Default::default() }
    }

    fn validate(&self, _: &Declarations) -> Validation {
        validate_sizes([self.max_rows_per_segment, self.max_rows_per_task])
    }

    fn shrink(&self, _: &ShrinkContext) -> Vec<Operation> {
        let simpler = apply_each(
            self,
            &[
                |options| *options = Self::default(),
                |options| options.num_indices_to_merge = None,
                |options| options.index_name = None,
                |options| options.retrain = false,
                |options| options.max_rows_per_segment = None,
                |options| options.max_rows_per_task = None,
            ],
        );
        simpler.into_iter().map(Operation::from).collect()
    }

    fn list_events(&self) -> Vec<Event> {
        let mut events = vec![Event::OptimizeIndices];
        events
            .extend((self.num_indices_to_merge == Some(0)).then_some(Event::OptimizeWithoutMerge));
        events.extend(self.retrain.then_some(Event::Retrain));
        events.extend(self.has_row_limit().then_some(Event::SegmentLimit));
        events
    }

    fn list_required_capabilities(&self) -> Vec<Capability> {
        Vec::from_iter(self.has_row_limit().then_some(Capability::SegmentLimits))
    }

    fn remove_unsupported(&mut self, capabilities: &Capabilities) {
        if !capabilities.contains(&Capability::SegmentLimits) {
            (self.max_rows_per_segment, self.max_rows_per_task) = (None, None);
        }
    }

    fn predict(&self, _: &mut Snapshot, View { handle, .. }: View) -> Applicable {
        match &self.index_name {
            Some(name) => handle.get_index(name).map(drop),
            None => skip_if(handle.indexes.is_empty(), SkipReason::IndexMissing),
        }
    }
}

impl Write for OptimizeIndices {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let call = Call::on(context.get_handle(), "optimize.optimize_indices")
            .with_option("num_indices_to_merge", self.num_indices_to_merge)
            .with_option("index_names", self.index_name.as_ref().map(|name| vec![name]))
            .with_flag("retrain", self.retrain)
            .with_option("max_rows_per_segment", self.max_rows_per_segment)
            .with_option("max_rows_per_task", self.max_rows_per_task);
        Ok(vec![Statement::Run(call)])
    }

    fn list_allowed_errors(&self, context: &StepContext) -> Vec<ErrorRule> {
        let (snapshot, is_tagged) = (context.snapshot, context.session.has_tagged_reuse_index);
        let mut rules = Vec::new();
        for state in self.list_selected(snapshot) {
            let kind = state.index.kind;
            let is_vector = kind.get_family() == IndexFamily::Vector;
            if self.has_row_limit()
                && self.index_name.is_some()
                && (is_tagged || kind.uses_product_quantizer())
            {
                rules.push(SPLIT_BUILD_IMPOSSIBLE);
            }
            if is_tagged && kind == IndexKind::Ngram {
                rules.push(NGRAM_NEEDS_TRANSLATION);
            }
            if self.retrain && is_vector && count_vectors(snapshot, state) == 0 {
                rules.push(NO_TRAINING_VECTORS);
            }
            if self.retrain && kind.uses_product_quantizer() {
                rules.push(TOO_FEW_PQ_ROWS);
            }
            // Each staged segment trains its own quantizer, and an optimization may split the
            // partitions of one segment.
            let merges = self.num_indices_to_merge.is_some_and(|count| count > 0);
            let may_differ = snapshot.has_had(Event::StagedSegments)
                || merges && snapshot.has_had(Event::OptimizeIndices);
            if is_vector
                && may_differ
                && snapshot.layout.list_segments(&state.index.name).count() > 1
            {
                rules.extend([MODELS_DIFFER, SPLIT_MODELS_DIFFER]);
            }
        }
        rules
    }

    fn get_coverage_rule(
        &self,
        transition: &Transition,
        state: &IndexState,
        rows: UncoveredRows,
    ) -> CoverageRule {
        if !self.list_selected(transition.handle).contains(&state) {
            CoverageRule::Preserved
        } else if is_untrained(transition, state) || is_moved_by_concurrent_update(transition, rows)
        {
            CoverageRule::Optional
        } else if is_indexable(transition, rows) {
            CoverageRule::Required
        } else {
            CoverageRule::Preserved
        }
    }

    fn check_postcondition(&self, transition: &Transition) -> OracleResult {
        // A row limit leaves the segment count open, and a concurrent commit may change it.
        if self.has_row_limit() || transition.is_stale() {
            return Ok(());
        }
        for state in self.list_selected(transition.handle) {
            let is_retrained = self.retrain
                && state.index.kind.get_family() == IndexFamily::Vector
                && transition.major_version >= FIRST_VERSION_THAT_RETRAINS
                && !is_untrained(transition, state);
            if is_retrained {
                require_new_segments(transition, &state.index.name)?;
            }
            if self.num_indices_to_merge == Some(0)
                && !self.retrain
                && transition.major_version >= FIRST_VERSION_THAT_KEEPS_SEGMENTS
            {
                require_old_segments(transition, &state.index.name)?;
            }
            self.check_segment_count(transition, &state.index.name)?;
        }
        Ok(())
    }
}
