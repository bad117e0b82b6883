//! Finds the keys that are outside the bounds of their page or zone, which an index would skip.
//!
//! Another key in the same query could select the page, so each of these keys gets its own query.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use arrow_array::{Array, ArrayRef, RecordBatch, Scalar, cast::AsArray, types::UInt32Type};
use arrow_ord::cmp::{gt, lt};
use engine::address::Address;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use table::cells;
use twox_hash::XxHash64;

use super::{IndexCheck, context::is_same_fragment, entries::read_file};
use crate::{
    compare::get_u64_column,
    metadata::index::{
        BLOOM_FILTER_FILE, BTREE_LOOKUP_FILE, IndexFile, IndexSegment, ZONE_MAP_FILE,
    },
};

/// Lance's page size for a file whose footer has no `batch_size`.
const DEFAULT_PAGE_ROWS: usize = 4096;

pub struct OutOfBoundsKeys {
    pub keys: BTreeSet<Vec<u8>>,
    /// The maximum number of keys.
    capacity: usize,
    pub is_truncated: bool,
}

impl OutOfBoundsKeys {
    pub fn new(capacity: usize) -> Self {
        Self { keys: BTreeSet::new(), capacity, is_truncated: false }
    }

    fn add(&mut self, key: &[u8]) {
        if self.keys.len() < self.capacity {
            self.keys.insert(key.to_vec());
        } else {
            self.is_truncated |= !self.keys.contains(key);
        }
    }

    pub fn add_all(&mut self, values: &ArrayRef) -> Result<()> {
        Ok(cells::for_each_cell(values, |_, key| self.add(key))?)
    }

    /// Adds the `values` that `bounds` exclude, or all of them if there are no bounds.
    fn add_outside(&mut self, values: &ArrayRef, bounds: Option<&KeyBounds>) -> Result<()> {
        let values = cells::unwrap_array(values)?;
        let (min, max) = match bounds {
            Some(KeyBounds::Filter(filter)) => {
                cells::for_each_cell(&values, |_, key| {
                    if !filter.contains_hash(XxHash64::oneshot(0, key)) {
                        self.add(key);
                    }
                })?;
                return Ok(());
            }
            Some(KeyBounds::Range { min, max }) if max.is_valid(0) => (min, max),
            _ => return self.add_all(&values),
        };
        for outside in [lt(&values, &Scalar::new(min)), gt(&values, &Scalar::new(max))] {
            let keys = outside.and_then(|outside| arrow_select::filter::filter(&values, &outside));
            self.add_all(keys.as_ref().unwrap_or(&values))?;
        }
        Ok(())
    }
}

enum KeyBounds {
    /// Two arrays of one value. `min` is null for a page that starts with nulls.
    Range { min: ArrayRef, max: ArrayRef },
    /// A split-block Bloom filter as in Parquet, keyed by XXH64 with seed 0.
    Filter(sbbf_rs_safe::Filter),
}

impl KeyBounds {
    /// Decodes each row of a BTree lookup file, a zone map or a Bloom filter file.
    fn decode_all(batch: &RecordBatch) -> Result<Vec<Self>> {
        let rows = 0..batch.num_rows();
        if let Some(filters) = batch.column_by_name("bloom_filter_data") {
            let filters = filters.as_binary_opt::<i32>().context("a Bloom filter is not binary")?;
            let decode =
                |row| sbbf_rs_safe::Filter::from_bytes(filters.value(row)).map(Self::Filter);
            return rows
                .map(|row| decode(row).context("a Bloom filter has an invalid size"))
                .collect();
        }
        let column = |name| {
            anyhow::Ok(cells::unwrap_array(
                batch.column_by_name(name).context("its bounds are missing")?,
            )?)
        };
        let (min, max) = (column("min")?, column("max")?);
        Ok(rows.map(|row| Self::Range { min: min.slice(row, 1), max: max.slice(row, 1) }).collect())
    }
}

/// The bounds of a BTree's pages.
pub struct PageBounds {
    pages: FxHashMap<usize, KeyBounds>,
    page_rows: usize,
    /// The index of the first page in the current page file.
    first_page: usize,
}

impl PageBounds {
    pub fn read(check: &mut IndexCheck, segment: &IndexSegment) -> Result<Self> {
        let mut page_bounds =
            Self { pages: FxHashMap::default(), page_rows: DEFAULT_PAGE_ROWS, first_page: 0 };
        for file in segment.find_files(BTREE_LOOKUP_FILE) {
            let stored_size =
                file.footer.iter().find_map(|it| it.metadata.get("batch_size")?.parse().ok());
            page_bounds.page_rows =
                stored_size.filter(|&rows| rows > 0).unwrap_or(DEFAULT_PAGE_ROWS);
            read_file(check, segment, file, |_, _, batch| {
                let pages = batch
                    .column_by_name("page_idx")
                    .and_then(|it| it.as_primitive_opt::<UInt32Type>());
                let pages =
                    pages.context("its lookup file has no `page_idx` column")?.values().iter();
                page_bounds
                    .pages
                    .extend(pages.map(|&page| page as usize).zip(KeyBounds::decode_all(&batch)?));
                Ok(())
            })?;
        }
        Ok(page_bounds)
    }

    /// Checks the `keys` that begin at row `start` of the current page file.
    pub fn check_keys(
        &self,
        start: usize,
        keys: &ArrayRef,
        out_of_bounds: &mut OutOfBoundsKeys,
    ) -> Result<()> {
        let mut offset = 0;
        while offset < keys.len() {
            let (page, offset_in_page) =
                ((start + offset) / self.page_rows, (start + offset) % self.page_rows);
            let rows = (self.page_rows - offset_in_page).min(keys.len() - offset);
            out_of_bounds.add_outside(
                &keys.slice(offset, rows),
                self.pages.get(&(self.first_page + page)),
            )?;
            offset += rows;
        }
        Ok(())
    }

    /// Moves to the page file that follows `file`.
    pub fn advance_past(&mut self, file: &IndexFile) {
        self.first_page += file.footer.as_ref().map_or(0, |it| it.rows.div_ceil(self.page_rows));
    }
}

/// The zones of a zone map or Bloom filter, by the current addresses of their rows.
#[derive(Default)]
pub struct ZoneBounds {
    bounds: Vec<KeyBounds>,
    /// Keyed by the first address of each span.
    spans: BTreeMap<u64, AddressSpan>,
}

struct AddressSpan {
    last: u64,
    /// The index in `ZoneBounds::bounds`.
    zone: usize,
}

impl ZoneBounds {
    pub fn read(check: &mut IndexCheck) -> Result<Self> {
        let mut zones = Self::default();
        for segment in check.index.segments.iter().filter(|segment| segment.is_live) {
            for file in [ZONE_MAP_FILE, BLOOM_FILTER_FILE]
                .into_iter()
                .flat_map(|name| segment.find_files(name))
            {
                read_file(check, segment, file, |check, _, batch| {
                    zones.add(check, segment, &batch)
                })?;
            }
        }
        Ok(zones)
    }

    fn add(
        &mut self,
        check: &mut IndexCheck,
        segment: &IndexSegment,
        batch: &RecordBatch,
    ) -> Result<()> {
        let [fragments, starts, lengths] =
            ["fragment_id", "zone_start", "zone_length"].map(|name| get_u64_column(batch, name));
        for (row, bounds) in KeyBounds::decode_all(batch)?.into_iter().enumerate() {
            let first = fragments[row] << 32 | starts[row];
            let stored = (first..first + lengths[row].min(u32::MAX.into())).collect_vec();
            let current = check.translate_addresses(&stored).into_iter().flatten().collect_vec();
            for run in current.chunk_by(|left, right| left < right && is_same_fragment(left, right))
            {
                if segment.info.fragments.contains(&Address(run[0]).fragment().0) {
                    self.spans.insert(
                        run[0],
                        AddressSpan { last: run[run.len() - 1], zone: self.bounds.len() },
                    );
                }
            }
            self.bounds.push(bounds);
        }
        Ok(())
    }

    /// Checks `values` against the zones of their ascending `addresses`.
    pub fn check_values(
        &self,
        values: &ArrayRef,
        addresses: &[u64],
        out_of_bounds: &mut OutOfBoundsKeys,
    ) -> Result<()> {
        let mut offset = 0;
        while let Some(&first) = addresses.get(offset) {
            let span = self
                .spans
                .range(..=first)
                .next_back()
                .map(|(_, span)| span)
                .filter(|span| first <= span.last);
            let last = span.map_or(first, |span| span.last);
            let rows = addresses[offset..].partition_point(|&address| address <= last).max(1);
            out_of_bounds.add_outside(
                &values.slice(offset, rows),
                span.map(|span| &self.bounds[span.zone]),
            )?;
            offset += rows;
        }
        Ok(())
    }
}
