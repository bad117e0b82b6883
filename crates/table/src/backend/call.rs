//! Generic calls to Lance: a receiver, a method and arguments, named as in pylance.
//!
//! The pylance backend renders a call as Python and needs no code per operation. The linked backend
//! interprets the methods that it knows.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use super::{AllowedError, Assertion, Capabilities, Failure, FailureKind};
use crate::{
    Scan,
    index::{Row, Value},
    types::{Batch, ColumnType, Field, decode_array},
};

/// A Lance that executes requests.
pub trait Backend {
    fn get_capabilities(&self) -> &Capabilities;

    fn get_release(&self) -> &semver::Version;

    /// Closes every handle and removes every table. The next tables are created in `storage`.
    fn reset(&mut self, storage: Storage) -> Result<(), Failure>;

    /// Multiplies the backend's own timeout of a request, if it has one, until the next reset.
    fn scale_timeout(&mut self, _factor: f64) {}

    fn execute(&mut self, request: &Request) -> Result<Reply, Failure>;

    /// Renders a Python program that fails for as long as Lance has the bug.
    fn render_reproducer(&self, transcript: &Transcript) -> String;
}

/// An open table at some version. A write moves its handle to the version that it commits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Handle {
    Actor(u8),
    /// Serves the reads that share no cache with a writer.
    Reader,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Files,
    Memory,
}

/// Statements that run in order, on behalf of one handle.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub handle: Handle,
    pub statements: Vec<Statement>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Run(Call),
    Assign(Variable, Call),
    /// Runs the call, and makes its result the reply. A request has at most one.
    Return(Call, ResultShape),
}

/// State that a backend keeps between requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variable {
    /// An open table.
    Handle(Handle),
    /// A named value that belongs to a handle, such as its compaction tasks.
    State(Handle, &'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub receiver: Receiver,
    /// May be a path of attributes, such as `optimize.compact_files` or `lance.dataset`.
    pub method: &'static str,
    pub positional: Vec<Argument>,
    pub keywords: Vec<(&'static str, Argument)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Receiver {
    /// The method is a name that the backend imports.
    Global,
    /// The method is a Python function with this definition, for work that takes several calls.
    Definition(&'static str),
    Object(Box<Argument>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Value(Value),
    Variable(Variable),
    List(Vec<Argument>),
    Tuple(Vec<Argument>),
    /// The URI of a table. Table 0 is the one that a case creates; the others are its clones.
    Uri(usize),
    Batch(Batch),
    Field(Field),
    Type(ColumnType),
    /// Expands to the arguments of `scanner` and `to_table`.
    Scan(Box<Scan>),
    Call(Box<Call>),
}

/// How the result of a call becomes rows.
#[derive(Clone, Debug, PartialEq)]
pub enum ResultShape {
    /// An Arrow table, of which these columns are selected in this order.
    Table(Vec<String>),
    /// A list with a tuple per row.
    Tuples,
    /// A list with the single value of each row.
    Values,
    /// One value, which becomes one row.
    Scalar,
    /// A dictionary, an object or `None`. Each of these keys that it has becomes a row `(key, count)`.
    Counts(&'static [&'static str]),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    /// The version of the request's handle afterwards, if [`Request::needs_version`], and else 0.
    pub version: u64,
    pub rows: Vec<Row>,
    /// The schema of the selected columns, if the result is a table.
    pub schema: Option<SchemaRef>,
}

/// The requests that bear on a finding. The last one shows it.
#[derive(Clone, Debug)]
pub struct Transcript {
    pub storage: Storage,
    pub entries: Vec<TranscriptEntry>,
    /// What the last request must return. Without an assertion, it must succeed.
    pub assertion: Option<Assertion>,
}

#[derive(Clone, Debug)]
pub struct TranscriptEntry {
    pub request: Request,
    /// Whether it failed and the case continued. A reproducer continues too.
    pub has_failed: bool,
    /// A Lance that returns one of these errors does not have the bug.
    pub allowed_errors: Vec<AllowedError>,
}

impl Call {
    fn new(receiver: Receiver, method: &'static str) -> Self {
        Self { receiver, method, positional: Vec::new(), keywords: Vec::new() }
    }

    pub fn on(receiver: impl Into<Argument>, method: &'static str) -> Self {
        Self::new(Receiver::Object(Box::new(receiver.into())), method)
    }

    pub fn global(name: &'static str) -> Self {
        Self::new(Receiver::Global, name)
    }

    /// Calls the function `name`, which the Python source `definition` defines.
    pub fn function(name: &'static str, definition: &'static str) -> Self {
        Self::new(Receiver::Definition(definition), name)
    }

    /// Calls `method` on the result of this call.
    pub fn chain(self, method: &'static str) -> Self {
        Self::on(self, method)
    }

    pub fn with_argument(mut self, argument: impl Into<Argument>) -> Self {
        self.positional.push(argument.into());
        self
    }

    pub fn with_keyword(self, name: &'static str, argument: impl Into<Argument>) -> Self {
        self.with_option(name, Some(argument))
    }

    /// Passes the keyword if `argument` is present, and otherwise leaves Lance's default.
    pub fn with_option(
        mut self,
        name: &'static str,
        argument: Option<impl Into<Argument>>,
    ) -> Self {
        self.keywords.extend(argument.map(|argument| (name, argument.into())));
        self
    }

    /// Passes `True` if `is_set`, and otherwise leaves Lance's default.
    pub fn with_flag(self, name: &'static str, is_set: bool) -> Self {
        self.with_option(name, is_set.then_some(true))
    }

    pub fn get_keyword(&self, name: &str) -> Option<&Argument> {
        self.keywords.iter().find(|(keyword, _)| *keyword == name).map(|(_, argument)| argument)
    }
}

impl Request {
    /// Whether it may move its handle, so that [`Reply::version`] is required.
    pub fn needs_version(&self) -> bool {
        self.statements.iter().any(|statement| match statement {
            Statement::Run(_) | Statement::Assign(..) => true,
            Statement::Return(_, shape) => matches!(shape, ResultShape::Counts(_)),
        })
    }

    /// Returns the shape of its `Return` statement, if it has one.
    pub fn get_result_shape(&self) -> Option<&ResultShape> {
        self.statements.iter().find_map(|statement| match statement {
            Statement::Return(_, shape) => Some(shape),
            _ => None,
        })
    }
}

impl Statement {
    pub fn get_call(&self) -> &Call {
        let (Self::Run(call) | Self::Assign(_, call) | Self::Return(call, _)) = self;
        call
    }
}

impl Reply {
    /// Converts a `result` that is not a table. For `Counts`, it is a list of `(key, count)` pairs.
    pub fn from_value(
        version: u64,
        result: Value,
        shape: Option<&ResultShape>,
    ) -> Result<Self, Failure> {
        let create_failure = |expected, actual| Failure {
            kind: FailureKind::Error,
            message: format!("expected {expected} as the result, got {actual}"),
        };
        let into_list = |value| match value {
            Value::List(items) => Ok(items),
            other => Err(create_failure("a list", other)),
        };
        let rows = match shape {
            None => Vec::new(),
            Some(ResultShape::Table(_)) => return Err(create_failure("a table", result)),
            Some(ResultShape::Scalar) => vec![vec![result]],
            Some(ResultShape::Values) => {
                into_list(result)?.into_iter().map(|it| vec![it]).collect()
            }
            Some(ResultShape::Tuples | ResultShape::Counts(_)) => {
                into_list(result)?.into_iter().map(into_list).collect::<Result<_, _>>()?
            }
        };
        Ok(Self { version, rows, schema: None })
    }

    /// Decodes the `columns` of an Arrow result.
    pub fn from_batch(
        version: u64,
        batch: &RecordBatch,
        columns: &[String],
    ) -> Result<Self, Failure> {
        let create_failure = |message| Failure { kind: FailureKind::Error, message };
        let mut rows = vec![Vec::with_capacity(columns.len()); batch.num_rows()];
        let mut fields = Vec::new();
        for name in columns {
            let (index, field) = batch
                .schema_ref()
                .column_with_name(name)
                .ok_or_else(|| create_failure(format!("the result has no column {name:?}")))?;
            let values = decode_array(batch.column(index)).ok_or_else(|| {
                create_failure(format!(
                    "column {name:?} has the unexpected type {}",
                    field.data_type()
                ))
            })?;
            for (row, value) in rows.iter_mut().zip(values) {
                row.push(value);
            }
            fields.push(field.clone());
        }
        Ok(Self { version, rows, schema: Some(arrow_schema::Schema::new(fields).into()) })
    }
}

macro_rules! argument_from {
    ($($source:ty => |$value:ident| $argument:expr,)*) => {$(
        impl From<$source> for Argument {
            fn from($value: $source) -> Self {
                $argument
            }
        }
    )*};
}

argument_from! {
    Value => |value| Self::Value(value),
    bool => |flag| Self::Value(flag.into()),
    f64 => |number| Self::Value(number.into()),
    u32 => |number| Self::Value(Value::Int(number.into())),
    u64 => |number| Self::Value(Value::Int(number as i64)),
    usize => |number| Self::Value(Value::Int(number as i64)),
    &str => |text| Self::Value(text.into()),
    &String => |text| Self::Value(text.as_str().into()),
    String => |text| Self::Value(text.into()),
    Handle => |handle| Self::Variable(Variable::Handle(handle)),
    Variable => |variable| Self::Variable(variable),
    Batch => |batch| Self::Batch(batch),
    Scan => |scan| Self::Scan(Box::new(scan)),
    Call => |call| Self::Call(Box::new(call)),
}

impl<T: Into<Self>> From<Vec<T>> for Argument {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Self>> From<Option<T>> for Argument {
    fn from(item: Option<T>) -> Self {
        item.map_or(Self::Value(Value::Null), Into::into)
    }
}
