//! The variables that last from one request to the next.

use std::collections::HashMap;

use lance::deps::arrow_array::RecordBatch;
use lance::table::format::IndexMetadata;
use lance::{
    Dataset, Error, Result,
    dataset::optimize::{CompactionTask, RewriteResult},
};
use serde::Serialize;
use table::{
    backend::{Argument, Variable},
    index::Value,
};

/// The result of a call.
#[derive(Clone)]
pub enum Object {
    Value(Value),
    Table(RecordBatch),
    Dataset(Box<Dataset>),
    Tasks(Vec<CompactionTask>),
    RewriteResults(Vec<RewriteResult>),
    Segments(Vec<IndexMetadata>),
}

impl Object {
    pub const NONE: Self = Self::Value(Value::Null);

    pub fn from_serializable(value: impl Serialize) -> Result<Self> {
        Ok(Self::Value(serde_json::from_value(serde_json::to_value(value)?)?))
    }
}

impl From<Dataset> for Object {
    fn from(dataset: Dataset) -> Self {
        Self::Dataset(Box::new(dataset))
    }
}

pub struct Namespace {
    /// The directory of the tables.
    pub root_uri: String,
    pub variables: HashMap<Variable, Object>,
}

impl Namespace {
    pub fn new(root_uri: String) -> Self {
        Self { root_uri, variables: HashMap::new() }
    }

    pub fn get_object(&self, argument: &Argument) -> Result<&Object> {
        let Argument::Variable(variable) = argument else {
            return Err(create_unsupported_error("an expression in place of a variable"));
        };
        self.variables.get(variable).ok_or_else(|| Error::io(format!("{variable:?} is undefined")))
    }

    pub fn get_dataset(&self, argument: &Argument) -> Result<&Dataset> {
        match self.get_object(argument)? {
            Object::Dataset(dataset) => Ok(dataset),
            _ => Err(create_unsupported_error("a receiver that is not a table handle")),
        }
    }
}

pub fn create_unsupported_error(subject: impl std::fmt::Display) -> Error {
    Error::not_supported(format!("the linked backend does not implement {subject}"))
}
