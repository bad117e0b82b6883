//! The state of the check of one index.

use anyhow::Result;
use arrow_array::{Array, ArrayRef};
use engine::address::Address;
use itertools::Itertools;
use roaring::{RoaringBitmap, RoaringTreemap};
use table::{
    Scan,
    backend::{ROW_ADDRESS, ROW_ID, inspect::Revision},
    index::IndexKind,
    scan::{Granularity, ScanOptions, VALUE},
};

use crate::{
    compare::{AddressTranslator, CheckResult, ReadSession, checksum::RowChecksum, get_u64_column},
    metadata::index::{AuditedIndex, find_reuse_index, is_fixed_width},
};

/// The limit on expected row ids in memory at once. Each takes 16 bytes during a comparison.
const MAX_COMPARED_ROWS: u64 = 1 << 22;
/// The batch size for variable-width values, which may take kilobytes each.
const WIDE_BATCH_ROWS: usize = 1 << 11;
/// How many recent versions are searched for coverage that an index has lost.
const MAX_INSPECTED_VERSIONS: usize = 4;

/// Takes a batch of values, and calls back with each pair of a row index and the index of a query
/// that must return that row.
pub type RowMatcher<'a> = &'a mut dyn FnMut(&ArrayRef, &mut dyn FnMut(usize, usize)) -> Result<()>;

pub struct IndexCheck<'a> {
    pub session: ReadSession<'a>,
    pub index: &'a AuditedIndex,
    /// Whether the reader may mistake the addresses in an index for stable row ids.
    pub confuses_row_ids: bool,
    /// Replaces the reader's own, slower translation.
    pub translator: Option<&'a dyn AddressTranslator>,
    pub result: CheckResult,
    /// Whether this reader would get the query wrong with a new index too.
    pub persists_after_rebuild: bool,
    /// One query of each shape that was run. Their plans show whether Lance uses the index.
    pub query_shapes: Vec<Scan>,
    pub profile: IndexProfile,
}

/// What the check of an index learns that later stages need.
#[derive(Default)]
pub struct IndexProfile {
    /// Filters that the index may serve, each selecting rows from several fragments if possible.
    pub sample_filters: Vec<String>,
    pub sample_search: Option<SampleSearch>,
    /// The number of rows with a finite vector.
    pub vector_count: Option<usize>,
    pub nulls: NullSummary,
    /// Whether the index no longer covers a live fragment that it once covered.
    pub has_lost_coverage: bool,
}

/// A search that matches rows in several fragments.
pub enum SampleSearch {
    Text {
        terms: String,
        /// One of `terms`, for the `MUST_NOT` clause of a Boolean query.
        excluded_term: String,
        granularity: Option<Granularity>,
        /// Whether a row is returned once for each matching list element.
        is_per_element: bool,
    },
    Vector {
        vector: Vec<f32>,
        /// The rows at a finite distance from `vector`.
        row_ids: RoaringTreemap,
    },
}

/// Where the indexed field is null.
#[derive(Clone, Copy, Default)]
pub struct NullSummary {
    pub has_indexed_nulls: bool,
    pub has_unindexed_nulls: bool,
    pub has_indexed_values: bool,
}

/// One batch of a scan.
pub struct ScannedRows<'a> {
    pub values: &'a ArrayRef,
    pub ids: &'a [u64],
    pub addresses: &'a [u64],
}

impl ScannedRows<'_> {
    /// Splits the batch into runs of one fragment, each with its fragment id.
    pub fn for_each_fragment(
        &self,
        mut visit: impl FnMut(u32, ScannedRows) -> Result<()>,
    ) -> Result<()> {
        let mut start = 0;
        for addresses in self.addresses.chunk_by(is_same_fragment) {
            let values = &self.values.slice(start, addresses.len());
            let ids = &self.ids[start..][..addresses.len()];
            start += addresses.len();
            visit(Address(addresses[0]).fragment().0, ScannedRows { values, ids, addresses })?;
        }
        Ok(())
    }
}

pub fn is_same_fragment(left: &u64, right: &u64) -> bool {
    Address(*left).fragment() == Address(*right).fragment()
}

impl NullSummary {
    fn add(&mut self, values: &ArrayRef, is_indexed: bool) {
        let null_count = values.logical_null_count();
        self.has_indexed_nulls |= is_indexed && null_count > 0;
        self.has_unindexed_nulls |= !is_indexed && null_count > 0;
        self.has_indexed_values |= is_indexed && null_count < values.len();
    }
}

impl IndexCheck<'_> {
    /// Calls `visit` with the SQL `expression` of every row of `version`, by default the audited one.
    pub fn scan_version(
        &mut self,
        version: Option<u64>,
        expression: &str,
        mut visit: impl FnMut(ScannedRows) -> Result<()>,
    ) -> Result<()> {
        let with_row_address = self.session.table.manifest.has_stable_row_ids();
        let is_wide = !is_fixed_width(self.index.get_logical_type());
        let query = Scan {
            expression: Some(expression.to_owned()),
            with_row_address,
            version,
            options: ScanOptions {
                batch_size: is_wide.then_some(WIDE_BATCH_ROWS),
                ..ScanOptions::default()
            },
            ..Scan::default()
        };
        let mut nulls = NullSummary::default();
        self.session.scan_batches(&query, |batch| {
            let ids = get_u64_column(batch, ROW_ID);
            let addresses = if with_row_address { get_u64_column(batch, ROW_ADDRESS) } else { ids };
            let rows = ScannedRows { values: &batch[VALUE], ids, addresses };
            rows.for_each_fragment(|fragment_id, run| {
                nulls.add(run.values, self.index.covered_fragments.contains(fragment_id));
                Ok(())
            })?;
            visit(rows)
        })?;
        if version.is_none() {
            self.profile.nulls = nulls;
        }
        Ok(())
    }

    pub fn scan(
        &mut self,
        expression: &str,
        visit: impl FnMut(ScannedRows) -> Result<()>,
    ) -> Result<()> {
        self.scan_version(None, expression, visit)
    }

    /// Returns whether an unindexed fragment was covered in one of the versions that are inspected:
    /// the most recent ones, and those that the segments were built on.
    pub fn detect_lost_coverage(&mut self) -> Result<bool> {
        let (index, table) = (self.index, self.session.table);
        if index.covers_all_fragments(table) {
            return Ok(false);
        }
        let live_ids = RoaringBitmap::from_iter(table.fragments.iter().map(|fragment| fragment.id));
        let mut unindexed_ids = live_ids - &index.covered_fragments;
        // A segment records the version that it read, and is committed in a later one.
        let built_version = index.segments.iter().map(|segment| segment.info.version + 1).max();
        let recent_versions = (1..table.version).rev().take(MAX_INSPECTED_VERSIONS);
        let mut is_lost = false;
        for version in recent_versions.chain(built_version).unique() {
            let revision = Revision { version: Some(version), ..self.session.revision.clone() };
            let inspector = &mut self.session.inspector;
            let opened = inspector.open(self.session.uri, &revision, 0);
            // A cleanup may have removed that version.
            let Ok(earlier) = opened.and_then(|()| inspector.get_overview()) else { continue };
            let infos = earlier.indexes.iter().filter(|info| info.name == index.name);
            let segments = infos.flat_map(|it| &it.segments);
            let covered_ids: RoaringBitmap = segments.flat_map(|it| &it.fragments).collect();
            is_lost = !covered_ids.is_disjoint(&unindexed_ids);
            if is_lost {
                break;
            }
            // A compaction may since have given an unindexed fragment another id.
            if Some(version) > built_version {
                let earlier_ids = earlier.fragments.iter().map(|fragment| fragment.id);
                unindexed_ids.extend(earlier_ids.filter(|&id| !covered_ids.contains(id)));
            }
        }
        self.session.reopen(ReadSession::CACHE_BYTES)?;
        Ok(is_lost)
    }

    /// Maps stored `addresses` to current ones. If that fails they stay, and queries decide.
    pub fn translate_addresses(&mut self, addresses: &[u64]) -> Vec<Option<u64>> {
        let translated = match self.translator {
            Some(translator) => translator.translate(addresses).ok(),
            None if find_reuse_index(self.session.table).is_some() => {
                let remapped = self.session.inspector.remap_addresses(addresses).ok().flatten();
                remapped.map(|remapped| remapped.iter().collect())
            }
            None => None,
        };
        translated.unwrap_or_else(|| addresses.iter().copied().map(Some).collect())
    }

    /// Compares the result of each filter with its result without indexes.
    pub fn check_filters(&mut self, filters: impl IntoIterator<Item = String>) -> Result<()> {
        let queries = filters.into_iter().map(Scan::from_filter).collect_vec();
        self.session.compare_with_unindexed(&queries, &mut self.result)
    }

    /// Checks `NOT (filter)`.
    pub fn check_negation(&mut self, filter: &str) -> Result<()> {
        // After a mismatch, this would only count the missing rows again as wrong ones.
        if !self.result.has_evidence() {
            self.check_filters([format!("NOT ({filter})")])?;
        }
        if self.result.has_evidence() && self.index.kind == Some(IndexKind::Fm) {
            // No FM index records nulls, and some releases then select them.
            let nulls = format!("NOT ({filter}) AND {} IS NULL", self.index.get_operand());
            let checksum = self.session.compute_checksum(&Scan::from_filter(nulls))?;
            self.persists_after_rebuild |= checksum.is_ok_and(|it| it.row_count > 0);
        }
        Ok(())
    }

    /// Compares each query's result with the rows that `matcher` picks from a scan of `expression`.
    pub fn check_queries(
        &mut self,
        queries: &[Scan],
        expression: &str,
        matcher: RowMatcher,
    ) -> Result<()> {
        if queries.is_empty() {
            return Ok(());
        }
        let mut expected = vec![RowChecksum::default(); queries.len()];
        self.scan(expression, |rows| {
            matcher(rows.values, &mut |row, query| expected[query].add(rows.ids[row]))
        })?;
        let actual = self.session.compute_checksums(queries)?;
        let differing =
            (0..queries.len()).filter(|&it| actual[it] != Ok(expected[it])).collect_vec();
        if let Some(&first) = differing.first()
            && queries[first].search.is_none()
            // The index is at fault only if an unindexed scan agrees with `matcher`.
            && self.session.compute_checksum(&queries[first].to_reference())? != Ok(expected[first])
        {
            self.result.mark_incomplete("an unindexed filter disagrees with the scanned values");
            return Ok(());
        }
        let (mut group, mut group_rows) = (Vec::new(), 0);
        for query in differing {
            match &actual[query] {
                Ok(checksum) => {
                    group.push(query);
                    group_rows += checksum.row_count.max(expected[query].row_count);
                }
                Err(failure) => self.result.record_failure(&queries[query], failure.clone()),
            }
            if group_rows >= MAX_COMPARED_ROWS {
                self.compare_row_by_row(queries, &group, expression, matcher)?;
                (group, group_rows) = (Vec::new(), 0);
            }
        }
        self.compare_row_by_row(queries, &group, expression, matcher)
    }

    /// Compares the `queries` at the indexes in `group`, whose checksums have differed.
    fn compare_row_by_row(
        &mut self,
        queries: &[Scan],
        group: &[usize],
        expression: &str,
        matcher: RowMatcher,
    ) -> Result<()> {
        if group.is_empty() {
            return Ok(());
        }
        let mut expected = vec![None::<Vec<u64>>; queries.len()];
        group.iter().for_each(|&query| expected[query] = Some(Vec::new()));
        self.scan(expression, |rows| {
            matcher(rows.values, &mut |row, query| {
                if let Some(row_ids) = &mut expected[query] {
                    row_ids.push(rows.ids[row]);
                }
            })
        })?;
        for (query, expected) in queries.iter().zip(expected) {
            if let Some(expected) = expected {
                self.session.compare_query(query, expected, &mut self.result)?;
            }
        }
        if !self.result.has_evidence() {
            self.result.mark_incomplete("two runs of a query returned different rows");
        }
        Ok(())
    }
}
