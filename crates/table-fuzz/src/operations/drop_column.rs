//! `drop_columns`, which also drops the column's indexes.

use super::prelude::*;

pub const ACTION: &str = "drop_column";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DropColumn(pub String);

fn generate_drop_column(generator: &mut Generator) -> Applicable {
    let column =
        match generator.get_added_column().filter(|_| generator.choices.draw_bool(ThreeQuarters)) {
            Some(added) => added,
            None => generator.choose_column(|_| true)?,
        };
    generator.push(DropColumn(column))
}

impl Definition for DropColumn {
    fn list_actions() -> Vec<Action> {
        vec![Action::new(ACTION, generate_drop_column).with_frequency(
            &[General, Concurrency],
            Half,
            3,
        )]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::from_columns([&self.0])
    }

    fn list_events(&self) -> Vec<Event> {
        vec![Event::DropColumn]
    }

    fn predict(&self, next: &mut Snapshot, view: View) -> Applicable {
        if let Some(position) = next.find_position(view.handle.get_column(&self.0)?) {
            next.columns.remove(position);
            for row in next.rows.values_mut() {
                row.cells.remove(position);
            }
            next.remove_indexes(|index| index.column == self.0);
        }
        Ok(())
    }
}

impl Write for DropColumn {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let columns = vec![context.snapshot.get_lance_name(&self.0)?];
        Ok(vec![Statement::Run(
            Call::on(context.get_handle(), "drop_columns").with_argument(columns),
        )])
    }
}
