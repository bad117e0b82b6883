//! The calls with which the audit reads a user's table. None of them writes to it.
//!
//! The table can have any size, so scans return streams of Arrow batches.

use std::collections::HashMap;

use arrow_array::{ArrayRef, RecordBatch, UInt64Array};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Failure, manifest::Manifest};
use crate::{Scan, scan::RowNumbering};

/// The I/O buffer size of a scan. Lance's default is several gigabytes.
pub const READ_AHEAD_BYTES: u64 = 64 << 20;
pub const OFFSETS_PER_OVERLAY: usize = 8;

/// The options of an index, under Lance's names.
pub type IndexOptions = Map<String, Value>;
/// Receives the index of a scan, and one batch of its result or its failure.
pub type BatchVisitor<'a> = &'a mut dyn FnMut(usize, Result<RecordBatch, Failure>);

/// A Lance that reads one table at a time.
pub trait Inspector {
    /// Opens the table that the other methods read, with empty caches.
    fn open(&mut self, uri: &str, revision: &Revision, cache_bytes: usize) -> Result<(), Failure>;

    fn get_overview(&mut self) -> Result<Overview, Failure>;

    /// Returns the index names in the manifest file, including those that this Lance ignores.
    fn read_index_names(&mut self) -> Result<Vec<String>, Failure>;

    /// Runs `scans` in order, each with `_rowid`. A failed scan does not stop the others.
    fn run_scans(&mut self, scans: &[Scan], visit: BatchVisitor) -> Result<(), Failure>;

    /// Like [`Self::run_scans`], on a new table in memory that has `texts` in the column
    /// [`crate::scan::VALUE`] and a full-text index on it.
    fn search_texts(
        &mut self,
        texts: ArrayRef,
        options: &IndexOptions,
        scans: &[Scan],
        visit: BatchVisitor,
    ) -> Result<(), Failure>;

    fn count_rows(&mut self, filter: Option<&str>) -> Result<u64, Failure>;

    /// Takes rows by position or by row id. [`RowNumbering::Address`] is unsupported.
    fn take(
        &mut self,
        numbering: RowNumbering,
        numbers: &[u64],
        columns: &[String],
    ) -> Result<RecordBatch, Failure>;

    /// Returns the contents of the blobs in the rows `row_ids`.
    fn take_blobs(
        &mut self,
        column: &str,
        row_ids: &[u64],
    ) -> Result<Vec<Option<Vec<u8>>>, Failure>;

    /// Loads a whole index, which is much faster than loading it term by term.
    fn prewarm_index(&mut self, index: &str) -> Result<(), Failure>;

    fn explain_plan(&mut self, scan: &Scan) -> Result<String, Failure>;

    /// Reads `columns` of every row, and discards the values.
    fn scan_columns(&mut self, columns: &[String]) -> Result<(), Failure>;

    fn list_index_files(&mut self, segment: &SegmentInfo) -> Result<Vec<String>, Failure>;

    fn read_footer(&mut self, segment: &SegmentInfo, file: &str) -> Result<Footer, Failure>;

    fn read_index_file(
        &mut self,
        segment: &SegmentInfo,
        file: &str,
        start: usize,
        row_count: usize,
    ) -> Result<RecordBatch, Failure>;

    /// Maps `addresses` through the fragment reuse index, with null for a deleted row. Returns
    /// `None` if the table has no such index, or if this Lance cannot read it.
    fn remap_addresses(&mut self, addresses: &[u64]) -> Result<Option<UInt64Array>, Failure>;
}

/// A version of a table. The default is the latest of the main branch.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Revision {
    pub branch: Option<String>,
    pub version: Option<u64>,
    /// A tag determines both the branch and the version.
    pub tag: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct Overview {
    pub version: u64,
    /// Excludes the main branch.
    pub branches: Vec<String>,
    pub fragments: Vec<FragmentInfo>,
    /// Includes system indexes, such as the fragment reuse index.
    pub indexes: Vec<IndexInfo>,
    #[serde(skip)]
    pub manifest: Manifest,
}

#[derive(Debug, Deserialize)]
pub struct FragmentInfo {
    pub id: u32,
    pub live_rows: u64,
    pub has_deletions: bool,
    pub data_files: usize,
    pub has_overlays: bool,
    /// The first [`OFFSETS_PER_OVERLAY`] row offsets of each overlay.
    pub overlay_offsets: Vec<u32>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct IndexInfo {
    pub name: String,
    /// The protobuf type of its details, such as `/lance.table.BTreeIndexDetails`.
    pub type_url: String,
    pub field_ids: Vec<i32>,
    pub details: Value,
    pub segments: Vec<SegmentInfo>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SegmentInfo {
    pub uuid: String,
    /// The fragments that it covers. Some may no longer exist.
    pub fragments: Vec<u32>,
    /// The table version at its last update.
    pub version: u64,
    /// Set if its files are under another base path, as in a branch or a shallow clone.
    pub base_id: Option<u32>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Footer {
    pub rows: usize,
    pub metadata: HashMap<String, String>,
}
