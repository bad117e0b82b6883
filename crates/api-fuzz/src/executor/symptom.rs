//! What an oracle reports.

use engine::finding::Property;
use table::{
    backend::{Failure, FailureKind},
    index::Value,
};

use crate::{data::RowSet, model::RowRelation};

/// The ids are stable: records of known bugs name them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum ApiSymptom {
    /// The call fails, and the reference table accepts it.
    Error,
    InternalError,
    Panic,
    Crash,
    Timeout,
    OutOfMemory,
    /// The call succeeds, and the reference table rejects it.
    MissingRejection,
    /// The table cannot be opened or scanned after the call.
    Unreadable,
    /// The state after a write differs from the reference table's.
    WriteResult,
    WriteCounts,
    /// A write changes rows or columns that it does not name.
    OutsideFrame,
    /// The table lacks rows as they were written.
    WrittenRows,
    ChangedByMaintenance,
    ChangedByFailure,
    /// A restored or copied version differs from its source.
    CopiedVersion,
    /// Another table, or a version that cleanup kept, has changed.
    OtherVersion,
    NotSerializable,
    Postcondition,
    QueryRows,
    QueryRowCount,
    QuerySchema,
    QueryDistances,
}

impl ApiSymptom {
    /// Returns the symptom of a failure that no call may have.
    pub fn of_failure(failure: &Failure) -> Option<Self> {
        match failure.kind {
            FailureKind::Internal => Some(Self::InternalError),
            FailureKind::Panic => Some(Self::Panic),
            FailureKind::Crash => Some(Self::Crash),
            FailureKind::Timeout => Some(Self::Timeout),
            FailureKind::OutOfMemory => Some(Self::OutOfMemory),
            _ => None,
        }
    }

    pub fn is_relative_to_reference(self) -> bool {
        matches!(self.get_property(), Property::Reference | Property::Serializable)
    }

    pub fn get_property(self) -> Property {
        use ApiSymptom::*;
        match self {
            Error | InternalError => Property::AcceptsValid,
            Panic => Property::NoPanic,
            Crash => Property::NoAbort,
            Timeout => Property::NoHang,
            OutOfMemory => Property::BoundedMemory,
            Unreadable => Property::StaysReadable,
            MissingRejection | WriteResult | WriteCounts | QueryRows | QueryRowCount
            | QuerySchema | QueryDistances => Property::Reference,
            OutsideFrame | ChangedByMaintenance => Property::Frame,
            ChangedByFailure => Property::RefusalChangesNothing,
            CopiedVersion | OtherVersion => Property::OldVersions,
            NotSerializable => Property::Serializable,
            WrittenRows | Postcondition => Property::Postcondition,
        }
    }
}

/// One violated invariant.
pub struct ApiFailure {
    pub step_index: usize,
    pub symptom: ApiSymptom,
    /// The statements before `check`.
    pub transcript: Vec<TranscriptLine>,
    pub check: FailedCheck,
}

#[derive(Clone)]
pub struct TranscriptLine {
    pub step_index: usize,
    pub source: String,
    pub has_failed: bool,
}

/// The last part of a reproducer.
pub enum FailedCheck {
    /// `source` must not fail with `failure`. It may fail cleanly if `allows_rejection`.
    Success {
        source: String,
        failure: Failure,
        allows_rejection: bool,
    },
    /// `source` must fail, as it does on the reference table with `failure`.
    Rejection {
        source: String,
        failure: Failure,
    },
    /// The table `expression` must have `relation` to one of `expected`, after projection to its schema.
    Rows {
        expression: String,
        expected: Vec<RowSet>,
        relation: RowRelation,
        actual: RowSet,
    },
    /// The Python `expression` must equal `expected`, which is source too.
    Equal {
        expression: String,
        expected: String,
        actual: String,
    },
    Distances {
        expression: String,
        expected: Vec<Value>,
        actual: Vec<Value>,
    },
}
