//! `commit_existing_index_segments`, optionally after `merge_existing_index_segments`.

use table::backend::AllowedError;

use super::{
    indexing::{get_deferred_moves_rule, get_index_path},
    prelude::*,
    stage_segments::get_segments_variable,
};

// `commit_existing_index_segments` validates the following three.
/// A cast gives the column a new field id.
const FIELD_CHANGED: ErrorRule =
    ErrorRule::with_message("was built for fields", Releases::Since(10));
/// An existing segment of the index covers some of the staged fragments, and also others.
const COVERAGE_OVERLAPS: ErrorRule =
    ErrorRule::with_message("would orphan fragments", Releases::Since(8));
/// An n-gram segment cannot drop the rows of a fragment that is gone…
const NGRAM_FRAGMENT_GONE: ErrorRule =
    ErrorRule::with_message("NGram segments built before compaction", Releases::Since(10));
/// …and neither can a merge of such segments, unless a fragment reuse index maps the fragment.
const NGRAM_MERGE_FRAGMENT_GONE: ErrorRule =
    ErrorRule::with_message("source segments cover retired fragments", Releases::Since(10));
/// Nor can that merge translate postings under a tagged fragment reuse index.
const NGRAM_NEEDS_TRANSLATION: ErrorRule =
    ErrorRule::with_message("rebuild the index instead", Releases::Since(14));
/// The merges of zone maps and Bloom filters return `NotSupported` under a tagged fragment reuse index.
const ZONES_NEED_TRANSLATION: ErrorRule =
    ErrorRule::with_message("does not support asynchronous row-ID remapping", Releases::Since(14));
/// `merge_existing_index_segments` lists the kinds that it merges, and JSON is not among them.
const KIND_NOT_MERGEABLE: ErrorRule =
    ErrorRule::with_message("same supported index type", Releases::All);
/// `index_merger.rs` needs one rotation for all RQ segments, and each staged segment has its own…
const ROTATIONS_DIFFER: ErrorRule =
    ErrorRule::with_message("Distributed RQ merge", Releases::Since(9));
/// …and likewise one set of bounds for all SQ segments.
const BOUNDS_DIFFER: ErrorRule =
    ErrorRule::with_message("SQ quantizer metadata mismatch", Releases::Since(15));
/// Later releases reject further segments that a commit since their staging has made invalid.
const SEGMENTS_OUTDATED: ErrorRule =
    ErrorRule { pattern: AllowedError::AnyRejection, releases: Releases::Since(16) };

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommitSegments {
    /// The actor that staged the segments.
    #[serde(default, skip_serializing_if = "is_default")]
    pub owner: Actor,
    #[serde(default, skip_serializing_if = "is_default")]
    pub merged: bool,
}

impl CommitSegments {
    fn get_staged<'a>(&self, context: &StepContext<'a>) -> Applicable<&'a StagedSegments> {
        context.session.get_staged(self.owner, &context.snapshot.table_ref)
    }
}

impl Definition for CommitSegments {
    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::METADATA
    }

    fn shrink(&self, _: &ShrinkContext) -> Vec<Operation> {
        vec![Self { owner: self.owner, merged: false }.into()]
    }

    fn list_events(&self) -> Vec<Event> {
        let mut events = vec![Event::StagedSegments];
        events.extend(self.merged.then_some(Event::MergedSegments));
        events
    }

    fn list_required_capabilities(&self) -> Vec<Capability> {
        vec![Capability::StagedSegments]
    }
}

impl Write for CommitSegments {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let (handle, StagedSegments { index, source }) =
            (context.get_handle(), self.get_staged(context)?);
        context
            .snapshot
            .find_position(source.get_column(&index.column)?)
            .ok_or(SkipReason::ColumnMissing)?;
        let mut segments = Argument::from(get_segments_variable(self.owner));
        if self.merged {
            segments =
                vec![Call::on(handle, "merge_existing_index_segments").with_argument(segments)]
                    .into();
        }
        let call = Call::on(handle, "commit_existing_index_segments")
            .with_argument(&index.name)
            .with_argument(get_index_path(index, context.snapshot)?)
            .with_argument(segments);
        Ok(vec![Statement::Run(call)])
    }

    fn list_state_events(&self, context: &StepContext) -> Vec<Event> {
        let is_outdated =
            self.get_staged(context).is_ok_and(|staged| context.is_outdated(&staged.source));
        Vec::from_iter(is_outdated.then_some(Event::OutdatedWork))
    }

    fn complete_prediction(&self, state: &mut Snapshot, context: &StepContext) -> Applicable {
        let StagedSegments { index, source } = self.get_staged(context)?;
        state.written_columns = vec![index.column.clone()];
        state.add_index(index, source)
    }

    fn list_allowed_errors(&self, context: &StepContext) -> Vec<ErrorRule> {
        let Ok(StagedSegments { index, source }) = self.get_staged(context) else {
            return Vec::new();
        };
        let (latest, is_tagged) = (context.latest, context.session.has_tagged_reuse_index);
        let is_cast = |newer: &Snapshot| {
            newer.has_event(Event::Cast) && newer.written_columns.contains(&index.column)
        };
        let mut rules = Vec::from_iter(get_deferred_moves_rule(context, index));
        rules.extend(context.has_event(Event::OutdatedWork).then_some(SEGMENTS_OUTDATED));
        if latest.list_ancestors_since(source.time).any(is_cast) {
            rules.push(FIELD_CHANGED);
        }
        if context.is_concurrent() && latest.get_index(&index.name).is_ok() {
            rules.push(COVERAGE_OVERLAPS);
        }
        if index.kind == IndexKind::Ngram
            && !source.layout.list_fragments_not_in(&latest.layout).is_empty()
        {
            rules.push(if self.merged { NGRAM_MERGE_FRAGMENT_GONE } else { NGRAM_FRAGMENT_GONE });
        }
        let has_several_segments = source.layout.fragments.len() > 1;
        rules.extend(match index.kind {
            _ if !self.merged => None,
            IndexKind::Ngram if is_tagged => Some(NGRAM_NEEDS_TRANSLATION),
            IndexKind::ZoneMap | IndexKind::BloomFilter if is_tagged => {
                Some(ZONES_NEED_TRANSLATION)
            }
            IndexKind::Json => Some(KIND_NOT_MERGEABLE),
            IndexKind::IvfRq if has_several_segments => Some(ROTATIONS_DIFFER),
            IndexKind::IvfSq | IndexKind::IvfHnswSq if has_several_segments => Some(BOUNDS_DIFFER),
            _ => None,
        });
        rules
    }

    fn release_prepared_work(&self, session: &mut Session) {
        session.get_actor_mut(self.owner).staged = None;
    }

    fn get_coverage_rule(
        &self,
        transition: &Transition,
        state: &IndexState,
        _: UncoveredRows,
    ) -> CoverageRule {
        let staged = transition.session.get_staged(self.owner, &transition.handle.table_ref);
        let Some(StagedSegments { source, .. }) =
            staged.ok().filter(|staged| staged.index.name == state.index.name)
        else {
            return CoverageRule::Preserved;
        };
        // A segment follows a compaction through the fragment reuse index, which Lance writes only
        // for another index. `remap_fragment_bitmap` needs one segment with all the sources.
        let is_recorded = !source.table.stable_row_ids
            && source.indexes.iter().any(|other| source.is_fully_covered_by(&other.index.name));
        let follows_compaction = is_recorded && (self.merged || source.layout.fragments.len() == 1);
        let keeps_coverage = |event| match event {
            Event::StagedSegments | Event::MergedSegments | Event::OutdatedWork | Event::Delete => {
                true
            }
            Event::Compaction | Event::DeferredCompaction | Event::BinaryCopy => follows_compaction,
            _ => false,
        };
        let is_required = transition.observed.list_events_since(source.time).all(keeps_coverage);
        if is_required { CoverageRule::Required } else { CoverageRule::Optional }
    }

    fn check_postcondition(&self, transition: &Transition) -> OracleResult {
        super::write::require_new_version(transition)
    }
}
