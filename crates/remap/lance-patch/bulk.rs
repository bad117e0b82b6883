//! Adapts the composed remap to the types that the fragment reuse index exposes.

use std::sync::Arc;

use arrow::compute::filter_record_batch;
use arrow_array::{Array, BooleanArray, RecordBatch, UInt64Array, cast::AsArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use lance_core::utils::row_addr_remap::{GroupInputWithLayout, RowAddrRemap};
use lance_core::{Error, Result};
use lance_select::RowAddrTreeMap;
use roaring::{RoaringBitmap, RoaringTreemap};

use super::composed::{Group, Remap};

/// Builds the remap of one version.
pub(super) fn build_version(groups: Vec<GroupInputWithLayout>) -> Result<Remap> {
    let borrowed = groups.iter().map(|group| Group {
        survivors: &group.rewritten_old_row_addrs,
        old: &group.old_frags,
        new: &group.new_frags,
    });
    Remap::compact_with_layout(borrowed).or_else(|error| {
        // Both reject the same groups, and callers expect the messages of `RowAddrRemap`.
        RowAddrRemap::compact_with_layout(groups)?;
        Err(Error::invalid_input(error.to_string()))
    })
}

/// Remaps each fragment's offsets. The result has no run containers, like the sets that indexes store.
fn remap_bitmaps<'a>(
    remap: &Remap,
    fragments: impl Iterator<Item = (u32, &'a RoaringBitmap)>,
) -> impl Iterator<Item = (u32, RoaringBitmap)> {
    remap.remap_set(fragments).into_iter().map(|(id, mut offsets)| {
        offsets.remove_run_compression();
        (id, offsets)
    })
}

pub(super) fn remap_treemap(remap: &Remap, set: &RoaringTreemap) -> RoaringTreemap {
    RoaringTreemap::from_bitmaps(remap_bitmaps(remap, set.bitmaps()))
}

/// Returns `None` if `set` selects a whole fragment without listing its rows.
pub(super) fn remap_row_addrs(remap: &Remap, set: &RowAddrTreeMap) -> Option<RowAddrTreeMap> {
    let listed = set.iter().map(|(&id, _)| Some((id, set.get_fragment_bitmap(id)?)));
    let listed = listed.collect::<Option<Vec<_>>>()?;
    let mut remapped = RowAddrTreeMap::new();
    for (id, offsets) in remap_bitmaps(remap, listed.into_iter()) {
        remapped.insert_bitmap(id, offsets);
    }
    Some(remapped)
}

/// Returns the remapped values of `addresses`, and a mask of the rows that survive.
fn remap_column(remap: &Remap, addresses: &UInt64Array) -> (Vec<u64>, BooleanBuffer) {
    let mut values = addresses.values().to_vec();
    let mut survivors = remap.remap_column(&mut values);
    survivors.iter_mut().for_each(|word| *word = word.to_le());
    (values, BooleanBuffer::new(Buffer::from_vec(survivors), 0, addresses.len()))
}

/// A deleted row becomes null.
pub(super) fn remap_array(remap: &Remap, addresses: &UInt64Array) -> UInt64Array {
    let (values, survivors) = remap_column(remap, addresses);
    let nulls = NullBuffer::union(addresses.nulls(), Some(&NullBuffer::new(survivors)));
    UInt64Array::new(values.into(), nulls.filter(|nulls| nulls.null_count() > 0))
}

/// A deleted row is omitted.
pub(super) fn remap_record_batch(
    remap: &Remap,
    batch: RecordBatch,
    address_column: usize,
) -> Result<RecordBatch> {
    let (schema, mut columns, _) = batch.into_parts();
    let (values, survivors) = remap_column(remap, columns[address_column].as_primitive());
    columns[address_column] = Arc::new(UInt64Array::from(values));
    let remapped = RecordBatch::try_new(schema, columns)?;
    Ok(filter_record_batch(&remapped, &BooleanArray::new(survivors, None))?)
}
