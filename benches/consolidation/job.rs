//! The measured jobs. Each runs in its own process, which isolates its peak memory, keeps its caches
//! cold, and lets an environment variable select the original or the patched code.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Result, ensure};
use clap::Parser;
use futures::TryStreamExt;
use lance::deps::arrow_array::{cast::AsArray, types::UInt64Type};
use lance::{Dataset, index::DatasetIndexExt};
use lance_index::optimize::OptimizeOptions;
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use serde::{Deserialize, Serialize};

use crate::table::{self, CompactionPattern, IndexedColumn, VERSION_COUNT};

#[derive(Parser)]
pub enum BenchmarkJob {
    Write {
        uri: String,
        rows: usize,
        history: CompactionPattern,
    },
    /// Opens the table, and counts the rows with one value.
    FirstQuery {
        uri: String,
        index: IndexedColumn,
    },
    Merge {
        uri: String,
        index: IndexedColumn,
    },
    /// Queries the merged index for every row.
    QueryAll {
        uri: String,
        index: IndexedColumn,
    },
}

/// The resource usage of a job's process at its end.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct JobMeasurement {
    pub cpu_seconds: f64,
    pub peak_kib: i64,
    /// A hash of the query results.
    pub digest: u64,
}

fn read_resource_usage(digest: u64) -> Result<JobMeasurement> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    let cpu_seconds = (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6;
    Ok(JobMeasurement { cpu_seconds, peak_kib: usage.max_rss(), digest })
}

impl BenchmarkJob {
    pub async fn run(self) -> Result<JobMeasurement> {
        let mut digest = 0;
        match self {
            Self::Write { uri, rows, history } => table::write_table(&uri, rows, history).await?,
            Self::FirstQuery { uri, index } => {
                digest =
                    Dataset::open(&uri).await?.count_rows(Some(index.build_point_filter())).await?
                        as u64;
            }
            Self::Merge { uri, index } => merge_segments(&uri, index).await?,
            Self::QueryAll { uri, index } => digest = hash_query_results(&uri, index).await?,
        }
        read_resource_usage(digest)
    }
}

async fn merge_segments(uri: &str, index: IndexedColumn) -> Result<()> {
    let mut table = Dataset::open(uri).await?;
    let before = table.load_indices_by_name(index.column()).await?.len();
    let all = OptimizeOptions::merge(VERSION_COUNT).index_names(vec![index.column().into()]);
    table.optimize_indices(&all).await?;
    let after = table.load_indices_by_name(index.column()).await?.len();
    ensure!((before, after) == (VERSION_COUNT, 1), "{before} segments became {after}");
    Ok(())
}

/// Hashes the addresses that the index returns for each of the filters that partition the table.
async fn hash_query_results(uri: &str, index: IndexedColumn) -> Result<u64> {
    let (mut digest, mut rows) = (DefaultHasher::new(), 0);
    for filter_index in 0..100 {
        // A new handle per query, so that its cache does not accumulate the whole index.
        let table = Dataset::open(uri).await?;
        let mut scan = table.scan();
        scan.empty_project()?.with_row_id().filter(&index.build_partition_filter(filter_index))?;
        ensure!(scan.explain_plan(false).await?.contains("ScalarIndexQuery"), "no index is used");
        let mut batches = scan.try_into_stream().await?;
        while let Some(batch) = batches.try_next().await? {
            rows += batch.num_rows();
            let addresses = batch.column(0).as_primitive::<UInt64Type>().values();
            addresses.iter().for_each(|address| (filter_index, address).hash(&mut digest));
        }
    }
    let expected = Dataset::open(uri).await?.count_rows(None).await?;
    ensure!(rows == expected, "the merged index has {rows} of {expected} rows");
    Ok(digest.finish())
}
