//! `create_index` and `create_scalar_index`, which replace an index of the same name.

use super::{
    indexing::{
        get_deferred_moves_rule, is_indexable, list_index_capabilities, require_new_segments,
        with_index_arguments,
    },
    prelude::*,
};

/// `build_scalar_index` rejects this combination, which 15.0.0 supports.
pub const JSON_WITH_STABLE_ROW_IDS: ErrorRule = ErrorRule::with_message(
    "JSON-wrapped BTREE index is not yet supported",
    Releases::Between(14, 14),
);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CreateIndex(pub IndexDefinition);

pub fn generate_create_index(generator: &mut Generator) -> Applicable {
    let index = generator.choose_index_definition()?;
    generator.push(CreateIndex(index))
}

impl Definition for CreateIndex {
    fn list_actions() -> Vec<Action> {
        vec![
            Action::new("create_index", generate_create_index)
                .with_frequency(&[General, Concurrency], Half, 3)
                .with_frequency(&[Compaction], Half, 2),
        ]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::METADATA
    }

    fn get_arguments(&self) -> Arguments<'_> {
        Arguments { index: Some(&self.0), ..Default::default() }
    }

    fn get_arguments_mut(&mut self) -> ArgumentsMut<'_> {
        ArgumentsMut { index: Some(&mut self.0), ..Default::default() }
    }

    fn list_events(&self) -> Vec<Event> {
        vec![Event::CreateIndex]
    }

    fn list_required_capabilities(&self) -> Vec<Capability> {
        list_index_capabilities(&self.0)
    }

    fn predict(&self, next: &mut Snapshot, view: View) -> Applicable {
        next.add_index(&self.0, view.handle)
    }
}

impl Write for CreateIndex {
    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        let is_vector = self.0.kind.get_family() == IndexFamily::Vector;
        let call = Call::on(
            context.get_handle(),
            if is_vector { "create_index" } else { "create_scalar_index" },
        );
        // `create_scalar_index` replaces by default.
        Ok(vec![Statement::Run(
            with_index_arguments(call, &self.0, context.snapshot)?.with_flag("replace", is_vector),
        )])
    }

    fn list_allowed_errors(&self, context: &StepContext) -> Vec<ErrorRule> {
        let is_unsupported =
            self.0.kind == IndexKind::Json && context.snapshot.table.stable_row_ids;
        let mut rules = Vec::from_iter(get_deferred_moves_rule(context, &self.0));
        rules.extend(is_unsupported.then_some(JSON_WITH_STABLE_ROW_IDS));
        rules
    }

    fn get_coverage_rule(
        &self,
        transition: &Transition,
        state: &IndexState,
        rows: UncoveredRows,
    ) -> CoverageRule {
        if state.index.name != self.0.name {
            CoverageRule::Preserved
        } else if is_indexable(transition, rows) {
            CoverageRule::Required
        } else {
            CoverageRule::Optional
        }
    }

    fn check_postcondition(&self, transition: &Transition) -> OracleResult {
        require_new_segments(transition, &self.0.name)
    }
}
