//! The query type that the fuzzer and the audit share. Each backend renders it in one function.

use serde::{Deserialize, Serialize};

use crate::{
    index::{Search, TextQuery},
    types::VECTOR_WIDTH,
};

/// The result column that holds [`Scan::expression`].
pub const VALUE: &str = "value";
/// The `nprobes` of every vector search. It exceeds the partition count of any index.
pub const ALL_PARTITIONS: usize = 1 << 24;

/// A read through Lance's scanner. The default reads every row and no column.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scan {
    /// The projection, in order. It may name system columns such as `_rowaddr`.
    pub columns: Vec<String>,
    /// A SQL expression to return in the column [`VALUE`], in place of `columns`.
    pub expression: Option<String>,
    pub with_row_id: bool,
    pub with_row_address: bool,
    /// A SQL predicate. With a `search`, it is a prefilter.
    pub filter: Option<String>,
    pub search: Option<ScanSearch>,
    pub limit: Option<usize>,
    pub offset: Option<usize>,
    /// Sorts the rows before `offset` and `limit` apply.
    pub order_by: Option<SortKey>,
    /// The id of the only fragment to read.
    pub fragment: Option<u32>,
    /// Reads this version of the handle's branch.
    pub version: Option<u64>,
    /// Returns the bytes of blobs instead of their descriptors.
    pub with_blobs: bool,
    pub options: ScanOptions,
}

/// The full-text or vector search of a [`Scan`].
#[derive(Clone, Debug, PartialEq)]
pub enum ScanSearch {
    Text {
        column: String,
        query: TextQuery,
        /// Lance requires it where a list column has an index of each granularity.
        granularity: Option<Granularity>,
    },
    /// The `k` rows nearest to `vector` in all partitions, with their `_distance`.
    Nearest {
        column: String,
        vector: Vec<f32>,
        k: usize,
        /// The distance metric. The default is that of the index, or else L2.
        metric: Option<String>,
        /// Recomputes the distances from the stored vectors.
        refine: bool,
    },
}

/// The unit that a full-text search treats as one document.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Granularity {
    Row,
    ListElement,
}

/// A sort order on one column. Nulls sort last.
#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    pub column: String,
    pub is_descending: bool,
}

/// Execution options of a scan. None of them may change the set of rows that it returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ScanOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch_size: Option<usize>,
    /// Disables scalar indexes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unindexed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_materialization: Option<bool>,
    /// Returns batches in completion order.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unordered: bool,
}

impl Scan {
    /// A batch size at which the overhead per batch is negligible.
    pub const BATCH_ROWS: usize = 1 << 16;

    pub fn from_filter(filter: String) -> Self {
        Self { filter: Some(filter), ..Self::default() }
    }

    pub fn from_search(search: ScanSearch) -> Self {
        Self { search: Some(search), ..Self::default() }
    }

    /// Returns the scan as an `Inspector` runs it: with `_rowid`.
    pub fn for_inspection(&self) -> Self {
        Self { with_row_id: true, ..self.clone() }
    }

    /// Returns the same scan on Lance's simplest path, to provide expected rows. It uses no scalar
    /// index, and its explicit batch size disables filter pushdown in the legacy format.
    pub fn to_reference(&self) -> Self {
        let mut reference = self.without_index();
        reference.options.batch_size.get_or_insert(Self::BATCH_ROWS);
        reference
    }

    /// Returns the same scan with scalar indexes disabled.
    pub fn without_index(&self) -> Self {
        Self { options: ScanOptions { unindexed: true, ..self.options }, ..self.clone() }
    }
}

impl SortKey {
    pub fn descending(column: &str) -> Self {
        Self { column: column.to_owned(), is_descending: true }
    }
}

impl From<Search> for ScanSearch {
    fn from(search: Search) -> Self {
        match search {
            Search::Text { column, query } => Self::Text { column, query, granularity: None },
            Search::Nearest { column, k, refine } => {
                Self::Nearest { column, vector: vec![0.0; VECTOR_WIDTH], k, metric: None, refine }
            }
        }
    }
}

/// The numbers by which a take identifies rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum RowNumbering {
    RowId,
    Address,
    Position,
}
