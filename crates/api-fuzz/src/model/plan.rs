//! The source of a step, and the oracles that apply to it.

use std::rc::Rc;

use super::{IndexRecord, ObservedState};
use crate::data::{FieldPath, RowSet};

pub enum StepPlan {
    Write(WritePlan),
    Read(ReadPlan),
    /// A result that another call of the same table must agree with.
    Identity(Identity),
    /// A result that follows from the observed states.
    Derived {
        expression: String,
        expected: RowSet,
        relation: RowRelation,
    },
}

pub struct WritePlan {
    /// Python statements. They may assign a dictionary of counts to `result`.
    pub source: String,
    pub effect: WriteEffect,
    pub rejections: AllowedRejections,
    pub postconditions: Vec<Identity>,
    pub created_index: Option<(String, IndexRecord)>,
}

/// Two Python expressions whose values must be equal.
pub struct Identity {
    pub actual: String,
    pub expected: String,
}

pub enum WriteEffect {
    /// Rows, schema and metadata stay as they are.
    Unchanged,
    /// The table changes as the reference table does, and within the frame.
    Changed(WriteFrame),
    Restored(Rc<ObservedState>),
    /// The handle moves to this version of this table.
    Opened {
        table_index: usize,
    },
    /// The last handle is on a new branch or clone with this state.
    Forked {
        uri: String,
        branch: Option<String>,
        shares_files: bool,
        state: Rc<ObservedState>,
    },
    BranchDeleted {
        table_index: usize,
    },
    /// The table at `uri` is dropped, if there is one, and created with these rows.
    Created(RowSet),
}

/// What a write may change.
#[derive(Default)]
pub struct WriteFrame {
    pub rows: RowChange,
    /// The fields whose values may change.
    pub columns: Vec<FieldPath>,
    /// Rows that the table must have afterwards.
    pub written_rows: Option<RowSet>,
    /// Whether the caller has chosen the rows by address, so that Lance cannot tell what it read.
    pub is_blind: bool,
    /// Whether it is a merge-insert on the declared key. Two of those never insert the same key.
    pub joins_on_primary_key: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum RowChange {
    #[default]
    None,
    Insertion,
    Deletion,
    Any,
}

/// The errors that are no finding. Panics and internal errors always are.
#[derive(Clone, Copy)]
pub enum AllowedRejections {
    /// The call depends on state that the reference table lacks, such as tags.
    Any,
    /// Those that the reference table also gives, and those with one of these substrings.
    AsReference(&'static [&'static str]),
}

pub struct ReadPlan {
    /// A Python expression for a table.
    pub expression: String,
    /// Whether the reference table needs the full-text indexes of the table under test.
    pub needs_text_indexes: bool,
    pub comparison: ReadComparison,
    /// Substrings of errors that depend on the layout or on an index.
    pub allowed_errors: &'static [&'static str],
}

/// How a result must relate to the expected rows.
#[derive(Clone, Copy, PartialEq)]
pub enum RowRelation {
    SameOrder,
    SameRows,
    Subset,
    Superset,
}

pub struct ReadComparison {
    pub relation: RowRelation,
    /// The result must have as many rows as this page of the reference's result.
    pub page: Option<PageBounds>,
    /// Whether `_distance` must equal that of the first rows of the reference's result.
    pub has_exact_distances: bool,
}

#[derive(Clone, Copy)]
pub struct PageBounds {
    pub offset: usize,
    pub limit: usize,
}

impl WritePlan {
    pub fn new(source: String, effect: WriteEffect) -> Self {
        let rejections = AllowedRejections::AsReference(&[]);
        Self { source, effect, rejections, postconditions: Vec::new(), created_index: None }
    }

    pub fn change_rows(source: String, rows: RowChange) -> Self {
        Self::new(source, WriteEffect::Changed(WriteFrame { rows, ..WriteFrame::default() }))
    }

    pub fn change_columns(source: String, columns: Vec<FieldPath>) -> Self {
        Self::new(source, WriteEffect::Changed(WriteFrame { columns, ..WriteFrame::default() }))
    }

    pub fn allow_errors(self, substrings: &'static [&'static str]) -> Self {
        Self { rejections: AllowedRejections::AsReference(substrings), ..self }
    }

    pub fn allow_any_rejection(self) -> Self {
        Self { rejections: AllowedRejections::Any, ..self }
    }

    pub fn with_postcondition(mut self, actual: String, expected: impl Into<String>) -> Self {
        self.postconditions.push(Identity { actual, expected: expected.into() });
        self
    }

    pub fn into_step(self) -> Option<StepPlan> {
        Some(StepPlan::Write(self))
    }
}

impl ReadPlan {
    pub fn new(expression: String, relation: RowRelation) -> Self {
        let comparison = ReadComparison { relation, page: None, has_exact_distances: false };
        Self { expression, needs_text_indexes: false, comparison, allowed_errors: &[] }
    }

    pub fn into_step(self) -> Option<StepPlan> {
        Some(StepPlan::Read(self))
    }
}
