//! A table, and the steps that its actors take.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use table::{
    backend::{Capabilities, Capability},
    index::IndexKind,
    types::Field,
};

use crate::{
    arguments::{KEY, NewRows, PRIMARY_ACTOR, SystemColumn, TableOptions, is_default},
    operations::{Operation, Step},
};

/// A case of the target `dataset`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dataset {
    #[serde(default, skip_serializing_if = "is_default")]
    pub table: TableOptions,
    /// The initial columns after the key.
    pub columns: Vec<Field>,
    pub rows: NewRows,
    pub steps: Vec<Step>,
}

fn get_required_capability(field: &Field) -> Option<Capability> {
    field.data_type.supports_index(IndexKind::Rtree).then_some(Capability::Geometry)
}

impl Step {
    fn list_all_capabilities(&self) -> Vec<Capability> {
        let mut capabilities = self.operation.list_required_capabilities();
        capabilities.extend(self.operation.get_arguments().field.and_then(get_required_capability));
        capabilities
    }
}

impl Dataset {
    /// Lists the initial columns, and then those that steps add.
    pub fn list_fields(&self) -> Vec<&Field> {
        self.columns
            .iter()
            .chain(self.steps.iter().filter_map(|step| step.operation.get_arguments().field))
            .collect()
    }

    /// Counts the initial rows, and those that steps append or overwrite them with.
    pub fn count_written_rows(&self) -> usize {
        let later_rows = self.steps.iter().filter_map(|step| step.operation.get_arguments().rows);
        later_rows.chain([&self.rows]).map(|rows| rows.count_rows()).sum()
    }

    pub fn list_index_names(&self) -> Vec<&str> {
        self.steps
            .iter()
            .filter_map(|step| Some(step.operation.get_arguments().index?.name.as_str()))
            .collect()
    }

    pub fn list_required_capabilities(&self) -> Capabilities {
        let mut capabilities: Capabilities =
            self.steps.iter().flat_map(Step::list_all_capabilities).collect();
        capabilities.extend(self.columns.iter().filter_map(get_required_capability));
        capabilities.extend(self.table.in_memory.then_some(Capability::InMemory));
        capabilities
    }

    /// Removes the options, steps and columns that need a capability outside `capabilities`.
    pub fn restrict_to(mut self, capabilities: &Capabilities) -> Self {
        let is_supported = |capability: &Capability| capabilities.contains(capability);
        self.table.in_memory &= is_supported(&Capability::InMemory);
        for step in &mut self.steps {
            step.operation.remove_unsupported(capabilities);
        }
        self.steps.retain(|step| step.list_all_capabilities().iter().all(is_supported));
        self.columns.retain(|field| get_required_capability(field).iter().all(is_supported));
        self.prune_steps()
    }

    /// Removes the references to columns, indexes and actors that the case no longer has.
    pub fn prune_steps(mut self) -> Self {
        let columns = self.list_fields().iter().map(|field| field.name.clone()).collect_vec();
        let has_column = |name: &str| {
            name == KEY
                || SystemColumn::from_name(name).is_some()
                || columns.iter().any(|column| column == name)
        };
        for Step { operation, .. } in &mut self.steps {
            if let Operation::Query(step) = operation {
                step.query.projection.retain(|name| has_column(name));
            }
            if let Some(columns) = operation.get_arguments_mut().columns
                && columns.iter().any(|name| has_column(name))
            {
                columns.retain(|name| has_column(name));
            }
        }
        self.steps.retain(|step| step.operation.list_named_columns().into_iter().all(has_column));

        let index_names = self.list_index_names().into_iter().map(str::to_owned).collect_vec();
        let mut opened_actors = vec![PRIMARY_ACTOR];
        self.steps.retain(|Step { actor, operation }| {
            opened_actors.extend(matches!(operation, Operation::Open(_)).then_some(*actor));
            let has_index = |name: &str| index_names.iter().any(|existing| existing == name);
            opened_actors.contains(actor)
                && operation.get_arguments().index_name.is_none_or(has_index)
        });
        self
    }
}
