//! `create_index_uncommitted` for each fragment. `commit_segments` checks the result.

use super::{
    commit_segments::CommitSegments,
    compact,
    create_index::{CreateIndex, JSON_WITH_STABLE_ROW_IDS},
    indexing::{get_deferred_moves_rule, list_index_capabilities, with_index_arguments},
    prelude::*,
};

const STAGE_SEGMENTS: &str = "\
def stage_segments(ds, fragment_ids, *args, **kwargs):
    return [ds.create_index_uncommitted(*args, fragment_ids=[i], replace=True, **kwargs) for i in fragment_ids]";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StageSegments(pub IndexDefinition);

pub fn get_segments_variable(owner: Actor) -> Variable {
    Variable::State(Handle::Actor(owner), "segments")
}

fn generate_staged_segments(generator: &mut Generator) -> Applicable {
    let (index, owner) = (generator.choose_index_definition()?, generator.actor);
    generator.push(StageSegments(index.clone()))?;
    // Segments store addresses, so a compaction is the most harmful concurrent commit.
    if generator.choices.draw_bool(Half) {
        generator.run_nested(|generator| {
            _ = generator.run_as(PRIMARY_ACTOR, compact::generate_compaction)
        });
    } else if generator.choices.draw_bool(ThreeQuarters) {
        generator.interleave_action();
    }
    let merged = generator.choices.draw_bool(Half);
    generator.push(CommitSegments { owner, merged })?;
    generator.latest.add_index(&index, &generator.latest.clone())
}

impl Definition for StageSegments {
    fn list_actions() -> Vec<Action> {
        vec![
            Action::new("stage_segments", generate_staged_segments)
                .with_frequency(&[Concurrency, Compaction], Quarter, 2)
                .with_frequency(&[Maintenance], Half, 2),
        ]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::NONE
    }

    fn get_arguments(&self) -> Arguments<'_> {
        Arguments { index: Some(&self.0), ..Default::default() }
    }

    fn get_arguments_mut(&mut self) -> ArgumentsMut<'_> {
        ArgumentsMut { index: Some(&mut self.0), ..Default::default() }
    }

    fn shrink(&self, _: &ShrinkContext) -> Vec<Operation> {
        vec![CreateIndex(self.0.clone()).into()]
    }

    fn list_required_capabilities(&self) -> Vec<Capability> {
        [list_index_capabilities(&self.0), vec![Capability::StagedSegments]].concat()
    }

    fn predict(&self, next: &mut Snapshot, view: View) -> Applicable {
        next.clone().add_index(&self.0, view.handle)
    }
}

impl Write for StageSegments {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let fragments =
            context.snapshot.layout.fragments.iter().map(|fragment| fragment.id).collect_vec();
        skip_if(fragments.is_empty(), SkipReason::RowsMissing)?;
        let call = Call::function("stage_segments", STAGE_SEGMENTS)
            .with_argument(context.get_handle())
            .with_argument(fragments);
        let call = with_index_arguments(call, &self.0, context.snapshot)?;
        Ok(vec![Statement::Assign(get_segments_variable(context.actor), call)])
    }

    fn list_allowed_errors(&self, context: &StepContext) -> Vec<ErrorRule> {
        // pylance treats a kind that `_is_segment_native_scalar_index_type` lacks as a vector index.
        let unsupported_in = |releases| ErrorRule::with_message("Vector column", releases);
        match self.0.kind {
            IndexKind::Json => vec![unsupported_in(Releases::All), JSON_WITH_STABLE_ROW_IDS],
            IndexKind::Fm | IndexKind::LabelList | IndexKind::Rtree => {
                vec![unsupported_in(Releases::Between(4, 14))]
            }
            IndexKind::Ngram | IndexKind::BloomFilter => {
                vec![unsupported_in(Releases::Between(4, 9))]
            }
            IndexKind::Bitmap | IndexKind::ZoneMap | IndexKind::Inverted => {
                vec![unsupported_in(Releases::Between(4, 7))]
            }
            _ => Vec::from_iter(get_deferred_moves_rule(context, &self.0)),
        }
    }

    fn update_session(&self, CompletedWrite { session, actor, snapshot, .. }: CompletedWrite) {
        session.get_actor_mut(actor).staged =
            Some(StagedSegments { index: self.0.clone(), source: snapshot.clone() });
    }
}
