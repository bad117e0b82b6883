//! What a check has found: the affected rows, and the first query that was wrong.

use roaring::RoaringTreemap;
use table::{
    Scan,
    backend::{Failure, FailureKind},
    multiset::Mismatch,
    multiset::list_mismatches,
    scan::RowNumbering,
};

use crate::metadata::shorten_message;

/// The rows are identified by their row ids.
#[derive(Default)]
pub struct CheckResult {
    pub missing_rows: RoaringTreemap,
    pub wrong_rows: RoaringTreemap,
    pub duplicate_rows: RoaringTreemap,
    pub evidence: Option<Evidence>,
    /// Why some rows were not checked.
    pub incomplete_reason: Option<String>,
}

/// A read that returned a wrong result or failed.
pub struct Evidence {
    pub call: ReadCall,
    pub symptom: QuerySymptom,
    /// Whether the result depends on timing, so that some runs of `call` may be correct.
    pub is_race: bool,
}

#[derive(Clone)]
pub enum ReadCall {
    Scan(Scan),
    /// `scan` with `limit = page_size` at each offset below `row_count`, concatenated.
    Pages {
        scan: Scan,
        page_size: usize,
        row_count: usize,
    },
    Count {
        filter: Option<String>,
    },
    Take {
        numbering: RowNumbering,
        numbers: Vec<u64>,
        column: String,
    },
    TakeBlobs {
        column: String,
        row_ids: Vec<u64>,
    },
}

pub enum QuerySymptom {
    Row { mismatch: Mismatch, row_id: u64 },
    Count { expected: u64, actual: u64 },
    Failure(Failure),
}

/// Describes `failure` if a resource limit or the host caused it, and not the table.
pub fn describe_resource_failure(failure: &Failure) -> Option<String> {
    use FailureKind::{Environment, OutOfMemory, Timeout};
    matches!(failure.kind, Environment | OutOfMemory | Timeout)
        .then(|| format!("a read ran out of resources: {}", shorten_message(&failure.message)))
}

impl From<&Scan> for ReadCall {
    fn from(scan: &Scan) -> Self {
        Self::Scan(scan.clone())
    }
}

impl From<&ReadCall> for ReadCall {
    fn from(call: &ReadCall) -> Self {
        call.clone()
    }
}

impl ReadCall {
    pub fn get_scan(&self) -> Option<&Scan> {
        match self {
            Self::Scan(scan) | Self::Pages { scan, .. } => Some(scan),
            _ => None,
        }
    }
}

impl CheckResult {
    pub fn has_evidence(&self) -> bool {
        self.evidence.is_some()
    }

    pub fn get_failure(&self) -> Option<&Failure> {
        match &self.evidence.as_ref()?.symptom {
            QuerySymptom::Failure(failure) => Some(failure),
            _ => None,
        }
    }

    /// Keeps `symptom` if it is the first.
    pub fn record_symptom(&mut self, call: impl Into<ReadCall>, symptom: QuerySymptom) {
        self.evidence.get_or_insert_with(|| Evidence {
            call: call.into(),
            symptom,
            is_race: false,
        });
    }

    pub fn record_row(&mut self, call: impl Into<ReadCall>, mismatch: Mismatch, row_id: u64) {
        let rows = match mismatch {
            Mismatch::Missing => &mut self.missing_rows,
            Mismatch::Wrong => &mut self.wrong_rows,
            Mismatch::Duplicate => &mut self.duplicate_rows,
        };
        rows.insert(row_id);
        self.record_symptom(call, QuerySymptom::Row { mismatch, row_id });
    }

    pub fn record_failure(&mut self, call: impl Into<ReadCall>, failure: Failure) {
        match describe_resource_failure(&failure) {
            Some(reason) => self.mark_incomplete(reason),
            None => self.record_symptom(call, QuerySymptom::Failure(failure)),
        }
    }

    /// Records that the query which provides the expected rows has failed.
    pub fn record_reference_failure(&mut self, failure: &Failure) {
        let message = shorten_message(&failure.message);
        self.mark_incomplete(format!("a query fails even without the index: {message}"));
    }

    /// Keeps `reason` if it is the first.
    pub fn mark_incomplete(&mut self, reason: impl Into<String>) {
        self.incomplete_reason.get_or_insert_with(|| reason.into());
    }

    pub fn mark_as_race(&mut self) {
        if let Some(evidence) = &mut self.evidence {
            evidence.is_race = true;
        }
    }

    /// Records each row id that `actual` has a different number of times than `expected`.
    pub fn compare_rows(
        &mut self,
        call: impl Into<ReadCall> + Copy,
        expected: Vec<u64>,
        actual: Vec<u64>,
    ) {
        for (mismatch, row_id) in list_mismatches(expected, actual) {
            self.record_row(call, mismatch, row_id);
        }
    }
}
