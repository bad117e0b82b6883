//! Chooses sample rows, and reads their values by an unfiltered scan.

use std::collections::BTreeMap;

use anyhow::Result;
use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use engine::address::Address;
use table::{
    Scan,
    backend::{ROW_ADDRESS, ROW_ID},
};

use crate::compare::{ReadSession, get_u64_column};

/// The approximate number of evenly spaced sample rows. A smaller table is sampled in full.
const SPACED_SAMPLE_ROWS: u64 = 512;
const MAX_OVERLAID_SAMPLE_ROWS: usize = 512;

pub struct SampleRow {
    pub row_id: u64,
    /// The row's index in a scan of the whole table.
    pub position: u64,
}

pub struct RowSamples {
    /// The only fragment that is sampled, or `None` for the whole table.
    pub fragment: Option<u32>,
    /// Overlaid rows come first.
    pub rows: Vec<SampleRow>,
    /// The number of rows that a scan of the whole table returns.
    pub table_row_count: u64,
}

/// The scanned value of one column for each sample row, as an array of length 1, by row id.
pub type SampleValues = BTreeMap<u64, ArrayRef>;

impl RowSamples {
    /// Samples `fragment` or else the whole table. The sample includes the first row of each
    /// fragment, up to a limit.
    pub fn collect(session: &mut ReadSession, fragment: Option<u32>) -> Result<Self> {
        let overlaid_addresses = session.list_overlaid_addresses();
        let is_sampled = |id: u32| fragment.is_none_or(|fragment| fragment == id);
        let fragments = session.table.fragments.iter().filter(|it| is_sampled(it.id));
        let row_count: u64 = fragments.map(|fragment| fragment.live_rows).sum();
        let step = row_count.div_ceil(SPACED_SAMPLE_ROWS).max(1);

        let (mut overlaid, mut others) = (Vec::new(), Vec::new());
        let (mut position, mut previous_fragment) = (0, None);
        session.scan_batches(&Scan { with_row_address: true, ..Scan::default() }, |batch| {
            let addresses = get_u64_column(batch, ROW_ADDRESS);
            for (&row_id, &address) in get_u64_column(batch, ROW_ID).iter().zip(addresses) {
                let fragment_id = Address(address).fragment().0;
                let is_first = previous_fragment.replace(fragment_id) != Some(fragment_id);
                let row = SampleRow { row_id, position };
                position += 1;
                if !is_sampled(fragment_id) {
                    continue;
                }
                if overlaid.len() < MAX_OVERLAID_SAMPLE_ROWS && overlaid_addresses.contains(address)
                {
                    overlaid.push(row);
                } else if row.position.is_multiple_of(step)
                    || is_first && (others.len() as u64) < 2 * SPACED_SAMPLE_ROWS
                {
                    others.push(row);
                }
            }
            Ok(())
        })?;
        overlaid.append(&mut others);
        Ok(Self { fragment, rows: overlaid, table_row_count: position })
    }

    /// Builds an unindexed scan of `column` in the sampled fragments, with default options.
    pub fn build_scan(&self, column: &str) -> Scan {
        Scan { columns: vec![column.into()], ..self.build_id_scan() }
    }

    pub fn build_id_scan(&self) -> Scan {
        Scan { fragment: self.fragment, ..Scan::default() }.without_index()
    }

    pub fn read_values(&self, session: &mut ReadSession, query: &Scan) -> Result<SampleValues> {
        let row_ids: rustc_hash::FxHashSet<u64> = self.rows.iter().map(|row| row.row_id).collect();
        let mut values = SampleValues::new();
        session.try_for_each_batch(query, |batch| {
            for (row, row_id) in get_u64_column(batch, ROW_ID).iter().enumerate() {
                if row_ids.contains(row_id) {
                    values.insert(*row_id, copy_value(batch, row)?);
                }
            }
            Ok(())
        })?;
        Ok(values)
    }
}

/// Copies one value of the first column. A slice would keep the whole batch in memory.
pub fn copy_value(batch: &RecordBatch, row: usize) -> Result<ArrayRef> {
    Ok(arrow_select::take::take(batch.column(0), &UInt32Array::from(vec![row as u32]), None)?)
}
