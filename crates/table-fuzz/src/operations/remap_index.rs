//! `remap_column_index`, which only the linked backend has. `drain_reuse_index` checks its effect.

use super::{compaction::SEGMENT_SPLIT, indexing::get_index_path, prelude::*};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RemapIndex(pub String);

pub fn generate_remap_index(generator: &mut Generator) -> Applicable {
    let name = generator.choose_index_name()?;
    generator.push(RemapIndex(name))
}

impl Definition for RemapIndex {
    fn list_actions() -> Vec<Action> {
        vec![Action::new("remap_index", generate_remap_index).with_frequency(
            &[Compaction],
            Half,
            4,
        )]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::METADATA
    }

    fn get_arguments(&self) -> Arguments<'_> {
        Arguments { index_name: Some(&self.0), ..Default::default() }
    }

    fn list_events(&self) -> Vec<Event> {
        vec![Event::RemapIndex]
    }

    fn list_required_capabilities(&self) -> Vec<Capability> {
        vec![Capability::RemapIndex]
    }

    fn predict(&self, _: &mut Snapshot, view: View) -> Applicable {
        view.handle.get_index(&self.0).map(drop)
    }
}

impl Write for RemapIndex {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let path = get_index_path(&context.snapshot.get_index(&self.0)?.index, context.snapshot)?;
        let call = Call::on(context.get_handle(), "remap_column_index")
            .with_argument(path)
            .with_argument(&self.0);
        Ok(vec![Statement::Run(call)])
    }

    /// The remap applies the all-or-nothing rule to a deferred task that a segment covered in part.
    fn list_allowed_errors(&self, context: &StepContext) -> Vec<ErrorRule> {
        Vec::from_iter(context.snapshot.has_had(Event::MixedTask).then_some(SEGMENT_SPLIT))
    }
}
