//! `cleanup_frag_reuse_index`. `drain_reuse_index` checks its effect.

use super::prelude::*;

/// pylance may have the method on the table or on its optimizer.
const CLEANUP: &str = "\
def cleanup_frag_reuse_index(ds):
    (ds if hasattr(ds, \"cleanup_frag_reuse_index\") else ds.optimize).cleanup_frag_reuse_index()";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CleanupReuseIndex {}

pub fn generate_cleanup_reuse_index(generator: &mut Generator) -> Applicable {
    generator.push(CleanupReuseIndex {})
}

impl Definition for CleanupReuseIndex {
    fn list_actions() -> Vec<Action> {
        vec![Action::new("cleanup_reuse_index", generate_cleanup_reuse_index).with_frequency(
            &[Compaction],
            Half,
            2,
        )]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::METADATA
    }

    fn list_events(&self) -> Vec<Event> {
        vec![Event::ReuseIndexCleanup]
    }

    fn list_required_capabilities(&self) -> Vec<Capability> {
        vec![Capability::ReuseIndexCleanup]
    }
}

impl Write for CleanupReuseIndex {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let call = Call::function("cleanup_frag_reuse_index", CLEANUP);
        Ok(vec![Statement::Run(call.with_argument(context.get_handle()))])
    }
}
