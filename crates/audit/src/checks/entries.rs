//! Reads index files, and finds the keys on which they disagree with the table.

use anyhow::{Context, Result, anyhow};
use arrow_array::{ArrayRef, RecordBatch, cast::AsArray, types::UInt64Type};
use arrow_schema::DataType;
use engine::address::{Address, FragmentId};
use itertools::Itertools;
use roaring::{RoaringBitmap, RoaringTreemap};
use rustc_hash::{FxHashMap, FxHashSet};
use table::{Scan, cells};

use super::{
    IndexCheck,
    bounds::{OutOfBoundsKeys, PageBounds},
    context::is_same_fragment,
};
use crate::{
    compare::checksum,
    metadata::{
        index::{BITMAP_FILE, BTREE_PAGES_FILE, IndexFile, IndexSegment, NGRAM_POSTINGS_FILE},
        shorten_message,
    },
};

/// The approximate size of one read.
const READ_BYTES: usize = 8 << 20;
/// The row count of a file's first read. Its size in bytes determines that of the next.
const FIRST_READ_ROWS: usize = 64;
/// The number of checksums that keys are hashed into. They fit in the CPU cache.
pub const BUCKET_COUNT: usize = 1 << 16;

/// Calls `visit` with each batch of an index file, and the index of its first row.
pub fn read_file(
    check: &mut IndexCheck,
    segment: &IndexSegment,
    file: &IndexFile,
    mut visit: impl FnMut(&mut IndexCheck, usize, RecordBatch) -> Result<()>,
) -> Result<()> {
    let Ok(footer) = &file.footer else { return Ok(()) };
    let (mut start, mut step) = (0, FIRST_READ_ROWS);
    while start < footer.rows {
        let rows = step.min(footer.rows - start);
        let batch = check.session.inspector.read_index_file(&segment.info, &file.name, start, rows);
        let batch = batch
            .map_err(|failure| anyhow!("{}: {}", file.name, shorten_message(&failure.message)))?;
        let sizes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
        let bytes: usize = sizes.flatten().sum();
        step = (rows * READ_BYTES / bytes.max(1)).clamp(1, Scan::BATCH_ROWS);
        check.session.progress.add_rows(rows);
        visit(check, start, batch)?;
        start += rows;
    }
    Ok(())
}

/// Calls `visit` with the keys of every segment, including those that no live row has.
pub fn read_stored_keys(
    check: &mut IndexCheck,
    mut visit: impl FnMut(&ArrayRef) -> Result<()>,
) -> Result<()> {
    for segment in &check.index.segments {
        for file in
            [BTREE_PAGES_FILE, BITMAP_FILE].into_iter().flat_map(|name| segment.find_files(name))
        {
            read_file(check, segment, file, |_, _, batch| visit(batch.column(0)))?;
        }
    }
    Ok(())
}

/// Returns the key type in the files of a BTree or bitmap index, unless every key is null.
pub fn read_key_type(check: &mut IndexCheck) -> Result<Option<DataType>> {
    for segment in &check.index.segments {
        for file in
            [BTREE_PAGES_FILE, BITMAP_FILE].into_iter().flat_map(|name| segment.find_files(name))
        {
            let Some(last) = file.footer.iter().find_map(|it| it.rows.checked_sub(1)) else {
                continue;
            };
            // Nulls sort first or last.
            for row in [last, 0] {
                let entry =
                    check.session.inspector.read_index_file(&segment.info, &file.name, row, 1)?;
                if entry.column(0).logical_null_count() == 0 {
                    return Ok(Some(entry.column(0).data_type().clone()));
                }
            }
        }
    }
    Ok(None)
}

pub fn get_bucket(hash: u64) -> usize {
    checksum::mix_bits(hash) as usize % BUCKET_COUNT
}

/// One checksum of (key, row) pairs for each bucket.
struct BucketChecksums(Vec<u64>);

impl BucketChecksums {
    fn new() -> Self {
        Self(vec![0; BUCKET_COUNT])
    }

    fn add(&mut self, hash: u64, row: u64) {
        let sum = &mut self.0[get_bucket(hash)];
        *sum = sum.wrapping_add(checksum::hash_entry(hash, row));
    }

    fn list_differences(&self, right: &Self) -> Vec<usize> {
        self.0.iter().zip(&right.0).positions(|(left, right)| left != right).collect()
    }
}

/// Compares the table's rows with the index's entries.
pub struct EntryComparison {
    by_id: BucketChecksums,
    /// With stable row ids, some index kinds store row ids and others addresses.
    by_address: Option<BucketChecksums>,
    stored: BucketChecksums,
    /// A bitset of the ids and addresses of live rows. Queries mask all other entries.
    live_rows: FxHashMap<FragmentId, Vec<u64>>,
}

impl EntryComparison {
    pub fn new(has_stable_row_ids: bool) -> Self {
        let by_address = has_stable_row_ids.then(BucketChecksums::new);
        Self {
            by_id: BucketChecksums::new(),
            by_address,
            stored: BucketChecksums::new(),
            live_rows: FxHashMap::default(),
        }
    }

    pub fn add_live_rows(&mut self, ids: &[u64], addresses: &[u64]) {
        self.mark_live(ids);
        if self.by_address.is_some() {
            self.mark_live(addresses);
        }
    }

    fn mark_live(&mut self, ids: &[u64]) {
        for run in ids.chunk_by(is_same_fragment) {
            let words = self.live_rows.entry(Address(run[0]).fragment()).or_default();
            for offset in run.iter().map(|&id| Address(id).offset() as usize) {
                if words.len() <= offset / 64 {
                    words.resize(offset / 64 + 1, 0);
                }
                words[offset / 64] |= 1 << (offset % 64);
            }
        }
    }

    pub fn expect_entry(&mut self, hash: u64, id: u64, address: u64) {
        self.by_id.add(hash, id);
        self.by_address.iter_mut().for_each(|sums| sums.add(hash, address));
    }

    fn add_stored(
        &mut self,
        check: &mut IndexCheck,
        segment: &IndexSegment,
        entries: &mut PendingEntries,
    ) {
        let is_stable = check.session.table.manifest.has_stable_row_ids();
        let segment_fragments: FxHashSet<u32> = segment.info.fragments.iter().copied().collect();
        // Stable row ids need no translation.
        let ids = if is_stable {
            entries.ids.iter().copied().map(Some).collect()
        } else {
            check.translate_addresses(&entries.ids)
        };
        for (&hash, id) in entries.hashes.iter().zip(ids) {
            let Some(id) = id.map(Address) else { continue };
            let offset = id.offset() as usize;
            let word = self.live_rows.get(&id.fragment()).and_then(|words| words.get(offset / 64));
            if word.is_some_and(|word| word >> (offset % 64) & 1 == 1) {
                // Releases disagree on entries outside a segment's fragments, so one forces a mismatch.
                let is_covered = if is_stable {
                    segment.is_live
                } else {
                    segment_fragments.contains(&id.fragment().0)
                };
                self.stored.add(hash, if is_covered { id.0 } else { !id.0 });
            }
        }
        entries.hashes.clear();
        entries.ids.clear();
    }

    /// Reads the index, and lists the buckets in which it differs from the table. Keys outside the
    /// bounds of their BTree page are added to `out_of_bounds`.
    pub fn list_differing_buckets(
        mut self,
        check: &mut IndexCheck,
        out_of_bounds: &mut OutOfBoundsKeys,
    ) -> Result<Vec<usize>> {
        let mut entries = PendingEntries::default();
        for segment in &check.index.segments {
            let pages = segment.find_files(BTREE_PAGES_FILE);
            let mut page_bounds =
                (!pages.is_empty()).then(|| PageBounds::read(check, segment)).transpose()?;
            for file in pages {
                read_file(check, segment, file, |check, start, batch| {
                    let ids = batch
                        .column(1)
                        .as_primitive_opt::<UInt64Type>()
                        .context("a page has no row ids")?;
                    cells::for_each_cell(batch.column(0), |row, key| {
                        entries.push(checksum::hash_cell(key), ids.value(row))
                    })?;
                    self.add_stored(check, segment, &mut entries);
                    page_bounds
                        .iter()
                        .try_for_each(|it| it.check_keys(start, batch.column(0), out_of_bounds))
                })?;
                page_bounds.iter_mut().for_each(|page_bounds| page_bounds.advance_past(file));
            }
            for file in [BITMAP_FILE, NGRAM_POSTINGS_FILE]
                .into_iter()
                .flat_map(|name| segment.find_files(name))
            {
                read_file(check, segment, file, |check, _, batch| {
                    let (mut hashes, mut sets) = (vec![None; batch.num_rows()], Vec::new());
                    cells::for_each_cell(batch.column(0), |row, key| {
                        hashes[row] = Some(checksum::hash_cell(key))
                    })?;
                    cells::for_each_cell(batch.column(1), |row, set| {
                        sets.extend(hashes[row].map(|hash| (hash, set.to_vec())))
                    })?;
                    for (hash, set) in sets {
                        for id in decode_row_set(&set, file.name.ends_with(NGRAM_POSTINGS_FILE))
                            .unwrap_or_default()
                        {
                            entries.push(hash, id);
                            if entries.ids.len() >= Scan::BATCH_ROWS {
                                self.add_stored(check, segment, &mut entries);
                            }
                        }
                    }
                    Ok(())
                })?;
            }
            self.add_stored(check, segment, &mut entries);
        }
        let candidates = [&self.by_id].into_iter().chain(&self.by_address);
        Ok(candidates
            .map(|sums| sums.list_differences(&self.stored))
            .min_by_key(Vec::len)
            .unwrap_or_default())
    }
}

/// Index entries that are buffered for one batched translation.
#[derive(Default)]
struct PendingEntries {
    hashes: Vec<u64>,
    ids: Vec<u64>,
}

impl PendingEntries {
    fn push(&mut self, hash: u64, id: u64) {
        self.hashes.push(hash);
        self.ids.push(id);
    }
}

/// Decodes the rows of one key. On failure the key's checksum differs, and a query decides.
fn decode_row_set(bytes: &[u8], is_treemap: bool) -> Option<RoaringTreemap> {
    if is_treemap {
        return RoaringTreemap::deserialize_from(bytes).ok();
    }
    // The layout is a fragment count, then for each fragment its id, bitmap size and bitmap.
    let (_, mut rest) = bytes.split_first_chunk::<4>()?;
    let mut bitmaps = Vec::new();
    while let Some((fragment, after)) = rest.split_first_chunk() {
        let (size, after) = after.split_first_chunk()?;
        let (bitmap, after) = after.split_at_checked(u32::from_le_bytes(*size) as usize)?;
        bitmaps
            .push((u32::from_le_bytes(*fragment), RoaringBitmap::deserialize_from(bitmap).ok()?));
        rest = after;
    }
    Some(RoaringTreemap::from_bitmaps(bitmaps))
}
