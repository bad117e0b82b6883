//! The tables whose index segments are merged.

use std::{ops::Range, sync::Arc};

use anyhow::Result;
use clap::ValueEnum;
use lance::deps::arrow_array::{
    ArrayRef, Int32Array, Int64Array, RecordBatch, RecordBatchIterator,
};
use lance::{
    Dataset,
    dataset::{
        WriteMode, WriteParams,
        cleanup::CleanupPolicy,
        optimize::{CompactionOptions, compact_files},
    },
    index::DatasetIndexExt,
};
use lance_index::{IndexType, optimize::OptimizeOptions, scalar::ScalarIndexParams};
use rand::{RngExt, SeedableRng};
use remap_targets::history::recipe::Random;

/// The number of segments of each index, and of versions in the fragment reuse index.
pub const VERSION_COUNT: usize = 26;
const FRAGMENTS_PER_APPEND: usize = 4;
const KEY_RANGE: Range<i64> = 0..1 << 60;
const CATEGORY_RANGE: Range<i32> = 0..100;

#[derive(Clone, Copy, PartialEq, ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum CompactionPattern {
    NoHistory,
    /// Each append is compacted, and no row is deleted.
    MovedOnce,
    /// Each version deletes a thousandth of the rows, and rewrites the whole table.
    MovedInAll,
}

#[derive(Clone, Copy, ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum IndexedColumn {
    Btree,
    Bitmap,
}

impl IndexedColumn {
    /// The column, and the name of its index.
    pub fn column(self) -> &'static str {
        match self {
            Self::Btree => "key",
            Self::Bitmap => "category",
        }
    }

    /// Returns filter number `filter_index` of the 100 filters that partition the table.
    pub fn build_partition_filter(self, filter_index: i64) -> String {
        let width = KEY_RANGE.end / 100 + 1;
        match self {
            Self::Btree => {
                format!("key >= {} AND key < {}", filter_index * width, (filter_index + 1) * width)
            }
            Self::Bitmap => format!("category = {filter_index}"),
        }
    }

    /// Returns a filter that selects one value.
    pub fn build_point_filter(self) -> String {
        match self {
            Self::Btree => format!("key = {}", KEY_RANGE.end / 2),
            Self::Bitmap => self.build_partition_filter(50),
        }
    }
}

/// Writes a table of about `rows` rows with both indexes to `uri`.
pub async fn write_table(uri: &str, rows: usize, history: CompactionPattern) -> Result<()> {
    let (rows, mut random) = (rows / VERSION_COUNT, Random::seed_from_u64(1));
    let compaction = CompactionOptions {
        target_rows_per_fragment: rows,
        materialize_deletions_threshold: 0.0,
        defer_index_remap: true,
        ..Default::default()
    };
    for version in 0..VERSION_COUNT {
        let mut table = append_rows(uri, rows, &mut random).await?;
        if version == 0 {
            create_index(&mut table, IndexedColumn::Btree, IndexType::BTree).await?;
            create_index(&mut table, IndexedColumn::Bitmap, IndexType::Bitmap).await?;
        } else {
            table.optimize_indices(&OptimizeOptions::append()).await?;
        }
        if history == CompactionPattern::MovedOnce {
            compact_files(&mut table, compaction.clone(), None).await?;
        }
    }
    if history == CompactionPattern::MovedInAll {
        let mut table = Dataset::open(uri).await?;
        for version in 0..VERSION_COUNT {
            table.delete(&format!("key % 1000 = {version}")).await?;
            compact_files(&mut table, compaction.clone(), None).await?;
            // Without cleanup, the disk would hold 26 copies of the table.
            let before_version = Some(table.version().version);
            let old = CleanupPolicy { before_version, ..Default::default() };
            table.cleanup_with_policy(old).await?;
        }
    }
    Ok(())
}

async fn append_rows(uri: &str, rows: usize, random: &mut Random) -> Result<Dataset> {
    let keys = Int64Array::from_iter_values((0..rows).map(|_| random.random_range(KEY_RANGE)));
    let categories =
        Int32Array::from_iter_values((0..rows).map(|_| random.random_range(CATEGORY_RANGE)));
    let batch = RecordBatch::try_from_iter([
        (IndexedColumn::Btree.column(), Arc::new(keys) as ArrayRef),
        (IndexedColumn::Bitmap.column(), Arc::new(categories)),
    ])?;
    let options = WriteParams {
        mode: WriteMode::Append,
        max_rows_per_file: rows / FRAGMENTS_PER_APPEND + 1,
        ..Default::default()
    };
    let schema = batch.schema();
    Ok(Dataset::write(RecordBatchIterator::new([Ok(batch)], schema), uri, Some(options)).await?)
}

async fn create_index(table: &mut Dataset, index: IndexedColumn, kind: IndexType) -> Result<()> {
    let (column, options) = (index.column(), ScalarIndexParams::new(index.to_string()));
    table.create_index(&[column], kind, Some(column.into()), &options, true).await?;
    Ok(())
}
