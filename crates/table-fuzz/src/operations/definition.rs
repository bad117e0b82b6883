//! What every operation defines without a running table.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use table::{
    backend::{Capabilities, Capability},
    types::Field,
};

use super::{Action, Operation};
use crate::{
    arguments::{
        Actor, CompactionOptions, Filter, FilterExt, IndexDefinition, Key, NewRows, is_default,
        validation::{Declarations, Validation},
    },
    events::Event,
    model::{Applicable, Snapshot, View},
    queries::Query,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    #[serde(default, skip_serializing_if = "is_default")]
    pub actor: Actor,
    #[serde(rename = "do")]
    pub operation: Operation,
}

pub trait Definition {
    /// Lists the actions by which the generator adds this operation to a case.
    fn list_actions() -> Vec<Action>
    where
        Self: Sized,
    {
        Vec::new()
    }

    fn get_write_set(&self) -> WriteSet<'_>;

    /// Exposes the arguments of shared types, which are then validated generically…
    fn get_arguments(&self) -> Arguments<'_> {
        Arguments::default()
    }

    /// …and shrunk generically.
    fn get_arguments_mut(&mut self) -> ArgumentsMut<'_> {
        ArgumentsMut::default()
    }

    /// Validates the other arguments.
    fn validate(&self, _: &Declarations) -> Validation {
        Ok(())
    }

    /// Lists simpler operations, apart from those with a shrunk shared argument.
    fn shrink(&self, _: &ShrinkContext) -> Vec<Operation> {
        Vec::new()
    }

    /// Lists the events that it has in every state of the table.
    fn list_events(&self) -> Vec<Event> {
        Vec::new()
    }

    fn list_required_capabilities(&self) -> Vec<Capability> {
        Vec::new()
    }

    /// Resets the options that need a capability outside `capabilities`.
    fn remove_unsupported(&mut self, _capabilities: &Capabilities) {}

    /// Whether it continues from the snapshot of its handle instead of the latest one.
    fn starts_from_handle(&self) -> bool {
        false
    }

    /// Applies the operation to `next`, a copy of the snapshot from which it continues.
    fn predict(&self, _next: &mut Snapshot, _: View) -> Applicable {
        Ok(())
    }
}

pub struct WriteSet<'a> {
    pub effect: Effect,
    /// The columns whose values or definition it changes. It is empty for a write of whole rows.
    pub columns: Vec<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// It may write or remove data files, so a scan follows it.
    Data,
    /// It changes only indexes and other metadata.
    Metadata,
    /// It commits nothing.
    None,
}

#[derive(Default)]
pub struct Arguments<'a> {
    pub rows: Option<&'a NewRows>,
    pub keys: Option<&'a Range<Key>>,
    pub filter: Option<&'a Filter>,
    pub query: Option<&'a Query>,
    /// A column that it adds.
    pub field: Option<&'a Field>,
    /// An index that it builds.
    pub index: Option<&'a IndexDefinition>,
    /// An existing index that it refers to.
    pub index_name: Option<&'a str>,
    pub compaction: Option<&'a CompactionOptions>,
}

#[derive(Default)]
pub struct ArgumentsMut<'a> {
    pub rows: Option<&'a mut NewRows>,
    pub keys: Option<&'a mut Range<Key>>,
    pub filter: Option<&'a mut Filter>,
    /// Columns that it changes alike, of which any non-empty subset is valid.
    pub columns: Option<&'a mut Vec<String>>,
    pub index: Option<&'a mut IndexDefinition>,
    pub compaction: Option<&'a mut CompactionOptions>,
}

/// The parts of a case that bear on how one operation shrinks.
pub struct ShrinkContext<'a> {
    /// The initial columns after the key, and then the added ones.
    pub fields: Vec<&'a Field>,
    pub initial_keys: Range<Key>,
}

impl<'a> WriteSet<'a> {
    pub const ROWS: Self = Self { effect: Effect::Data, columns: Vec::new() };
    pub const METADATA: Self = Self { effect: Effect::Metadata, columns: Vec::new() };
    pub const NONE: Self = Self { effect: Effect::None, columns: Vec::new() };

    pub fn from_columns(columns: impl IntoIterator<Item = &'a String>) -> Self {
        Self { effect: Effect::Data, columns: columns.into_iter().map(String::as_str).collect() }
    }
}

impl Operation {
    /// Returns the snapshot that results from committing it on top of `view.latest`.
    pub fn predict_snapshot(&self, view: View) -> Applicable<Snapshot> {
        let mut next =
            if self.starts_from_handle() { view.handle } else { view.latest }.create_successor();
        self.predict(&mut next, view)?;
        Ok(next)
    }

    /// Lists the columns that it changes or whose index it affects, given the snapshot of its handle.
    pub fn list_written_columns(&self, handle: &Snapshot) -> Vec<String> {
        let Arguments { index, index_name, .. } = self.get_arguments();
        let index = index.or(index_name.and_then(|name| Some(&handle.get_index(name).ok()?.index)));
        let columns = self.get_write_set().columns.into_iter().map(str::to_owned);
        columns.chain(index.map(|index| index.column.clone())).collect()
    }

    /// Lists every declared or system column that its arguments name.
    pub fn list_named_columns(&self) -> Vec<&str> {
        let Arguments { filter, query, index, .. } = self.get_arguments();
        let mut columns = self.get_write_set().columns;
        columns.extend(index.map(|index| index.column.as_str()));
        columns.extend(filter.into_iter().flat_map(Filter::list_columns));
        if let Some(query) = query {
            columns.extend(query.list_selecting_columns());
            columns.extend(query.projection.iter().map(String::as_str));
        }
        columns
    }
}
