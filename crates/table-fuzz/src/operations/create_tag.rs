//! `tags.create` for the version of the handle. `cleanup_versions` generates it.

use super::prelude::*;

const GET_TAG_VERSION: &str = "\
def get_tag_version(ds, name):
    return ds.tags.list().get(name, {}).get(\"version\")";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CreateTag {}

fn get_tag_name(step_index: usize) -> String {
    format!("tag{step_index}")
}

impl Definition for CreateTag {
    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::METADATA
    }

    fn list_events(&self) -> Vec<Event> {
        vec![Event::Tag]
    }
}

impl Write for CreateTag {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let call = Call::on(context.get_handle(), "tags.create")
            .with_argument(get_tag_name(context.step_index))
            .with_argument(context.get_version_reference());
        Ok(vec![Statement::Run(call)])
    }

    fn targets_old_version(&self) -> bool {
        true
    }

    fn is_recorded_without_commit(&self) -> bool {
        true
    }

    fn update_session(&self, CompletedWrite { session, actor, snapshot, .. }: CompletedWrite) {
        session.branches[session.actors[&actor].branch].tagged_versions.push(snapshot.version);
    }

    fn list_read_checks(&self, transition: &Transition) -> Vec<ReadCheck> {
        let call = Call::function("get_tag_version", GET_TAG_VERSION)
            .with_argument(Handle::Reader)
            .with_argument(get_tag_name(transition.step_index));
        vec![ReadCheck::expect_scalar(
            Read { call, shape: ResultShape::Scalar },
            transition.handle.version as i64,
        )]
    }
}
