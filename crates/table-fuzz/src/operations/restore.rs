//! `restore`, which commits the version of the handle as the latest.

use super::{prelude::*, write::require_new_version};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Restore {}

fn generate_restore(generator: &mut Generator) -> Applicable {
    let actor = generator.open_actor();
    generator.interleave_action();
    generator.push_as(actor, Restore {})
}

impl Definition for Restore {
    fn list_actions() -> Vec<Action> {
        vec![Action::new("restore", generate_restore).with_frequency(
            &[Concurrency, Compaction],
            Quarter,
            2,
        )]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::ROWS
    }

    fn list_events(&self) -> Vec<Event> {
        vec![Event::Restore]
    }

    fn starts_from_handle(&self) -> bool {
        true
    }
}

impl Write for Restore {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        Ok(vec![Statement::Run(Call::on(context.get_handle(), "restore"))])
    }

    fn check_postcondition(&self, transition: &Transition) -> OracleResult {
        require_new_version(transition)
    }
}
