//! Remaps or rebuilds every index, after which one cleanup must empty the fragment reuse index.

use super::{
    cleanup_reuse_index::CleanupReuseIndex, create_index::CreateIndex, prelude::*,
    remap_index::RemapIndex,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DrainReuseIndex {}

pub fn generate_drain_reuse_index(generator: &mut Generator) -> Applicable {
    generator.push_as(PRIMARY_ACTOR, DrainReuseIndex {})
}

/// Returns the operation after which `index` no longer needs the fragment reuse index.
pub fn get_catch_up_operation(index: &IndexDefinition, capabilities: &Capabilities) -> Operation {
    if index.kind.can_be_remapped() && capabilities.contains(&Capability::RemapIndex) {
        RemapIndex(index.name.clone()).into()
    } else {
        CreateIndex(index.clone()).into()
    }
}

impl Definition for DrainReuseIndex {
    fn list_actions() -> Vec<Action> {
        vec![Action::new("drain_reuse_index", generate_drain_reuse_index).with_frequency(
            &[Compaction],
            Half,
            2,
        )]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::METADATA
    }

    fn shrink(&self, _: &ShrinkContext) -> Vec<Operation> {
        vec![CleanupReuseIndex {}.into()]
    }

    fn list_events(&self) -> Vec<Event> {
        vec![Event::DrainReuseIndex]
    }

    fn list_required_capabilities(&self) -> Vec<Capability> {
        vec![Capability::ReuseIndexCleanup]
    }
}
