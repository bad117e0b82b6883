//! Typed access to the arguments of a call.

use lance::deps::arrow_array::RecordBatch;
use lance::{Error, Result, dataset::refs::Ref};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use table::{
    Scan,
    backend::{Argument, Call, Receiver},
};

use super::namespace::{Namespace, Object, create_unsupported_error};
use crate::encode::encode_batch;

#[derive(Clone, Copy)]
pub struct CallArguments<'a> {
    pub namespace: &'a Namespace,
    pub call: &'a Call,
    /// The positional arguments that [`Self::skip`] has left.
    positional: &'a [Argument],
}

impl<'a> CallArguments<'a> {
    pub fn new(namespace: &'a Namespace, call: &'a Call) -> Self {
        Self { namespace, call, positional: &call.positional }
    }

    /// Drops the first `count` positional arguments.
    pub fn skip(self, count: usize) -> Self {
        Self { positional: self.positional.get(count..).unwrap_or_default(), ..self }
    }

    /// Fails if the call has a keyword outside `known`, which would otherwise be ignored.
    pub fn check_keywords(self, known: &[&str]) -> Result<Self> {
        match self.call.keywords.iter().find(|(name, _)| !known.contains(name)) {
            Some((name, _)) => {
                Err(create_unsupported_error(format!("`{name}` in `{}`", self.call.method)))
            }
            None => Ok(self),
        }
    }

    pub fn create_error(self) -> Error {
        create_unsupported_error(format!("`{}` with these arguments", self.call.method))
    }

    /// Returns the arguments of the previous call in a chain.
    pub fn get_previous_call(self) -> Option<Self> {
        match &self.call.receiver {
            Receiver::Object(object) => self.get_nested_call(object),
            _ => None,
        }
    }

    pub fn get_nested_call(self, argument: &'a Argument) -> Option<Self> {
        match argument {
            Argument::Call(call) => Some(Self::new(self.namespace, call)),
            _ => None,
        }
    }

    pub fn get_raw(self, index: usize) -> Result<&'a Argument> {
        self.positional.get(index).ok_or_else(|| self.create_error())
    }

    /// Converts a positional argument. An absent one is `None`.
    pub fn get<T: DeserializeOwned>(self, index: usize) -> Result<T> {
        self.convert(self.positional.get(index))
    }

    pub fn get_keyword<T: DeserializeOwned>(self, name: &str) -> Result<Option<T>> {
        self.convert(self.call.get_keyword(name))
    }

    pub fn get_flag(self, name: &str) -> Result<bool> {
        Ok(self.get_keyword(name)?.unwrap_or(false))
    }

    pub fn get_object(self, index: usize) -> Result<&'a Object> {
        self.namespace.get_object(self.get_raw(index)?)
    }

    pub fn get_batch(self, index: usize) -> Result<RecordBatch> {
        match self.get_raw(index)? {
            Argument::Batch(batch) => encode_batch(batch),
            _ => Err(self.create_error()),
        }
    }

    pub fn get_scan(self, index: usize) -> Result<&'a Scan> {
        match self.get_raw(index)? {
            Argument::Scan(scan) => Ok(scan),
            _ => Err(self.create_error()),
        }
    }

    /// Converts a version on the main branch, or a pair of a branch and an optional version.
    pub fn get_reference(self, index: usize) -> Result<Ref> {
        let (branch, version): (Option<String>, Option<u64>) = match self.get_raw(index)? {
            Argument::Tuple(_) => self.get(index)?,
            _ => (None, self.get(index)?),
        };
        Ok(Ref::from((branch.as_deref(), version)))
    }

    fn convert<T: DeserializeOwned>(self, argument: Option<&'a Argument>) -> Result<T> {
        let value = argument.map(|argument| self.evaluate(argument)).transpose()?;
        serde_json::from_value(value.unwrap_or_default()).map_err(|_| self.create_error())
    }

    /// Evaluates an argument that consists of plain values.
    fn evaluate(self, argument: &'a Argument) -> Result<Value> {
        match argument {
            Argument::Value(value) => Ok(json!(value)),
            Argument::List(items) | Argument::Tuple(items) => {
                items.iter().map(|item| self.evaluate(item)).collect()
            }
            Argument::Uri(table) => Ok(json!(format!("{}/{table}", self.namespace.root_uri))),
            Argument::Call(call) => Self::new(self.namespace, call).evaluate_expression(),
            _ => Err(self.create_error()),
        }
    }

    /// Evaluates a call that does no I/O.
    pub fn evaluate_expression(self) -> Result<Value> {
        match self.call.method {
            "pa.array" => self.get(0),
            "getattr" if self.get::<String>(1)? == "version" => {
                Ok(json!(self.namespace.get_dataset(self.get_raw(0)?)?.version_id()))
            }
            "sum" => Ok(json!(self.get::<Vec<Vec<Value>>>(0)?.concat())),
            "list_task_fragments" => {
                let Object::Tasks(tasks) = self.get_object(0)? else {
                    return Err(self.create_error());
                };
                let fragment_lists = tasks.iter().map(|task| &task.task.fragments);
                Ok(fragment_lists
                    .map(|list| Value::from_iter(list.iter().map(|it| it.id)))
                    .collect())
            }
            "create_codebook" => {
                const CODE_COUNT: usize = 256;
                let (width, sub_vector_count) = (self.get(0)?, self.get::<usize>(1)?);
                let codes = (0..CODE_COUNT * sub_vector_count).map(|index| index % CODE_COUNT);
                Ok(codes.map(|code| vec![code; width]).collect())
            }
            method => Err(create_unsupported_error(format!("`{method}`"))),
        }
    }
}
