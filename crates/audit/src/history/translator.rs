//! Maps the addresses that an index stores to the current addresses of its rows.

use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;
use lance::index::frag_reuse_reader::FragmentReuseIndex;
use lance_table::system_index::frag_reuse::FRAG_REUSE_INDEX_NAME;
use linked::inspector::run_blocking;
use remap::Remap;

use super::{linked_table::LinkedTable, recorded::RecordedHistory};
use crate::compare::AddressTranslator;

/// A history that has rewritten more rows would take over 500 MB when composed.
const MAX_COMPOSED_ROWS: u64 = 3_000_000_000;

pub enum HistoryTranslator {
    Composed(Remap),
    /// Only Lance's reader opens the files of stable partitions.
    Tagged(Arc<FragmentReuseIndex>),
}

impl HistoryTranslator {
    pub fn new(table: &LinkedTable, recorded: Option<&RecordedHistory>) -> Result<Self> {
        let steps = recorded.map_or(&[][..], |recorded| &recorded.steps);
        if steps.iter().any(|step| step.is_partition) {
            let entry = table.segments.iter().find(|entry| entry.name == FRAG_REUSE_INDEX_NAME);
            let opened = FragmentReuseIndex::open(&table.dataset, entry.context("no history")?);
            return Ok(Self::Tagged(run_blocking(opened)?));
        }
        let read =
            steps.iter().flat_map(|step| &step.groups).flat_map(|group| &group.old_fragments);
        let is_composable =
            read.map(|old| old.physical_rows).fold(0, u64::saturating_add) <= MAX_COMPOSED_ROWS;
        let remaps = steps.iter().map(|step| step.build_remap(is_composable));
        Ok(Self::Composed(remaps.process_results(|remaps| Remap::chained(remaps))?))
    }
}

impl AddressTranslator for HistoryTranslator {
    fn translate(&self, stored: &[u64]) -> Result<Vec<Option<u64>>> {
        match self {
            Self::Composed(remap) => {
                let mut batch = stored.iter().copied().map(Some).collect_vec();
                remap.remap_in_place(&mut batch);
                Ok(batch)
            }
            Self::Tagged(reader) => Ok(run_blocking(reader.remap_row_ids(stored))?),
        }
    }
}
