//! Reads one version of a table through an inspector.

use std::{
    slice,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use anyhow::Result;
use arrow_array::{RecordBatch, cast::AsArray, types::UInt64Type};
use engine::address::{Address, FragmentId};
use roaring::{RoaringBitmap, RoaringTreemap};
use table::{
    Scan,
    backend::{
        Failure, ROW_ADDRESS, ROW_ID,
        inspect::{Inspector, Overview, Revision},
    },
};

use super::{CheckResult, checksum::RowChecksum};
use crate::metadata::shorten_message;

/// The progress of an audit, for another thread to display.
#[derive(Default)]
pub struct AuditProgress {
    /// The number of rows and index entries read.
    row_count: AtomicU64,
    /// The name of the current stage, and the fraction of the version that precedes it.
    stage: Mutex<Option<(String, f64)>>,
}

impl AuditProgress {
    pub fn get_row_count(&self) -> u64 {
        self.row_count.load(Relaxed)
    }

    pub fn get_stage(&self) -> Option<(String, f64)> {
        self.stage.lock().expect("no holder of the lock panics").clone()
    }

    pub(crate) fn add_rows(&self, row_count: usize) {
        self.row_count.fetch_add(row_count as u64, Relaxed);
    }

    pub(crate) fn enter_stage(&self, name: String, fraction_done: f64) {
        *self.stage.lock().expect("no holder of the lock panics") = Some((name, fraction_done));
    }
}

/// The table's rows cannot be read, regardless of any index.
#[derive(Debug, thiserror::Error)]
#[error("a scan fails: a data or deletion file is missing, truncated or corrupt ({})", shorten_message(&.0.message))]
pub struct ScanError(pub Failure);

pub struct ReadSession<'a> {
    pub inspector: &'a mut dyn Inspector,
    pub uri: &'a str,
    /// Names the version by number, so that concurrent commits do not change it.
    pub revision: &'a Revision,
    pub table: &'a Overview,
    /// Whether the table has so few rows that each value gets its own query.
    pub is_small: bool,
    /// The reader's major version, if it can be parsed.
    pub major_version: Option<u64>,
    pub progress: &'a AuditProgress,
}

pub fn get_u64_column<'b>(batch: &'b RecordBatch, column: &str) -> &'b [u64] {
    batch[column].as_primitive::<UInt64Type>().values()
}

impl ReadSession<'_> {
    /// The default size of the index cache. Lance would otherwise keep every page that it reads.
    pub const CACHE_BYTES: usize = 128 << 20;

    /// Opens a new handle with empty caches.
    pub fn reopen(&mut self, cache_bytes: usize) -> Result<(), Failure> {
        self.inspector.open(self.uri, self.revision, cache_bytes)
    }

    pub fn get_row_count(&self) -> u64 {
        self.table.fragments.iter().map(|fragment| fragment.live_rows).sum()
    }

    pub fn is_reader_older_than(&self, major_version: u64) -> bool {
        self.major_version.is_some_and(|version| version < major_version)
    }

    pub fn has_overlays(&self) -> bool {
        self.table.fragments.iter().any(|fragment| fragment.has_overlays)
    }

    /// Returns the addresses of the first few rows of each overlay.
    pub fn list_overlaid_addresses(&self) -> RoaringTreemap {
        let mut addresses = RoaringTreemap::new();
        for fragment in &self.table.fragments {
            let offsets = fragment.overlay_offsets.iter();
            addresses.extend(offsets.map(|&offset| FragmentId(fragment.id).at(offset).0));
        }
        addresses
    }

    /// Returns the plan of `query`, or an empty string if it cannot be planned.
    pub fn explain(&mut self, query: &Scan) -> String {
        self.inspector.explain_plan(query).unwrap_or_default()
    }

    /// Runs `query` as a reference scan: see [`Self::try_for_each_batch`].
    pub fn scan_batches(
        &mut self,
        query: &Scan,
        visit: impl FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<()> {
        self.try_for_each_batch(&query.to_reference(), visit)
    }

    /// Calls `visit` with each batch of `query`. A failure of the query is a [`ScanError`].
    pub fn try_for_each_batch(
        &mut self,
        query: &Scan,
        mut visit: impl FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let mut result = Ok(());
        let failure = self.run_query(query, |batch| {
            if result.is_ok() {
                result = visit(batch);
            }
        })?;
        result.and(failure.map_err(|failure| ScanError(failure).into()))
    }

    /// Calls `visit` with each batch of `query`. The inner result is that of the query.
    pub fn run_query(
        &mut self,
        query: &Scan,
        mut visit: impl FnMut(&RecordBatch),
    ) -> Result<Result<(), Failure>> {
        Ok(self.run_queries(slice::from_ref(query), |_, batch| visit(batch))?.remove(0))
    }

    /// Calls `visit` with the index of each query and each of its batches.
    fn run_queries(
        &mut self,
        queries: &[Scan],
        mut visit: impl FnMut(usize, &RecordBatch),
    ) -> Result<Vec<Result<(), Failure>>> {
        let mut results = vec![Ok(()); queries.len()];
        self.inspector.run_scans(queries, &mut |query_index, batch| match batch {
            Ok(batch) => {
                self.progress.add_rows(batch.num_rows());
                visit(query_index, &batch);
            }
            Err(failure) => results[query_index] = Err(failure),
        })?;
        Ok(results)
    }

    pub fn compute_checksums(
        &mut self,
        queries: &[Scan],
    ) -> Result<Vec<Result<RowChecksum, Failure>>> {
        let mut checksums = vec![RowChecksum::default(); queries.len()];
        let results = self.run_queries(queries, |query_index, batch| {
            get_u64_column(batch, ROW_ID).iter().for_each(|&id| checksums[query_index].add(id));
        })?;
        Ok(results.into_iter().zip(checksums).map(|(result, sum)| result.map(|()| sum)).collect())
    }

    pub fn compute_checksum(&mut self, query: &Scan) -> Result<Result<RowChecksum, Failure>> {
        Ok(self.compute_checksums(slice::from_ref(query))?.remove(0))
    }

    /// Returns the concatenated row ids of `queries`, or the first failure.
    pub fn collect_all_row_ids(&mut self, queries: &[Scan]) -> Result<Result<Vec<u64>, Failure>> {
        let mut row_ids = Vec::new();
        let results =
            self.run_queries(queries, |_, batch| row_ids.extend(get_u64_column(batch, ROW_ID)))?;
        Ok(results.into_iter().collect::<Result<(), _>>().map(|()| row_ids))
    }

    pub fn collect_row_ids(&mut self, query: &Scan) -> Result<Result<Vec<u64>, Failure>> {
        self.collect_all_row_ids(slice::from_ref(query))
    }

    /// Runs `query`, and records in `result` its failure or how it differs from `expected`.
    pub fn compare_query(
        &mut self,
        query: &Scan,
        expected: Vec<u64>,
        result: &mut CheckResult,
    ) -> Result<()> {
        match self.collect_row_ids(query)? {
            Ok(actual) => result.compare_rows(query, expected, actual),
            Err(failure) => result.record_failure(query, failure),
        }
        Ok(())
    }

    /// Compares the result of each of the `queries` with its result without scalar indexes.
    pub fn compare_with_unindexed(
        &mut self,
        queries: &[Scan],
        result: &mut CheckResult,
    ) -> Result<()> {
        let references: Vec<_> = queries.iter().map(Scan::to_reference).collect();
        let checksums = self.compute_checksums(&references)?;
        let checksums = checksums.into_iter().zip(self.compute_checksums(queries)?);
        for (query, checksums) in queries.iter().zip(checksums) {
            match checksums {
                (Err(failure), _) => result.record_reference_failure(&failure),
                (_, Err(failure)) => result.record_failure(query, failure),
                (Ok(expected), Ok(actual)) if expected != actual => {
                    match self.collect_row_ids(&query.to_reference())? {
                        Ok(expected) => self.compare_query(query, expected, result)?,
                        Err(failure) => result.record_reference_failure(&failure),
                    }
                    if !result.has_evidence() {
                        result.mark_incomplete("two runs of a query returned different rows");
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Calls `visit` with the row id and the fragment id of each of `row_ids` that the table has.
    pub fn locate_rows(
        &mut self,
        row_ids: &RoaringTreemap,
        mut visit: impl FnMut(u64, u32),
    ) -> Result<()> {
        if !self.table.manifest.has_stable_row_ids() || row_ids.is_empty() {
            row_ids.iter().for_each(|id| visit(id, Address(id).fragment().0));
            return Ok(());
        }
        self.scan_batches(&Scan { with_row_address: true, ..Scan::default() }, |batch| {
            let rows = get_u64_column(batch, ROW_ID).iter().zip(get_u64_column(batch, ROW_ADDRESS));
            for (&id, &address) in rows.filter(|(id, _)| row_ids.contains(**id)) {
                visit(id, Address(address).fragment().0);
            }
            Ok(())
        })
    }

    /// Lists the live fragments that hold a missing, wrong or duplicate row of `result`.
    pub fn list_affected_fragments(&mut self, result: &CheckResult) -> Result<Vec<u32>> {
        let row_ids = &result.missing_rows | &result.wrong_rows | &result.duplicate_rows;
        let mut fragment_ids = RoaringBitmap::new();
        self.locate_rows(&row_ids, |_, fragment_id| _ = fragment_ids.insert(fragment_id))?;
        // An index may return rows of fragments that no longer exist.
        fragment_ids &= RoaringBitmap::from_iter(self.table.fragments.iter().map(|it| it.id));
        Ok(fragment_ids.into_iter().collect())
    }
}
