//! `compact_files`.

use super::{
    cleanup_reuse_index, compaction, drain_reuse_index, optimize_indices, prelude::*, remap_index,
};

type GenerateStep = fn(&mut Generator) -> Applicable;

/// The maintenance that follows a deferred compaction, with weights. Users run these sequences
/// routinely, and independent actions would rarely produce them.
const FOLLOW_UP_WEIGHTS: [(&[GenerateStep], usize); 6] = [
    (&[], 3),
    (&[remap_index::generate_remap_index, cleanup_reuse_index::generate_cleanup_reuse_index], 4),
    (&[drain_reuse_index::generate_drain_reuse_index], 2),
    (
        &[
            optimize_indices::generate_optimize_indices,
            cleanup_reuse_index::generate_cleanup_reuse_index,
        ],
        2,
    ),
    (&[cleanup_reuse_index::generate_cleanup_reuse_index], 1),
    (&[generate_compaction], 3),
];

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Compact(pub CompactionOptions);

pub fn generate_compaction(generator: &mut Generator) -> Applicable {
    let options = compaction::generate_options(generator);
    generator.push(Compact(options))?;
    if options.deferred {
        generator.run_nested(|generator| {
            for generate_step in generator.choices.choose_weighted(&FOLLOW_UP_WEIGHTS) {
                _ = generate_step(generator);
            }
        });
    }
    Ok(())
}

impl Definition for Compact {
    fn list_actions() -> Vec<Action> {
        vec![
            Action::new("compact", generate_compaction)
                .with_frequency(&[General, Concurrency], Half, 4)
                .with_frequency(&[Compaction], ThreeQuarters, 10)
                .with_frequency(&[Maintenance], Half, 2),
        ]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::ROWS
    }

    fn get_arguments(&self) -> Arguments<'_> {
        Arguments { compaction: Some(&self.0), ..Default::default() }
    }

    fn get_arguments_mut(&mut self) -> ArgumentsMut<'_> {
        ArgumentsMut { compaction: Some(&mut self.0), ..Default::default() }
    }

    fn list_events(&self) -> Vec<Event> {
        compaction::list_events(&self.0)
    }

    fn list_required_capabilities(&self) -> Vec<Capability> {
        self.0.list_required_capabilities()
    }

    fn remove_unsupported(&mut self, capabilities: &Capabilities) {
        self.0.remove_unsupported(capabilities);
    }
}

impl Write for Compact {
    fn get_prerequisite(&self, _: &Snapshot) -> Option<Read> {
        Some(compaction::count_files())
    }

    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let call = compaction::with_options(
            Call::on(context.get_handle(), "optimize.compact_files"),
            &self.0,
        );
        Ok(compaction::with_remap_mode(
            context,
            &self.0,
            Statement::Return(call, compaction::METRICS),
        ))
    }

    fn list_allowed_errors(&self, context: &StepContext) -> Vec<ErrorRule> {
        compaction::list_allowed_errors(context, false)
    }

    fn may_commit_before_error(&self, context: &StepContext) -> bool {
        compaction::may_commit_before_error(context)
    }

    fn record_failure(&self, session: &mut Session) {
        session.failed_remap_modes.insert(self.0.compact_remap);
    }

    fn list_read_checks(&self, transition: &Transition) -> Vec<ReadCheck> {
        let ids = transition.before.layout.fragments.iter().map(|fragment| fragment.id);
        // The planner reaches the repacks only if the rewrites are within `max_source_fragments`.
        let is_limited = self.0.max_source_fragments.is_some_and(|limit| ids.len() > limit);
        let check = compaction::require_repacked(transition, &self.0, ids.collect());
        Vec::from_iter(check.filter(|_| !is_limited))
    }

    fn list_counts(&self, transition: &Transition) -> Vec<Count> {
        compaction::list_counts(transition)
    }

    fn get_coverage_rule(
        &self,
        transition: &Transition,
        state: &IndexState,
        rows: UncoveredRows,
    ) -> CoverageRule {
        compaction::get_coverage_rule(transition, state, rows)
    }

    fn check_postcondition(&self, transition: &Transition) -> OracleResult {
        // Setting the remap mode moves a stale handle, so either version may have been planned.
        let in_latest = compaction::list_required_fragments(transition.before, &self.0, transition);
        let mut required =
            compaction::list_required_fragments(transition.handle, &self.0, transition);
        required.retain(|id| in_latest.contains(id));
        compaction::require_rewritten(transition, &required)
    }
}
