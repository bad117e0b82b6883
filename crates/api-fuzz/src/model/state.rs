//! The tables and handles of a case, with every state that the executor has read.

use std::{collections::BTreeMap, rc::Rc};

use arrow_schema::FieldRef;
use table::{
    index::{IndexKind, Value},
    python::render_string,
};

use crate::data::{Family, FieldPath, NullPolicy, RowSet, list_columns};

pub const HANDLE_NAMES: [&str; 3] = ["ds", "ds1", "ds2"];

/// One version of a table, as a fresh handle reads it.
#[derive(Clone)]
pub struct ObservedState {
    pub version: u64,
    /// The rows in scan order, with blobs as bytes, and the table's own schema.
    pub contents: RowSet,
    pub row_ids: Vec<Value>,
    /// The configuration and all metadata, restricted to the keys that cases write.
    pub metadata: Value,
    pub file_version: String,
    pub has_stable_row_ids: bool,
    /// Whether it has the extra base that steps add and write to.
    pub has_bases: bool,
    pub indexes: BTreeMap<String, IndexRecord>,
}

/// How an index was created.
#[derive(Clone)]
pub struct IndexRecord {
    pub column: FieldPath,
    pub kind: IndexKind,
    pub metric: Option<String>,
    pub has_positions: bool,
    /// The call that creates it on the reference table.
    pub reference_source: String,
}

pub struct CommitRecord {
    pub state: Rc<ObservedState>,
    pub replay: CommitReplay,
    /// Whether cleanup has removed the version.
    pub is_expired: bool,
}

/// How to repeat a commit on the reference table.
pub enum CommitReplay {
    /// It changed no row, column or metadata.
    Nothing,
    Source {
        source: String,
        /// See [`WriteFrame::joins_on_primary_key`](super::WriteFrame).
        joins_on_primary_key: bool,
    },
    /// Its result does not depend on the state before it.
    Reset,
}

/// A table, a branch or a clone.
pub struct TableRecord {
    /// A Python expression.
    pub uri: String,
    pub branch: Option<String>,
    /// The table whose files it shares.
    pub origin: Option<usize>,
    pub history: Vec<CommitRecord>,
    pub is_deleted: bool,
}

#[derive(Clone, Copy)]
pub struct HandleRecord {
    pub table_index: usize,
    pub version: u64,
    /// Whether it has written to a deleted table, after which nothing says what it reads.
    pub is_untracked: bool,
}

impl HandleRecord {
    pub fn new(table_index: usize, version: u64) -> Self {
        Self { table_index, version, is_untracked: false }
    }
}

impl ObservedState {
    pub fn get_fields(&self) -> &[FieldRef] {
        self.contents.schema.fields()
    }

    pub fn get_null_policy(&self) -> NullPolicy {
        NullPolicy::of_file_version(&self.file_version)
    }

    pub fn has_blobs(&self) -> bool {
        list_columns(self.get_fields()).iter().any(|column| column.family == Family::Blob)
    }

    /// Renders the keyword that makes a scan return blobs as bytes, if there are any.
    pub fn render_blob_handling(&self) -> &'static str {
        if self.has_blobs() { ", blob_handling=\"all_binary\"" } else { "" }
    }
}

impl TableRecord {
    /// Renders a fresh handle on `version`, or else on the latest version.
    pub fn render_open(&self, version: Option<u64>) -> String {
        let version_text = version.map_or("None".to_owned(), |version| version.to_string());
        match (&self.branch, version) {
            (Some(branch), _) => format!(
                "lance.dataset({}).checkout_version(({}, {version_text}))",
                self.uri,
                render_string(branch)
            ),
            (None, Some(version)) => format!("lance.dataset({}, {version})", self.uri),
            (None, None) => format!("lance.dataset({})", self.uri),
        }
    }

    pub fn get_latest(&self) -> &Rc<ObservedState> {
        &self.history.last().expect("a table has a version").state
    }

    /// Returns the index of the last commit at or before `version`.
    pub fn find_commit(&self, version: u64) -> usize {
        self.history.iter().rposition(|commit| commit.state.version <= version).unwrap_or(0)
    }

    /// Returns the state `age` commits before the latest, or the oldest one that cleanup has left.
    pub fn get_earlier(&self, age: usize) -> &Rc<ObservedState> {
        let retained = self.history.iter().rev().filter(|commit| !commit.is_expired);
        retained
            .take(age.saturating_add(1))
            .last()
            .map_or(self.get_latest(), |commit| &commit.state)
    }
}
