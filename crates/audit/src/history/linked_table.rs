//! A table that is opened with the linked crates, to read its history.

use anyhow::Result;
use frozen_lance_table::{format::IndexMetadata, io::manifest::read_manifest_indexes};
use lance::Dataset;
use linked::inspector::{open_dataset, run_blocking};
use table::backend::inspect::Revision;

use crate::metadata::describe_open_failure;

/// Lance's default is several gigabytes.
const CACHE_BYTES: usize = 128 << 20;

pub struct LinkedTable {
    pub dataset: Dataset,
    /// Every segment of every index, as the manifest lists it.
    pub segments: Vec<IndexMetadata>,
}

impl LinkedTable {
    pub fn open(uri: &str, revision: &Revision) -> Result<Self> {
        let opened = run_blocking(async {
            let dataset = open_dataset(uri, revision, CACHE_BYTES).await?;
            let store = dataset.object_store(None).await?;
            let segments =
                read_manifest_indexes(&store, dataset.manifest_location(), dataset.manifest())
                    .await?;
            Ok(Self { dataset, segments })
        });
        opened.map_err(|failure| describe_open_failure(&failure, revision))
    }
}
