//! `prewarm_index`.

use super::prelude::*;

/// `describe_indices` caches the index metadata, which must not count as growth.
const PREWARM_FILLS_CACHE: &str = "\
def prewarm_fills_cache(ds, name):
    ds.describe_indices()
    size = ds.session().size_bytes()
    ds.prewarm_index(name)
    return ds.session().size_bytes() > size";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Prewarm(pub String);

fn generate_prewarm(generator: &mut Generator) -> Applicable {
    let name = generator.choose_index_name()?;
    generator.push(Prewarm(name))
}

impl Definition for Prewarm {
    fn list_actions() -> Vec<Action> {
        vec![Action::new("prewarm", generate_prewarm)]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::METADATA
    }

    fn get_arguments(&self) -> Arguments<'_> {
        Arguments { index_name: Some(&self.0), ..Default::default() }
    }

    fn list_events(&self) -> Vec<Event> {
        vec![Event::Prewarm]
    }

    fn predict(&self, _: &mut Snapshot, view: View) -> Applicable {
        view.handle.get_index(&self.0).map(drop)
    }
}

impl Write for Prewarm {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        Ok(vec![Statement::Run(
            Call::on(context.get_handle(), "prewarm_index").with_argument(&self.0),
        )])
    }

    fn is_recorded_without_commit(&self) -> bool {
        true
    }

    /// The actor's cache may hold the index already, so the check prewarms the reader's empty one.
    fn list_read_checks(&self, Transition { observed, .. }: &Transition) -> Vec<ReadCheck> {
        if !observed
            .rows
            .values()
            .any(|row| observed.layout.is_fragment_covered(&self.0, row.get_fragment()))
        {
            return Vec::new();
        }
        let call = Call::function("prewarm_fills_cache", PREWARM_FILLS_CACHE)
            .with_argument(Handle::Reader)
            .with_argument(&self.0);
        vec![ReadCheck::expect_scalar(Read { call, shape: ResultShape::Scalar }, true)]
    }
}
