//! The state of one check of query shapes.

use anyhow::Result;
use table::{
    Scan,
    backend::{Failure, FailureKind},
};

use crate::compare::{CheckResult, QuerySymptom, ReadCall, ReadSession};

/// Parts of the messages with which Lance fails a query shape on every legacy-format table.
const LEGACY_FORMAT_LIMITATIONS: [&str; 4] = [
    "not yet implemented",
    "FilteredRead on v1 files",
    "Valid fields are _rowid",
    "Take should not be used to insert row_id",
];

pub struct ReadShapeCheck<'a, 'b> {
    pub session: &'a mut ReadSession<'b>,
    pub result: CheckResult,
}

impl<'a, 'b> ReadShapeCheck<'a, 'b> {
    pub fn new(session: &'a mut ReadSession<'b>) -> Self {
        Self { session, result: CheckResult::default() }
    }

    /// Returns whether `failure` says that the legacy format lacks the operation.
    pub fn is_legacy_limitation(failure: &Failure) -> bool {
        LEGACY_FORMAT_LIMITATIONS.iter().any(|pattern| failure.message.contains(pattern))
    }

    /// Returns the value of a read. A failure is recorded, unless the reader does not support the
    /// read on any table of this format: that is a limitation, and not a wrong result.
    pub fn unwrap_read<T>(
        &mut self,
        call: impl Into<ReadCall>,
        read: Result<T, Failure>,
    ) -> Option<T> {
        let failure = match read {
            Ok(value) => return Some(value),
            Err(failure) => failure,
        };
        let is_legacy = self.session.table.manifest.is_legacy_format();
        if failure.kind != FailureKind::Unsupported
            && !(is_legacy && Self::is_legacy_limitation(&failure))
        {
            self.result.record_failure(call, failure);
        }
        None
    }

    /// Returns the row ids of `query`, or `None` if it fails: see [`Self::unwrap_read`].
    pub fn run_query(&mut self, query: &Scan) -> Result<Option<Vec<u64>>> {
        let row_ids = self.session.collect_row_ids(query)?;
        Ok(self.unwrap_read(query, row_ids))
    }

    pub fn compare_query(&mut self, query: &Scan, expected: Vec<u64>) -> Result<()> {
        if let Some(actual) = self.run_query(query)? {
            self.result.compare_rows(query, expected, actual);
        }
        Ok(())
    }

    /// Checks `count_rows`, which has its own query plans.
    pub fn check_count(&mut self, filter: Option<&str>, expected: u64) {
        let call = &ReadCall::Count { filter: filter.map(str::to_owned) };
        let count = self.session.inspector.count_rows(filter);
        if let Some(actual) = self.unwrap_read(call, count)
            && actual != expected
        {
            self.result.record_symptom(call, QuerySymptom::Count { expected, actual });
        }
    }
}
