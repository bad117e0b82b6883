//! Vector indexes: a search of all partitions must return each row once, at its true distance.

use anyhow::Result;
use arrow_array::{cast::AsArray, types::Float32Type};
use engine::input::Random;
use itertools::{EitherOrBoth, Itertools};
use rand::{RngExt, SeedableRng};
use roaring::RoaringTreemap;
use table::{
    Scan,
    backend::{DISTANCE, ROW_ID},
    distance::{compute_distance, for_each_distance, get_vector},
    index::{Accuracy, IndexKind},
    multiset::Mismatch,
    scan::ScanSearch,
};

use super::{IndexCheck, SampleSearch};
use crate::compare::get_u64_column;

/// Lance holds a whole result in memory, so a larger table is searched in shards.
const MAX_SHARD_ROWS: u64 = 1 << 21;
/// The magnitudes of the query vectors. A distance is most sensitive at the data's own magnitude.
const QUERY_SCALES: [f32; 2] = [1.0, -0.01];
/// The relative difference allowed between two computations of one distance.
const TOLERANCE: f32 = 1e-4;
const HALF_FLOAT_TOLERANCE: f32 = 1e-2;
/// The values of `k` for top-k searches, where a deleted entry can displace a live row.
const SMALL_K: usize = 2;
const LARGE_K: usize = 1 << 10;
/// The limit on searches from a row's former vector. Each takes two scans.
const MAX_FORMER_VECTOR_SEARCHES: usize = 8;
/// How many times closer an estimate must be to the former distance than to the current one.
const STALE_ESTIMATE_RATIO: f32 = 1.5;
/// A prefilter on this few rows of a large table makes Lance scan them and skip the graph.
const MISSED_ROWS_PER_QUERY: usize = 1 << 10;
const MAX_MISSED_ROWS: usize = 1 << 16;

#[derive(Clone, Copy)]
struct Neighbor {
    row_id: u64,
    distance: f32,
}

/// The rows with `_rowid % count = index`.
#[derive(Clone, Copy)]
struct RowShard {
    index: u64,
    count: u64,
}

/// The check of one query vector on one shard.
struct VectorSearch<'a> {
    vector: &'a [f32],
    shard: RowShard,
    column: String,
    metric: String,
    accuracy: Accuracy,
    tolerance: f32,
    /// The exact distances, by ascending row id.
    exact: Vec<Neighbor>,
    /// The smallest magnitude that `tolerance` is relative to.
    min_magnitude: f32,
}

/// A row whose vector has changed since the `version` of a segment that still covers it.
struct RewrittenRow {
    row_id: u64,
    version: u64,
    former_distance: f32,
}

pub fn check_index(check: &mut IndexCheck) -> Result<()> {
    let index = check.index;
    let vector_type = index.get_logical_type().strip_prefix("fixed_size_list:");
    let Some((element_type, width)) = vector_type.and_then(|it| it.rsplit_once(':')) else {
        check.result.mark_incomplete("a multivector index cannot be checked");
        return Ok(());
    };
    let is_precise = matches!(element_type, "float" | "double");
    let tolerance = if is_precise { TOLERANCE } else { HALF_FLOAT_TOLERANCE };
    let is_quantized = index.kind.is_some_and(|kind| kind.get_accuracy().is_quantized);
    let mut random = Random::seed_from_u64(0);
    let shard_count = check.session.get_row_count().div_ceil(MAX_SHARD_ROWS);
    for scale in if is_quantized { &QUERY_SCALES[..1] } else { &QUERY_SCALES } {
        let mut generate_element = || match element_type {
            "uint8" | "int8" => f32::from(random.random_range(0..=i8::MAX)),
            _ => scale * random.random_range(-1.0..1.0),
        };
        let vector = (0..width.parse()?).map(|_: usize| generate_element()).collect_vec();
        let mut row_ids = RoaringTreemap::new();
        for shard_index in 0..shard_count {
            let shard = RowShard { index: shard_index, count: shard_count };
            let search = VectorSearch::new(check, &vector, shard, tolerance)?;
            row_ids.extend(search.iter_finite().map(|neighbor| neighbor.row_id));
            search.check_all_rows(check)?;
            if shard_count == 1 && !search.accuracy.may_miss {
                search.check_top_k(check)?;
            }
        }
        check.profile.vector_count = Some(row_ids.len() as usize);
        check.profile.sample_search = Some(SampleSearch::Vector { vector, row_ids });
    }
    Ok(())
}

/// Computes the distances from `vector` in `version`, by ascending row id. Lance's own exact search
/// would hold every vector in memory.
fn compute_exact_distances(
    check: &mut IndexCheck,
    version: Option<u64>,
    vector: &[f32],
    shard: RowShard,
) -> Result<Vec<Neighbor>> {
    let (index, mut neighbors) = (check.index, Vec::new());
    let metric = index.get_metric();
    check.scan_version(version, &index.get_operand(), |rows| {
        for_each_distance(rows.values, vector, &metric, |row, distance| {
            if rows.ids[row] % shard.count == shard.index {
                neighbors.push(Neighbor { row_id: rows.ids[row], distance });
            }
        })?;
        Ok(())
    })?;
    neighbors.sort_unstable_by_key(|neighbor| neighbor.row_id);
    Ok(neighbors)
}

/// Returns the result of `query` by ascending row id, or records its failure and returns `None`.
fn run_search(check: &mut IndexCheck, query: &Scan) -> Result<Option<Vec<Neighbor>>> {
    let mut neighbors = Vec::new();
    let result = check.session.run_query(query, |batch| {
        let distances = batch[DISTANCE].as_primitive::<Float32Type>();
        for (&row_id, distance) in get_u64_column(batch, ROW_ID).iter().zip(distances) {
            neighbors.extend(distance.map(|distance| Neighbor { row_id, distance }));
        }
    })?;
    if let Err(failure) = result {
        check.result.record_failure(query, failure);
        return Ok(None);
    }
    neighbors.sort_unstable_by_key(|neighbor| neighbor.row_id);
    Ok(Some(neighbors))
}

fn find_distance(neighbors: &[Neighbor], row_id: u64) -> Option<f32> {
    let index = neighbors.binary_search_by_key(&row_id, |neighbor| neighbor.row_id).ok()?;
    Some(neighbors[index].distance)
}

fn read_vector(
    check: &mut IndexCheck,
    row_id: u64,
    version: Option<u64>,
) -> Result<Option<Vec<f32>>> {
    let mut vector = None;
    check.scan_version(version, &check.index.get_operand(), |rows| {
        if let Some(row) = rows.ids.iter().position(|&id| id == row_id) {
            vector = Some(get_vector(rows.values, row)?);
        }
        Ok(())
    })?;
    Ok(vector)
}

impl<'a> VectorSearch<'a> {
    fn new(
        check: &mut IndexCheck,
        vector: &'a [f32],
        shard: RowShard,
        tolerance: f32,
    ) -> Result<Self> {
        let mut search = Self {
            vector,
            shard,
            column: check.index.get_column_path(),
            metric: check.index.get_metric(),
            accuracy: check.index.kind.map(IndexKind::get_accuracy).unwrap_or_default(),
            tolerance,
            exact: compute_exact_distances(check, None, vector, shard)?,
            min_magnitude: 0.0,
        };
        // The other metrics subtract from 1, so their error does not shrink with the distance.
        if search.metric != "l2" {
            let sum: f64 = search.iter_finite().map(|it| f64::from(it.distance.abs())).sum();
            search.min_magnitude = ((sum / search.exact.len().max(1) as f64) as f32).max(1.0);
        }
        Ok(search)
    }

    /// An index omits vectors without a finite distance, such as a zero vector under cosine.
    fn iter_finite(&self) -> impl Iterator<Item = &Neighbor> {
        self.exact.iter().filter(|neighbor| neighbor.distance.is_finite())
    }

    fn is_distance_mismatch(&self, expected: f32, actual: f32) -> bool {
        (expected - actual).abs() > self.tolerance * expected.abs().max(self.min_magnitude)
    }

    fn build_query(&self, vector: &[f32], k: usize, filter: Option<String>) -> Scan {
        let (column, metric) = (self.column.clone(), Some(self.metric.clone()));
        let search =
            ScanSearch::Nearest { column, vector: vector.into(), k, metric, refine: false };
        Scan { filter, ..Scan::from_search(search) }
    }

    fn check_all_rows(&self, check: &mut IndexCheck) -> Result<()> {
        let RowShard { index, count } = self.shard;
        let filter = (count > 1).then(|| format!("{ROW_ID} % {count} = {index}"));
        // `k` exceeds the row count, so that surplus rows are returned too.
        let query = self.build_query(self.vector, 2 * self.exact.len() + SMALL_K, filter);
        check.query_shapes.push(query.clone());
        let Some(actual) = run_search(check, &query)? else { return Ok(()) };

        let mut missed_ids = Vec::new();
        let groups = actual.chunk_by(|left, right| left.row_id == right.row_id);
        for pair in
            self.exact.iter().merge_join_by(groups, |it, group| it.row_id.cmp(&group[0].row_id))
        {
            match pair {
                EitherOrBoth::Left(exact) => {
                    missed_ids.extend(exact.distance.is_finite().then_some(exact.row_id));
                }
                EitherOrBoth::Right(group) => {
                    check.result.record_row(&query, Mismatch::Wrong, group[0].row_id);
                }
                EitherOrBoth::Both(exact, [_, _, ..]) => {
                    check.result.record_row(&query, Mismatch::Duplicate, exact.row_id);
                }
                EitherOrBoth::Both(exact, group) => {
                    let is_exact = !self.accuracy.is_quantized;
                    if is_exact && self.is_distance_mismatch(exact.distance, group[0].distance) {
                        check.result.record_row(&query, Mismatch::Wrong, exact.row_id);
                    }
                }
            }
        }
        if self.accuracy.may_miss {
            self.search_missed_rows(check, &missed_ids)?;
        } else {
            for row_id in missed_ids {
                check.result.record_row(&query, Mismatch::Missing, row_id);
            }
        }
        if self.accuracy.is_quantized {
            self.check_stale_estimates(check, &query, &actual)?;
        }
        Ok(())
    }

    fn check_top_k(&self, check: &mut IndexCheck) -> Result<()> {
        let row_count = self.iter_finite().count();
        let ks = [SMALL_K, LARGE_K].map(|k| k.min(row_count));
        for k in ks.into_iter().dedup().filter(|&k| k > 0) {
            let query = self.build_query(self.vector, k, None);
            let Some(actual) = run_search(check, &query)? else { break };
            let max_distance = actual.iter().map(|it| it.distance).fold(f32::MIN, f32::max);
            let omitted =
                self.iter_finite().filter(|it| find_distance(&actual, it.row_id).is_none());
            let Some(nearest) = omitted.min_by(|a, b| a.distance.total_cmp(&b.distance)) else {
                continue;
            };
            let is_nearer = nearest.distance < max_distance
                && self.is_distance_mismatch(nearest.distance, max_distance);
            if actual.len() < k || is_nearer && !self.accuracy.is_quantized {
                check.result.record_row(&query, Mismatch::Missing, nearest.row_id);
            }
        }
        Ok(())
    }

    /// Records the rows whose estimate in `actual` is closer to their former distance.
    fn check_stale_estimates(
        &self,
        check: &mut IndexCheck,
        query: &Scan,
        actual: &[Neighbor],
    ) -> Result<()> {
        let rewritten = self.list_rewritten_rows(check)?;
        if !self.confirm_stale_vector(check, &rewritten)? {
            return Ok(());
        }
        for RewrittenRow { row_id, former_distance, .. } in rewritten {
            if let Some(distance) = find_distance(&self.exact, row_id)
                && let Some(estimate) = find_distance(actual, row_id)
                && (estimate - former_distance).abs() < (estimate - distance).abs()
            {
                check.result.record_row(query, Mismatch::Wrong, row_id);
            }
        }
        Ok(())
    }

    /// Searches from former vectors. From any other vector, an estimate may be closer to the former
    /// distance by chance.
    fn confirm_stale_vector(&self, check: &mut IndexCheck, rows: &[RewrittenRow]) -> Result<bool> {
        for row in rows.iter().take(MAX_FORMER_VECTOR_SEARCHES) {
            let Some(former) = read_vector(check, row.row_id, Some(row.version))? else { continue };
            let Some(current) = read_vector(check, row.row_id, None)? else { continue };
            let query = self.build_query(&former, LARGE_K, None);
            let actual = run_search(check, &query)?.unwrap_or_default();
            let Some(estimate) = find_distance(&actual, row.row_id) else { continue };
            let get_error =
                |vector| (estimate - compute_distance(vector, &former, &self.metric)).abs();
            if get_error(&former) * STALE_ESTIMATE_RATIO < get_error(&current) {
                check.result.record_row(&query, Mismatch::Wrong, row.row_id);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A graph search may miss rows. A row counts as missing only if a prefiltered search misses it.
    fn search_missed_rows(&self, check: &mut IndexCheck, missed_ids: &[u64]) -> Result<()> {
        if missed_ids.len() > MAX_MISSED_ROWS {
            let reason = format!("the graph search misses more than {MAX_MISSED_ROWS} rows");
            check.result.mark_incomplete(reason);
        }
        let row_count = check.session.get_row_count();
        let size = (row_count as usize / MISSED_ROWS_PER_QUERY).clamp(1, MISSED_ROWS_PER_QUERY);
        for row_ids in missed_ids[..missed_ids.len().min(MAX_MISSED_ROWS)].chunks(size) {
            let filter = format!("{ROW_ID} IN ({})", row_ids.iter().join(", "));
            let k = row_count.min(MAX_SHARD_ROWS) as usize;
            let query = self.build_query(self.vector, k, Some(filter));
            let Some(actual) = run_search(check, &query)? else { break };
            for &row_id in row_ids.iter().filter(|&&id| find_distance(&actual, id).is_none()) {
                check.result.record_row(&query, Mismatch::Missing, row_id);
            }
        }
        Ok(())
    }

    /// Compares each segment's version with the audited one, in fragments rewritten in place.
    fn list_rewritten_rows(&self, check: &mut IndexCheck) -> Result<Vec<RewrittenRow>> {
        let (table, mut rows) = (check.session.table, Vec::new());
        for segment in check.index.segments.iter().map(|segment| &segment.info) {
            // A rewrite in place adds a data file. Queries apply overlays themselves.
            let fragments =
                table.fragments.iter().filter(|it| it.data_files > 1 && !it.has_overlays);
            let fragment_ids =
                fragments.map(|it| it.id).filter(|id| segment.fragments.contains(id)).collect_vec();
            if fragment_ids.is_empty() {
                continue;
            }
            let version = segment.version;
            // A cleanup may have removed that version.
            let Ok(former) = compute_exact_distances(check, Some(version), self.vector, self.shard)
            else {
                continue;
            };
            let has_changed = |former: &&Neighbor| {
                find_distance(&self.exact, former.row_id)
                    .is_some_and(|current| self.is_distance_mismatch(current, former.distance))
            };
            let row_ids = former.iter().filter(has_changed).map(|it| it.row_id).collect();
            check.session.locate_rows(&row_ids, |row_id, fragment_id| {
                if let Some(former_distance) = find_distance(&former, row_id)
                    && fragment_ids.contains(&fragment_id)
                {
                    rows.push(RewrittenRow { row_id, version, former_distance });
                }
            })?;
        }
        Ok(rows)
    }
}
