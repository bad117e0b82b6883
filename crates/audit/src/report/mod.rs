//! The result of an audit. Its serialized form is the output of `--json`.

mod text;

use engine::{exit::Exit, finding::Finding};
use serde::Serialize;

pub use crate::verdict::{AffectedRows, CheckExtent, CheckStatus};

#[derive(Serialize)]
#[serde(untagged)]
pub enum AuditReport {
    Table(Box<TableReport>),
    Directory {
        #[serde(rename = "folder")]
        path: String,
        tables: Vec<TableReport>,
    },
}

#[derive(Serialize)]
pub struct TableReport {
    #[serde(rename = "table")]
    pub uri: String,
    /// `None` for a table of a directory that could not be opened.
    #[serde(rename = "lance")]
    pub reader: Option<String>,
    /// The requested version, or else the latest of the main branch.
    #[serde(flatten)]
    pub primary: VersionReport,
    pub branches: Vec<VersionReport>,
}

#[derive(Default, Serialize)]
pub struct VersionReport {
    pub branch: Option<String>,
    pub version: Option<u64>,
    /// Why the version cannot be read.
    pub error: Option<String>,
    /// What was not checked, apart from individual indexes.
    #[serde(rename = "gap")]
    pub unchecked: Option<String>,
    /// Whether the version has a fragment reuse index.
    pub has_history: bool,
    /// Only the linked crates check the fragment reuse index itself.
    pub history: Option<HistoryReport>,
    /// The reads that use no index.
    pub reads: Option<CheckReport>,
    pub indexes: Vec<IndexReport>,
    pub warnings: Vec<BugWarning>,
    /// The files in which the history was saved.
    #[serde(rename = "saved")]
    pub saved_files: Vec<String>,
    #[serde(skip)]
    pub save_errors: Vec<String>,
    #[serde(skip)]
    pub other_branches: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct HistoryReport {
    #[serde(rename = "tagged")]
    pub is_tagged: bool,
    #[serde(rename = "steps")]
    pub step_count: usize,
    #[serde(rename = "groups")]
    pub group_count: usize,
    #[serde(rename = "stable_partitions")]
    pub stable_partition_count: usize,
    /// How many addresses each subject translated.
    #[serde(rename = "addresses")]
    pub address_count: u64,
    /// Why the history is invalid.
    #[serde(rename = "flaw")]
    pub inconsistency: Option<String>,
    /// The subjects' wrong translations.
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct IndexReport {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
    pub column: String,
    #[serde(flatten)]
    pub check: CheckReport,
    /// The pylance call that rebuilds or drops the index.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<String>,
    /// The call that drops the index, for a reader that is wrong with a new index too.
    #[serde(rename = "last_resort", skip_serializing_if = "Option::is_none")]
    pub fallback_repair: Option<String>,
}

#[derive(Serialize)]
pub struct CheckReport {
    #[serde(flatten)]
    pub status: CheckStatus,
    #[serde(rename = "shown_by", skip_serializing_if = "Option::is_none")]
    pub failing_query: Option<FailingQuery>,
    #[serde(rename = "looks_like", skip_serializing_if = "Option::is_none")]
    pub likely_bug: Option<BugReference>,
}

/// A query that returns a wrong result or fails.
#[derive(Serialize)]
pub struct FailingQuery {
    /// A pylance expression.
    #[serde(rename = "query")]
    pub source: String,
    #[serde(flatten)]
    pub outcome: QueryOutcome,
    /// Whether only some runs of the query are wrong.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_race: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum QueryOutcome {
    /// The first three variants hold a row id.
    #[serde(rename = "misses")]
    MissingRow(u64),
    #[serde(rename = "wrongly_returns")]
    WrongRow(u64),
    #[serde(rename = "doubles")]
    DuplicateRow(u64),
    WrongCount {
        expected: u64,
        actual: u64,
    },
    #[serde(rename = "fails_with")]
    Failure(String),
}

/// A known bug of Lance.
#[derive(Clone, Serialize)]
pub struct BugReference {
    pub id: String,
    #[serde(rename = "summary")]
    pub title: String,
    /// The first measured release after the last one that has the bug.
    pub fixed_in: Option<String>,
}

/// A known bug whose precondition the table satisfies. It does not change the exit status.
#[derive(Serialize)]
pub struct BugWarning {
    /// The maintenance call or the class of queries that triggers the bug.
    pub operation: String,
    pub trigger: WarningTrigger,
    /// The exposed indexes. Empty if the bug needs none.
    pub indexes: Vec<String>,
    #[serde(flatten)]
    pub bug: BugReference,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WarningTrigger {
    Maintenance,
    Query,
}

impl HistoryReport {
    pub fn is_corrupt(&self) -> bool {
        self.inconsistency.is_some() || !self.findings.is_empty()
    }
}

impl IndexReport {
    /// Reports an index that is in the manifest, and that the reader does not list.
    pub(crate) fn from_unlisted(name: String) -> Self {
        let reason = "the manifest has it, but this Lance does not list or use it".to_owned();
        let status = CheckStatus::NotChecked { reason };
        Self {
            name,
            type_name: "unknown".to_owned(),
            column: String::new(),
            check: CheckReport { status, failing_query: None, likely_bug: None },
            repair: None,
            fallback_repair: None,
        }
    }
}

impl VersionReport {
    pub(crate) fn from_error(branch: Option<String>, error: &anyhow::Error) -> Self {
        Self { branch, error: Some(format!("{error:#}")), ..Self::default() }
    }

    /// Iterates over the reports of the unindexed reads and of each index.
    pub fn iter_checks(&self) -> impl Iterator<Item = &CheckReport> {
        self.reads.iter().chain(self.indexes.iter().map(|index| &index.check))
    }

    /// Returns whether anything failed that a deleted file would explain.
    pub(crate) fn has_failed_reads(&self) -> bool {
        let has_failed = |check: &CheckReport| {
            let outcome = check.failing_query.as_ref().map(|query| &query.outcome);
            check.status.is_incomplete() || matches!(outcome, Some(QueryOutcome::Failure(_)))
        };
        self.error.is_some() || self.unchecked.is_some() || self.iter_checks().any(has_failed)
    }

    pub fn iter_corrupt_indexes(&self) -> impl Iterator<Item = &IndexReport> {
        self.indexes.iter().filter(|index| index.check.status.is_corrupt())
    }

    pub fn has_corrupt_reads(&self) -> bool {
        self.reads.as_ref().is_some_and(|reads| reads.status.is_corrupt())
    }

    fn has_corrupt_history(&self) -> bool {
        self.history.as_ref().is_some_and(HistoryReport::is_corrupt)
    }

    /// Lists the errors that prevented a check.
    pub fn list_errors(&self) -> Vec<String> {
        let mut errors = Vec::from_iter(self.error.clone());
        for index in &self.indexes {
            if let CheckStatus::Unreadable { reason } = &index.check.status {
                errors.push(format!("index {:?} cannot be read: {reason}", index.name));
            }
        }
        errors.extend(self.save_errors.iter().cloned());
        errors
    }

    /// Lists the parts of the version that were not checked in full.
    fn list_unchecked(&self) -> Vec<String> {
        let mut parts = Vec::from_iter(self.error.as_ref().map(|_| "the rows".to_owned()));
        parts.extend(self.unchecked.clone());
        if self.reads.as_ref().is_some_and(|reads| reads.status.is_incomplete()) {
            parts.push("unindexed reads".to_owned());
        }
        let indexes = self.indexes.iter().filter(|index| index.check.status.is_incomplete());
        parts.extend(indexes.map(|index| format!("index {:?}", index.name)));
        parts
    }

    pub fn get_exit_status(&self) -> Exit {
        if !self.list_errors().is_empty() {
            Exit::Failed
        } else if self.has_corrupt_history() || self.iter_checks().any(|it| it.status.is_corrupt())
        {
            Exit::Finding
        } else if !self.list_unchecked().is_empty() {
            Exit::Incomplete
        } else {
            Exit::NothingNew
        }
    }
}

impl TableReport {
    pub(crate) fn from_error(uri: &str, error: &anyhow::Error) -> Self {
        let primary = VersionReport::from_error(None, error);
        Self { uri: uri.to_owned(), reader: None, primary, branches: Vec::new() }
    }

    pub fn iter_versions(&self) -> impl Iterator<Item = &VersionReport> {
        [&self.primary].into_iter().chain(&self.branches)
    }

    pub fn get_exit_status(&self) -> Exit {
        combine_exit_statuses(self.iter_versions().map(VersionReport::get_exit_status))
    }
}

impl AuditReport {
    pub fn get_tables(&self) -> &[TableReport] {
        match self {
            Self::Table(table) => std::slice::from_ref(table),
            Self::Directory { tables, .. } => tables,
        }
    }

    pub fn get_exit_status(&self) -> Exit {
        combine_exit_statuses(self.get_tables().iter().map(TableReport::get_exit_status))
    }
}

fn combine_exit_statuses(statuses: impl Iterator<Item = Exit>) -> Exit {
    let statuses = Vec::from_iter(statuses);
    let mut by_precedence = [Exit::Failed, Exit::Finding, Exit::Incomplete].into_iter();
    by_precedence.find(|status| statuses.contains(status)).unwrap_or(Exit::NothingNew)
}
