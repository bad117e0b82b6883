//! Indexes that map keys to rows: BTree, bitmap, JSON, zone map, Bloom filter, label list, n-gram.
//!
//! On a small table, each key of the table or of the index gets a query. On a large one, the index
//! files are first compared with a scan, and only the keys that differ get queries.

use std::collections::BTreeSet;

use anyhow::Result;
use arrow_array::ArrayRef;
use arrow_schema::DataType;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use table::{Scan, cells, index::IndexKind};

use super::{
    IndexCheck,
    bounds::{OutOfBoundsKeys, ZoneBounds},
    entries::{self, BUCKET_COUNT, EntryComparison, get_bucket},
    json,
    keys::{KeyExtractor, KeyKind},
    sampling::RowSampler,
};
use crate::metadata::index::AuditedIndex;

/// Above this many keys, queries use `IN` lists.
const MAX_SINGLE_KEY_QUERIES: usize = 1024;
/// Keys are arranged in square grids of this side, and each row and each column is one `IN` list.
/// No two keys share both lists, so a row that is indexed under the wrong key is always detected.
const GRID_SIDE: usize = 128;
/// The approximate memory for the keys of one round of queries.
const ROUND_BYTES: usize = 32 << 20;
const KEY_OVERHEAD_BYTES: usize = 32;
const MAX_OUT_OF_BOUNDS_KEYS: usize = 1 << 13;
/// The limit on rows that all single-key queries on zones read. Each may scan the whole column.
const MAX_ZONE_QUERY_ROWS: u64 = 1 << 29;
/// Above this many rows, a query that returns most of them costs more than the rest of the check.
const MAX_BROAD_QUERY_ROWS: u64 = 1 << 18;

/// The result of the first scan of the indexed column.
struct ScanSummary {
    key_type: DataType,
    /// The first key of each sampled row, and at least two keys if the first fragment has them.
    sample_keys: BTreeSet<Vec<u8>>,
    /// The memory that all keys would take.
    total_bytes: usize,
    /// The ascending buckets whose keys need queries.
    suspect_buckets: Vec<usize>,
    out_of_bounds: OutOfBoundsKeys,
}

pub fn check_index(check: &mut IndexCheck) -> Result<()> {
    let index = check.index;
    let (kind, operand) = match index.kind {
        Some(IndexKind::LabelList) => (KeyKind::Labels, index.get_operand()),
        Some(IndexKind::Ngram) => (KeyKind::Trigrams, index.get_operand()),
        Some(IndexKind::Json) => match json::find_operand(check)? {
            Some(operand) => (KeyKind::Value, operand),
            None => return Ok(()),
        },
        _ => (KeyKind::Value, index.get_operand()),
    };
    let extractor = KeyExtractor { kind, operand };
    let summary = summarize_column(check, &extractor)?;
    let out_of_bounds = summary.out_of_bounds.keys.iter().map(Vec::as_slice).collect();
    query_keys(check, &extractor, &summary.key_type, out_of_bounds, usize::MAX)?;
    if summary.out_of_bounds.is_truncated {
        check.result.mark_incomplete("too many keys are outside their page or zone bounds");
    }
    query_buckets(check, &extractor, &summary, &summary.suspect_buckets)?;
    run_broad_queries(check, &extractor, &summary)?;
    if check.result.has_evidence() {
        // The reader may lose more rows than the files show.
        if check.session.get_row_count() <= MAX_BROAD_QUERY_ROWS && kind != KeyKind::Trigrams {
            let is_unqueried =
                |bucket: &usize| summary.suspect_buckets.binary_search(bucket).is_err();
            let buckets = (0..BUCKET_COUNT).filter(is_unqueried).collect_vec();
            query_buckets(check, &extractor, &summary, &buckets)?;
        }
        check.persists_after_rebuild |= has_zones(index) && check.confuses_row_ids;
        // For a nested field with a name such as `2024`, Lance always indexes the whole struct.
        check.persists_after_rebuild |=
            matches!(entries::read_key_type(check)?, Some(DataType::Struct(_)));
    }
    Ok(())
}

fn query_buckets(
    check: &mut IndexCheck,
    extractor: &KeyExtractor,
    summary: &ScanSummary,
    buckets: &[usize],
) -> Result<()> {
    let buckets_per_round = (BUCKET_COUNT * ROUND_BYTES / summary.total_bytes.max(1)).max(1);
    // A disjunction of `contains` calls costs as much as separate queries.
    let max_single_queries =
        if extractor.kind == KeyKind::Trigrams { usize::MAX } else { MAX_SINGLE_KEY_QUERIES };
    for buckets in buckets.chunks(buckets_per_round) {
        let keys = collect_keys(check, extractor, &summary.key_type, buckets)?;
        let keys = keys.iter().map(Vec::as_slice).collect();
        query_keys(check, extractor, &summary.key_type, keys, max_single_queries)?;
    }
    Ok(())
}

fn has_zones(index: &AuditedIndex) -> bool {
    matches!(index.kind, Some(IndexKind::ZoneMap | IndexKind::BloomFilter))
}

fn summarize_column(check: &mut IndexCheck, extractor: &KeyExtractor) -> Result<ScanSummary> {
    let (index, is_small) = (check.index, check.session.is_small);
    let has_zones = has_zones(index);
    // Correct files then give wrong results, and a Bloom filter serves no range that reveals it.
    let needs_every_key = index.kind == Some(IndexKind::BloomFilter) && check.confuses_row_ids;
    let zones = (has_zones && !is_small).then(|| ZoneBounds::read(check)).transpose()?;
    let mut comparison = (!has_zones && !is_small)
        .then(|| EntryComparison::new(check.session.table.manifest.has_stable_row_ids()));
    let max_queries = match has_zones {
        true => MAX_ZONE_QUERY_ROWS / check.session.get_row_count().max(1) + 1,
        false => u64::MAX,
    };
    let mut summary = ScanSummary {
        key_type: DataType::Null,
        sample_keys: BTreeSet::new(),
        total_bytes: 0,
        suspect_buckets: if is_small { (0..BUCKET_COUNT).collect() } else { Vec::new() },
        out_of_bounds: OutOfBoundsKeys::new(max_queries.min(MAX_OUT_OF_BOUNDS_KEYS as u64) as usize),
    };
    let mut sampler = RowSampler::new(check);
    check.scan(&extractor.operand, |batch| {
        summary.key_type = extractor.get_key_type(batch.values)?;
        summary.total_bytes += batch.values.to_data().get_slice_memory_size()?;
        summary.total_bytes += KEY_OVERHEAD_BYTES * batch.ids.len();
        if let Some(comparison) = &mut comparison {
            comparison.add_live_rows(batch.ids, batch.addresses);
        }
        batch.for_each_fragment(|fragment_id, rows| {
            if sampler.is_pending(fragment_id) {
                extractor.for_each_key(rows.values, |row, key| {
                    // Two keys give a list even in a table of one fragment.
                    if sampler.select(rows.addresses[row]) || summary.sample_keys.len() < 2 {
                        summary.sample_keys.insert(key.to_vec());
                    }
                })?;
            }
            if !index.covered_fragments.contains(fragment_id) {
                return Ok(());
            }
            if let Some(zones) = &zones {
                zones.check_values(rows.values, rows.addresses, &mut summary.out_of_bounds)?;
                if needs_every_key {
                    summary.out_of_bounds.add_all(rows.values)?;
                }
            }
            if let Some(comparison) = &mut comparison {
                extractor.for_each_mapped_key(
                    rows.values,
                    |key| [extractor.hash_key(key)],
                    |row, hash| comparison.expect_entry(hash, rows.ids[row], rows.addresses[row]),
                )?;
            }
            Ok(())
        })
    })?;
    if let Some(comparison) = comparison {
        summary.suspect_buckets =
            comparison.list_differing_buckets(check, &mut summary.out_of_bounds)?;
    }
    Ok(summary)
}

/// Collects the keys in `buckets`, from the table and from the index files.
fn collect_keys(
    check: &mut IndexCheck,
    extractor: &KeyExtractor,
    key_type: &DataType,
    buckets: &[usize],
) -> Result<FxHashSet<Vec<u8>>> {
    let mut is_selected = vec![false; BUCKET_COUNT];
    buckets.iter().for_each(|&bucket| is_selected[bucket] = true);
    let mut keys = FxHashSet::default();
    let mut add_key = |_, key: &[u8]| {
        if is_selected[get_bucket(extractor.hash_key(key))] && !keys.contains(key) {
            keys.insert(key.to_vec());
        }
    };
    check.scan(&extractor.operand, |rows| extractor.for_each_key(rows.values, &mut add_key))?;
    if check.session.is_small && has_zones(check.index) {
        // Zones store no keys, so stale keys come from the versions that the segments were built on.
        for version in check.index.segments.iter().map(|segment| segment.info.version).unique() {
            // A cleanup may have removed that version.
            let _ = check.scan_version(Some(version), &extractor.operand, |rows| {
                if extractor.get_key_type(rows.values)? == *key_type {
                    extractor.for_each_key(rows.values, &mut add_key)?;
                }
                Ok(())
            });
        }
    }
    entries::read_stored_keys(check, |stored| {
        let width = cells::unwrap_array(stored)?.data_type().primitive_width();
        // No query can name a key of another type, such as one from before a cast.
        if width == key_type.primitive_width() && *key_type != DataType::Null {
            cells::for_each_cell(stored, &mut add_key)?;
        }
        Ok(())
    })?;
    Ok(keys)
}

/// Returns the indexes of the two `IN` lists of the key at `key_index`: see [`GRID_SIDE`].
fn get_grid_lists(key_index: usize) -> [usize; 2] {
    let (grid, cell) = (key_index / GRID_SIDE.pow(2), key_index % GRID_SIDE.pow(2));
    let row = grid * GRID_SIDE + cell / GRID_SIDE;
    let column = grid * GRID_SIDE + cell % GRID_SIDE;
    [2 * row, 2 * column + 1]
}

/// Checks that queries return exactly the rows of each of `keys`.
fn query_keys(
    check: &mut IndexCheck,
    extractor: &KeyExtractor,
    key_type: &DataType,
    mut keys: Vec<&[u8]>,
    max_single_queries: usize,
) -> Result<()> {
    cells::sort_cells(&mut keys, key_type);
    let uses_grid = keys.len() > max_single_queries;
    let mut lists = Vec::<Vec<String>>::new();
    let mut lists_by_key = FxHashMap::<&[u8], [Option<u64>; 2]>::default();
    for key in keys {
        let literals = cells::render_literals(key, key_type)?;
        if literals.is_empty() {
            continue;
        }
        let key_index = lists_by_key.len();
        let list_indexes =
            if uses_grid { get_grid_lists(key_index).map(Some) } else { [Some(key_index), None] };
        for list in list_indexes.into_iter().flatten() {
            lists.resize(lists.len().max(list + 1), Vec::new());
            lists[list].extend_from_slice(&literals);
        }
        lists_by_key.insert(key, list_indexes.map(|list| list.map(|list| list as u64)));
    }
    // The last grid leaves some lists empty.
    let (mut queries, mut query_by_list) = (Vec::new(), Vec::new());
    for list in lists {
        query_by_list.push(queries.len());
        if !list.is_empty() {
            queries.push(Scan::from_filter(extractor.build_filter(&list)));
        }
    }
    let mut matcher = |values: &ArrayRef, expect: &mut dyn FnMut(usize, usize)| {
        extractor.for_each_mapped_key(
            values,
            |key| lists_by_key.get(key).copied().unwrap_or_default().into_iter().flatten(),
            |row, list| expect(row, query_by_list[list as usize]),
        )
    };
    check.check_queries(&queries, &extractor.operand, &mut matcher)
}

/// Runs null tests, ranges, lists and negations. Together they return every row, and so reveal a
/// reader that misreads correct files.
fn run_broad_queries(
    check: &mut IndexCheck,
    extractor: &KeyExtractor,
    summary: &ScanSummary,
) -> Result<()> {
    let (operand, kind) = (&extractor.operand, check.index.kind);
    let mut literals = Vec::new();
    for key in &summary.sample_keys {
        literals.extend(cells::render_literals(key, &summary.key_type)?);
    }
    if literals.is_empty() && kind == Some(IndexKind::Json) && operand.starts_with("json_get_int") {
        // A comparison can fail even if no row has a value.
        literals.push("0".to_owned());
    }
    // With these features the reader does more than translate addresses, which no file shows.
    let needs_all_rows =
        check.session.table.manifest.has_stable_row_ids() || check.session.has_overlays();
    let is_broad = check.session.get_row_count() <= MAX_BROAD_QUERY_ROWS || needs_all_rows;
    let list_filter = (literals.len() > 1).then(|| extractor.build_filter(&literals));

    let mut filters = Vec::from_iter(literals.get(..1).map(|first| extractor.build_filter(first)));
    filters.push(format!("{operand} IS NULL"));
    if is_broad || kind != Some(IndexKind::Bitmap) {
        filters.extend(list_filter.clone());
    }
    if let Some(pivot) = literals.first().filter(|_| is_broad && extractor.kind == KeyKind::Value) {
        filters.extend([format!("{operand} >= {pivot}"), format!("{operand} < {pivot}")]);
    }
    // Lance negates a list by different code than a single value.
    let negated = [&filters[0]].into_iter().chain(&list_filter).filter(|_| is_broad);
    let negated = negated.cloned().collect_vec();
    check.profile.sample_filters.extend(filters.iter().cloned());
    check.profile.sample_filters.extend(negated.first().map(|filter| format!("NOT ({filter})")));
    // A Bloom filter serves no range, and in a list one key can select the zone of another.
    if is_broad && kind == Some(IndexKind::BloomFilter) && !check.session.is_small {
        filters.extend(literals.chunks(1).skip(1).map(|literal| extractor.build_filter(literal)));
    }
    check.query_shapes.extend(filters.iter().cloned().map(Scan::from_filter));
    check.check_filters(filters)?;
    negated.iter().try_for_each(|filter| check.check_negation(filter))
}
