//! Runs the checks of one table version, and attributes each wrong result to an index.

mod contents;
mod shapes;

use anyhow::Result;
pub use contents::{attribute_to_serving_indexes, check_index_contents};
use serde::Serialize;
pub use shapes::check_query_shapes;

use crate::{
    checks::IndexProfile,
    compare::{CheckResult, Evidence, QuerySymptom, ReadSession},
};

/// The outcome for one index, or for the unindexed reads of a table.
pub struct CheckVerdict {
    pub status: CheckStatus,
    pub evidence: Option<Evidence>,
    /// The position of another index, if that one served the query in `evidence`.
    serving_index: Option<usize>,
    /// Whether this reader would get the query wrong with a new index too.
    pub persists_after_rebuild: bool,
    /// Whether the index took part in a query that another index is reported for.
    pub is_implicated: bool,
    pub profile: IndexProfile,
}

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum CheckStatus {
    Healthy {
        #[serde(rename = "method")]
        extent: CheckExtent,
        rows_compared: u64,
    },
    /// Lance returns correct results for the index's column without using the index.
    Unused,
    #[serde(rename = "damaged")]
    Corrupt {
        #[serde(rename = "method")]
        extent: CheckExtent,
        rows_compared: u64,
        #[serde(flatten)]
        affected_rows: AffectedRows,
    },
    /// No result was wrong, but some rows were not checked.
    NotChecked { reason: String },
    /// A file of the index or of the table cannot be read.
    Unreadable { reason: String },
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckExtent {
    InFull,
    /// The counts of affected rows are lower bounds.
    Sampled,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct AffectedRows {
    #[serde(rename = "lost")]
    pub missing_count: u64,
    #[serde(rename = "wrong")]
    pub wrong_count: u64,
    #[serde(rename = "doubled")]
    pub duplicate_count: u64,
    /// The ids of the fragments that hold these rows.
    #[serde(rename = "fragments")]
    pub fragment_ids: Vec<u32>,
}

impl CheckStatus {
    pub fn is_corrupt(&self) -> bool {
        matches!(self, Self::Corrupt { .. })
    }

    pub fn needs_repair(&self) -> bool {
        matches!(self, Self::Corrupt { .. } | Self::Unreadable { .. })
    }

    pub fn is_incomplete(&self) -> bool {
        matches!(self, Self::NotChecked { .. } | Self::Unreadable { .. })
    }
}

impl CheckVerdict {
    pub fn from_status(status: CheckStatus) -> Self {
        Self {
            status,
            evidence: None,
            serving_index: None,
            persists_after_rebuild: false,
            is_implicated: false,
            profile: IndexProfile::default(),
        }
    }

    /// `extent` says whether the queries behind `result` account for every row.
    pub fn from_result(
        session: &mut ReadSession,
        mut result: CheckResult,
        mut extent: CheckExtent,
    ) -> Result<Self> {
        let rows_compared = session.get_row_count();
        let Some(evidence) = result.evidence.take() else {
            return Ok(Self::from_status(match result.incomplete_reason {
                Some(reason) => CheckStatus::NotChecked { reason },
                None => CheckStatus::Healthy { extent, rows_compared },
            }));
        };
        let is_failure = matches!(evidence.symptom, QuerySymptom::Failure(_));
        if is_failure || result.incomplete_reason.is_some() {
            extent = CheckExtent::Sampled;
        }
        let affected_rows = AffectedRows {
            missing_count: result.missing_rows.len(),
            wrong_count: result.wrong_rows.len(),
            duplicate_count: result.duplicate_rows.len(),
            fragment_ids: session.list_affected_fragments(&result)?,
        };
        let status = CheckStatus::Corrupt { extent, rows_compared, affected_rows };
        Ok(Self { evidence: Some(evidence), ..Self::from_status(status) })
    }
}
