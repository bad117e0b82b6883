//! `delete`.

use super::prelude::*;
use crate::queries::get_row_offset_rule;

const DELETED_ROWS: &str = "num_deleted_rows";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Delete(pub Filter);

pub fn generate_delete(generator: &mut Generator) -> Applicable {
    generator.has_compaction_work = true;
    let filter = generator.generate_write_filter();
    generator.push(Delete(filter))
}

impl Definition for Delete {
    fn list_actions() -> Vec<Action> {
        vec![
            Action::new("delete", generate_delete)
                .with_frequency(&[General, Concurrency, Compaction], Half, 4)
                .with_frequency(&[Maintenance], ThreeQuarters, 4),
        ]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::ROWS
    }

    fn get_arguments(&self) -> Arguments<'_> {
        Arguments { filter: Some(&self.0), ..Default::default() }
    }

    fn get_arguments_mut(&mut self) -> ArgumentsMut<'_> {
        ArgumentsMut { filter: Some(&mut self.0), ..Default::default() }
    }

    fn list_events(&self) -> Vec<Event> {
        vec![Event::Delete]
    }

    fn predict(&self, next: &mut Snapshot, view: View) -> Applicable {
        for key in view.selection.select_keys(&view.handle.resolve_filter(&self.0)?) {
            next.rows.remove(&key);
        }
        Ok(())
    }
}

impl Write for Delete {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let call =
            Call::on(context.get_handle(), "delete").with_argument(context.render_filter(&self.0)?);
        Ok(vec![Statement::Return(call, ResultShape::Counts(&[DELETED_ROWS]))])
    }

    fn list_allowed_errors(&self, _: &StepContext) -> Vec<ErrorRule> {
        Vec::from_iter(get_row_offset_rule(&self.0, false))
    }

    fn list_counts(&self, transition: &Transition) -> Vec<Count> {
        vec![Count {
            key: DELETED_ROWS,
            value: transition.before.count_keys_not_in(transition.predicted),
        }]
    }
}
