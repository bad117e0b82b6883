//! `drop_index`.

use super::prelude::*;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DropIndex(pub String);

fn generate_drop_index(generator: &mut Generator) -> Applicable {
    let name = generator.choose_index_name()?;
    generator.push(DropIndex(name))
}

impl Definition for DropIndex {
    fn list_actions() -> Vec<Action> {
        vec![Action::new("drop_index", generate_drop_index).with_frequency(
            &[Concurrency],
            Quarter,
            2,
        )]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::METADATA
    }

    fn get_arguments(&self) -> Arguments<'_> {
        Arguments { index_name: Some(&self.0), ..Default::default() }
    }

    fn list_events(&self) -> Vec<Event> {
        vec![Event::DropIndex]
    }

    fn predict(&self, next: &mut Snapshot, view: View) -> Applicable {
        view.handle.get_index(&self.0)?;
        next.remove_indexes(|index| index.name == self.0);
        Ok(())
    }
}

impl Write for DropIndex {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        Ok(vec![Statement::Run(
            Call::on(context.get_handle(), "drop_index").with_argument(&self.0),
        )])
    }
}
