//! A violated invariant, and the request that shows it.

use table::{
    backend::{Assertion, Handle},
    index::{Expected, Row, Value},
};

use super::Symptom;
use crate::{
    arguments::Key,
    model::Snapshot,
    queries::{Read, metadata},
};

#[derive(Debug)]
pub struct Violation {
    pub symptom: Symptom,
    pub asserted_request: AssertedRequest,
    pub assertion: Assertion,
    pub actual: Vec<Row>,
    /// The name of the index that violates the invariant, if one does.
    pub index: Option<String>,
    /// The rows that this index should cover and does not, if that is the violation.
    pub uncovered_keys: Vec<Key>,
}

/// The request to which the assertion of a reproducer applies.
#[derive(Debug)]
pub enum AssertedRequest {
    /// A read through a fresh handle after the step.
    Read(Read),
    /// The request of the step itself.
    Step,
}

pub type OracleResult<T = ()> = Result<T, Box<Violation>>;

/// A postcondition that needs a read of its own.
pub struct ReadCheck {
    pub symptom: Symptom,
    pub read: Read,
    pub expected: Expected,
}

impl Violation {
    pub fn from_read(
        symptom: Symptom,
        read: Read,
        expected: Expected,
        actual: Vec<Row>,
    ) -> Box<Self> {
        let (asserted_request, assertion) =
            (AssertedRequest::Read(read), Assertion::Rows(expected));
        Box::new(Self {
            symptom,
            asserted_request,
            assertion,
            actual,
            index: None,
            uncovered_keys: Vec::new(),
        })
    }

    /// A violation that a scan of `columns` shows in `observed`.
    pub fn from_scan(
        symptom: Symptom,
        observed: &Snapshot,
        columns: &[&str],
        expected: Expected,
    ) -> Box<Self> {
        let columns: Vec<_> = columns.iter().map(|&name| name.to_owned()).collect();
        let actual = observed.project_rows(&columns);
        Self::from_read(
            symptom,
            Read::from_scan(Handle::Reader, observed.create_scan(columns)),
            expected,
            actual,
        )
    }

    /// A violation that the list of fragment ids shows in `observed`.
    pub fn from_fragments(symptom: Symptom, observed: &Snapshot, expected: Expected) -> Box<Self> {
        let actual = observed.layout.fragments.iter().map(|fragment| to_row(fragment.id)).collect();
        Self::from_read(symptom, metadata::list_fragments(), expected, actual)
    }

    /// A violation that the return value of the step shows.
    pub fn from_reply(symptom: Symptom, expected: Expected, actual: &[Row]) -> Box<Self> {
        let assertion = Assertion::Rows(expected);
        Box::new(Self {
            symptom,
            asserted_request: AssertedRequest::Step,
            assertion,
            actual: actual.to_vec(),
            index: None,
            uncovered_keys: Vec::new(),
        })
    }

    pub fn with_index(mut self: Box<Self>, name: &str) -> Box<Self> {
        self.index = Some(name.to_owned());
        self
    }
}

impl ReadCheck {
    /// Requires `read` to return the single value `expected`, or else the step had no effect.
    pub fn expect_scalar(read: Read, expected: impl Into<Value>) -> Self {
        Self {
            symptom: Symptom::NoEffect,
            read,
            expected: Expected::exactly(vec![vec![expected.into()]]),
        }
    }
}

/// Wraps an id or a count in a row.
pub fn to_row(number: impl TryInto<i64>) -> Row {
    vec![Value::Int(number.try_into().unwrap_or(i64::MAX))]
}
