//! Every call that the target makes into Lance. Reproducers copy these items, so this file must not
//! import from this crate.

use std::{collections::HashMap, ops::Range, sync::Arc};

use arrow_array::{RecordBatch, RecordBatchOptions, cast::AsArray, types::UInt64Type};
use futures::{FutureExt, StreamExt};
use lance_core::utils::{address::RowAddress, deletion::DeletionVector};
use lance_core::{Error, Result};
use lance_io::ReadBatchParams;
use lance_select::{RowAddrMask, RowAddrTreeMap};
use lance_table::format::{Fragment, RowIdMeta};
use lance_table::rowids::{segment::U64Segment, version::*, *};
use lance_table::utils::stream::*;

/// The row lineage of a table.
#[derive(Default)]
pub struct LineageTable {
    pub fragments: Vec<LineageFragment>,
    pub index: Option<RowIdIndex>,
}

#[derive(Clone)]
pub struct LineageFragment {
    pub id: u32,
    pub row_ids: Arc<RowIdSequence>,
    pub deletions: Arc<DeletionVector>,
    pub created: RowDatasetVersionSequence,
    pub updated: RowDatasetVersionSequence,
    /// Whether the table's index was built after the last change to `row_ids` and `deletions`.
    pub is_indexed: bool,
}

/// A constructor of a sequence.
#[derive(Clone, Debug)]
pub enum SequenceSource {
    FromRange(Range<u64>),
    FromSlice(Vec<u64>),
    FromIter(Vec<u64>),
    /// The argument of `read_row_ids`.
    Encoded(Vec<u8>),
}

/// The constructor of an index.
#[derive(Clone, Copy, Debug)]
pub enum IndexConstructor {
    New,
    NewReusing,
    TryReuseFragments,
    /// Combines an index of the even fragment ids with one of the odd ids.
    TryCombine,
}

/// A change to the table. `fragment` is an index into its fragments, and new ones are appended.
#[derive(Clone, Debug)]
pub enum Step {
    Append {
        id: u32,
        sources: Vec<SequenceSource>,
        row_count: u64,
        version: u64,
    },
    /// Replaces the deletion vector.
    Delete {
        fragment: usize,
        offsets: Vec<u32>,
        as_set: bool,
    },
    /// Copies rows to a new fragment, with their ids and their versions of creation.
    CopyRows {
        fragment: usize,
        offsets: Vec<u32>,
        id: u32,
        version: u64,
    },
    /// Replaces `fragments` by new ones with `sizes` and consecutive ids. With `by_id`, deleted rows
    /// are removed by `delete` in reverse order, and otherwise by `mask`.
    Compact {
        fragments: Vec<usize>,
        sizes: Vec<u64>,
        first_id: u32,
        by_id: bool,
        allow_incomplete: bool,
    },
    /// Sets the version of the last update of `offsets`, or of every row.
    UpdateColumns {
        fragment: usize,
        offsets: Option<Vec<usize>>,
        version: u64,
        has_row_count: bool,
        is_spilled: bool,
    },
    /// Serializes and deserializes the fragment's sequences.
    Reload {
        fragment: usize,
        reencodes: bool,
    },
    Remove {
        fragment: usize,
    },
    BuildIndex(IndexConstructor),
}

fn build_sequence(sources: &[SequenceSource]) -> Result<RowIdSequence> {
    let mut sequence = RowIdSequence::new();
    for source in sources {
        sequence.extend(match source {
            SequenceSource::FromRange(range) => range.clone().into(),
            SequenceSource::FromSlice(ids) => ids.as_slice().into(),
            SequenceSource::FromIter(ids) => RowIdSequence::try_from_iter(ids.clone())?,
            SequenceSource::Encoded(bytes) => read_row_ids(bytes)?,
        });
    }
    Ok(sequence)
}

fn create_fragment(
    id: u32,
    row_ids: RowIdSequence,
    created: RowDatasetVersionSequence,
    updated: RowDatasetVersionSequence,
) -> LineageFragment {
    let (row_ids, deletions) = (Arc::new(row_ids), Arc::default());
    LineageFragment { id, row_ids, deletions, created, updated, is_indexed: false }
}

fn to_index_source(fragment: &LineageFragment) -> FragmentRowIdIndex {
    FragmentRowIdIndex {
        fragment_id: fragment.id,
        row_id_sequence: fragment.row_ids.clone(),
        deletion_vector: fragment.deletions.clone(),
    }
}

fn list_index_sources(
    table: &LineageTable,
    is_included: impl Fn(&LineageFragment) -> bool,
) -> Vec<FragmentRowIdIndex> {
    table.fragments.iter().filter(|fragment| is_included(fragment)).map(to_index_source).collect()
}

fn build_index(table: &LineageTable, constructor: IndexConstructor) -> Result<RowIdIndex> {
    let sources = list_index_sources(table, |_| true);
    let index = match (constructor, &table.index) {
        (IndexConstructor::NewReusing, previous) => {
            Some(RowIdIndex::new_reusing(&sources, previous.as_ref())?)
        }
        (IndexConstructor::TryReuseFragments, Some(previous)) => {
            let indexed = table.fragments.iter().filter(|fragment| fragment.is_indexed);
            let retained_ids = Vec::from_iter(indexed.map(|fragment| fragment.id));
            let changed = list_index_sources(table, |fragment| !fragment.is_indexed);
            previous.try_reuse_fragments(&retained_ids, &changed)?
        }
        (IndexConstructor::TryCombine, _) => {
            let even = RowIdIndex::new(&list_index_sources(table, |it| it.id % 2 == 0))?;
            let odd = RowIdIndex::new(&list_index_sources(table, |it| it.id % 2 == 1))?;
            RowIdIndex::try_combine(&[&even, &odd])?
        }
        _ => None,
    };
    index.map_or_else(|| RowIdIndex::new(&sources), Ok)
}

/// Builds an index that shares no allocation with `table`.
pub fn build_unshared_index(table: &LineageTable) -> Result<RowIdIndex> {
    let copy_source = |fragment: &LineageFragment| FragmentRowIdIndex {
        fragment_id: fragment.id,
        row_id_sequence: Arc::new((*fragment.row_ids).clone()),
        deletion_vector: Arc::new((*fragment.deletions).clone()),
    };
    RowIdIndex::new(&Vec::from_iter(table.fragments.iter().map(copy_source)))
}

/// Returns `fragment` without its deleted rows.
fn remove_deleted_rows(fragment: &LineageFragment, by_id: bool) -> Result<LineageFragment> {
    let offsets = Vec::from_iter(fragment.deletions.to_sorted_iter());
    let mut row_ids = (*fragment.row_ids).clone();
    if by_id {
        let ids = Vec::from_iter(row_ids.select(offsets.iter().map(|&offset| offset as usize)));
        row_ids.delete(ids.into_iter().rev());
    } else {
        row_ids.mask(offsets.clone())?;
    }
    let (mut created, mut updated) = (fragment.created.clone(), fragment.updated.clone());
    created.mask(offsets.clone())?;
    updated.mask(offsets)?;
    Ok(create_fragment(fragment.id, row_ids, created, updated))
}

fn rechunk_fragments(
    fragments: &[LineageFragment],
    sizes: &[u64],
    first_id: u32,
    allow_incomplete: bool,
) -> Result<Vec<LineageFragment>> {
    let row_ids = fragments.iter().map(|fragment| (*fragment.row_ids).clone());
    let row_ids = rechunk_sequences(row_ids, sizes.to_vec(), allow_incomplete)?;
    let created = fragments.iter().map(|fragment| fragment.created.clone());
    let created = rechunk_version_sequences(created, sizes.to_vec(), allow_incomplete)?;
    let updated = fragments.iter().map(|fragment| fragment.updated.clone());
    let updated = rechunk_version_sequences(updated, sizes.to_vec(), allow_incomplete)?;
    assert_eq!([row_ids.len(), created.len(), updated.len()], [sizes.len(); 3]);
    let mut rechunked = Vec::new();
    for (index, row_ids) in row_ids.into_iter().enumerate() {
        let (created, updated) = (created[index].clone(), updated[index].clone());
        rechunked.push(create_fragment(first_id + index as u32, row_ids, created, updated));
    }
    Ok(rechunked)
}

fn create_metadata(id: u32, row_ids: &RowIdSequence, physical_rows: Option<usize>) -> Fragment {
    let row_id_meta = Some(RowIdMeta::Inline(write_row_ids(row_ids).into()));
    Fragment { physical_rows, row_id_meta, ..Fragment::new(id.into()) }
}

fn load_versions(stored: Option<RowDatasetVersionMeta>) -> Result<RowDatasetVersionSequence> {
    stored.map_or(Ok(RowDatasetVersionSequence::new()), |stored| stored.load_sequence())
}

/// Converts both version sequences to the protobuf and JSON forms of a manifest, and back.
fn reload_metadata(
    created: &Option<RowDatasetVersionMeta>,
    updated: &Option<RowDatasetVersionMeta>,
) -> Result<Fragment> {
    let created = created_at_version_meta_to_pb(created).map(TryInto::try_into).transpose()?;
    let updated = last_updated_at_version_meta_to_pb(updated).map(TryInto::try_into).transpose()?;
    let metadata = Fragment {
        created_at_version_meta: created,
        last_updated_at_version_meta: updated,
        ..Fragment::new(0)
    };
    Fragment::from_json(&serde_json::to_string(&metadata)?)
}

fn reload_versions(fragment: &mut LineageFragment) -> Result<()> {
    let created = Some(RowDatasetVersionMeta::from_sequence(&fragment.created)?);
    let updated = Some(RowDatasetVersionMeta::from_sequence(&fragment.updated)?);
    let metadata = reload_metadata(&created, &updated)?;
    fragment.created = load_versions(metadata.created_at_version_meta)?;
    fragment.updated = load_versions(metadata.last_updated_at_version_meta)?;
    Ok(())
}

pub fn apply_step(table: &mut LineageTable, step: &Step) -> Result<()> {
    match *step {
        Step::Append { id, ref sources, row_count, version } => {
            let row_ids = build_sequence(sources)?;
            let created = RowDatasetVersionSequence::from_uniform_row_count(row_count, version);
            let metadata = create_metadata(id, &row_ids, Some(row_count as usize));
            let updated = load_versions(build_version_meta(&metadata, version))?;
            table.fragments.push(create_fragment(id, row_ids, created, updated));
        }
        Step::Delete { fragment, ref offsets, as_set } => {
            let fragment = &mut table.fragments[fragment];
            fragment.deletions = Arc::new(match as_set {
                true => DeletionVector::Set(offsets.iter().copied().collect()),
                false => DeletionVector::Bitmap(offsets.iter().copied().collect()),
            });
            fragment.is_indexed = false;
        }
        Step::CopyRows { fragment, ref offsets, id, version } => {
            let source = &table.fragments[fragment];
            let indices = ReadBatchParams::Indices(offsets.clone().into());
            let row_ids = RowIdSequence::try_from_iter(select_row_ids(&source.row_ids, &indices)?)?;
            let created = offsets.iter().flat_map(|&it| source.created.version_at(it as usize));
            let created = RowDatasetVersionSequence::from_versions(&Vec::from_iter(created));
            let updated = RowDatasetVersionSequence::from_versions(&vec![version; offsets.len()]);
            table.fragments.push(create_fragment(id, row_ids, created, updated));
        }
        Step::Compact { ref fragments, ref sizes, first_id, by_id, allow_incomplete } => {
            let mut old = Vec::new();
            for &fragment in fragments {
                old.push(remove_deleted_rows(&table.fragments[fragment], by_id)?);
            }
            table.fragments.retain(|fragment| old.iter().all(|old| old.id != fragment.id));
            table.fragments.extend(rechunk_fragments(&old, sizes, first_id, allow_incomplete)?);
        }
        Step::UpdateColumns { fragment, ref offsets, version, has_row_count, is_spilled } => {
            let fragment = &mut table.fragments[fragment];
            let row_count = has_row_count.then(|| fragment.row_ids.len() as usize);
            let mut metadata = create_metadata(fragment.id, &fragment.row_ids, row_count);
            let stored = &mut metadata.last_updated_at_version_meta;
            *stored = Some(RowDatasetVersionMeta::from_sequence(&fragment.updated)?);
            let mut spilled = SpilledRowLineage::new();
            // Lance does not refresh a fragment without rows, so its versions must stay inline.
            if is_spilled && !fragment.updated.is_empty() {
                *stored = Some(RowDatasetVersionMeta::Column);
                let lineage = spilled.entry(fragment.id.into()).or_default();
                lineage.last_updated_at = Some(Arc::new(fragment.updated.clone()));
            }
            match offsets {
                Some(offsets) => refresh_row_latest_update_meta_for_partial_frag_rewrite_cols(
                    &mut metadata,
                    offsets,
                    version,
                    version - 1,
                    &spilled,
                )?,
                None => refresh_row_latest_update_meta_for_full_frag_rewrite_cols(
                    &mut metadata,
                    version,
                )?,
            }
            fragment.updated = load_versions(metadata.last_updated_at_version_meta)?;
        }
        Step::Reload { fragment, reencodes } => {
            let fragment = &mut table.fragments[fragment];
            let reloaded = match reencodes {
                true => read_row_ids(&write_row_ids(&fragment.row_ids.reencode()))?,
                false => lance_table::format::pb::RowIdSequence::from((*fragment.row_ids).clone())
                    .try_into()?,
            };
            (fragment.row_ids, fragment.is_indexed) = (Arc::new(reloaded), false);
            reload_versions(fragment)?;
        }
        Step::Remove { fragment } => drop(table.fragments.remove(fragment)),
        Step::BuildIndex(constructor) => {
            table.index = Some(build_index(table, constructor)?);
            table.fragments.iter_mut().for_each(|fragment| fragment.is_indexed = true);
        }
    }
    Ok(())
}

/// The rows of a fragment to read, as in `ReadBatchParams`.
#[derive(Clone, Debug)]
pub enum RowSelection {
    AllRows,
    RowsBefore(usize),
    RowsFrom(usize),
    RowRange(Range<usize>),
    RowRanges(Vec<Range<u64>>),
    RowIndices(Vec<u32>),
}

/// A read of one fragment. Each variant describes its result.
#[derive(Clone, Debug)]
pub enum FragmentQuery {
    /// The row count, and the lowest and highest id.
    Bounds,
    /// Whether the id sequence is empty.
    IsEmpty,
    /// The ids in order, and then in reverse order.
    Iterate,
    /// The sorted ids, from each of the two set conversions.
    ToSets,
    /// The digits of the sequence's `Display` text.
    DisplayDigits,
    /// The id at each offset from `get`, and from a cursor of its segment.
    Get(Vec<usize>),
    /// The ids at the sorted offsets, without those past the end.
    Select(Vec<usize>),
    /// The ids of the rows.
    Read(RowSelection),
    /// The id and both versions of each live row, read in batches of the given sizes.
    Scan(RowSelection, Vec<u32>),
    /// The offset of each id, and the number of segments that contain it.
    Position(Vec<u64>),
    /// The ids, after each segment is split into two slices at the offset.
    SplitSegments(usize),
    /// The original ids, after `with_new_high` has appended to each segment its highest id plus
    /// `distance`. A distance of 0 is invalid.
    AppendHighest { distance: u64 },
    /// The offsets of the ids that a mask selects. It lists `ids` and whole `id_blocks` of 2^32 ids.
    MaskOffsets { ids: Vec<u64>, id_blocks: Vec<u32>, is_block_list: bool },
    /// The lengths of both version sequences and whether they are empty, and then their versions.
    Versions,
    /// The version of the last update of each id, and then the ids that were updated after `threshold`.
    UpdateVersions { ids: Vec<u64>, threshold: u64 },
    /// The address of each id in this fragment, without an index.
    Resolve(Vec<u64>),
    /// The same, after the sequence is appended to itself.
    ResolveDuplicated(u64),
    /// The result of splitting the ids, or the versions, into chunks of the given sizes.
    Rechunk { sizes: Vec<u64>, of_versions: bool },
}

/// A read of the table. Each variant describes its result.
#[derive(Clone, Debug)]
pub enum Query {
    InFragment(usize, FragmentQuery),
    /// The address of each id, from `get`.
    Lookup(Vec<u64>),
    /// The address of each id, from `get_many`.
    LookupMany(Vec<u64>),
    /// The addresses of the ids in a new index in which the fragment occurs twice.
    LookupDuplicated {
        fragment: usize,
        ids: Vec<u64>,
    },
    /// Whether `try_reuse_fragments` returns an index for the retained ids, and for the fragments
    /// with the `added` indexes.
    Reuse {
        retained_ids: Vec<u32>,
        added: Vec<usize>,
    },
    /// Whether `try_combine` returns an index for that many copies of the table's index.
    Combine(usize),
    /// The position of each live address in the table.
    RowOffsets(Vec<u64>),
    /// The row count of a new sequence.
    Build(SequenceSource),
    /// Whether each marker of spilled versions survives serialization, and cannot be loaded inline.
    SpilledMarkers,
}

fn to_read_params(selection: &RowSelection) -> ReadBatchParams {
    match selection.clone() {
        RowSelection::AllRows => ReadBatchParams::RangeFull,
        RowSelection::RowsBefore(end) => ReadBatchParams::RangeTo(..end),
        RowSelection::RowsFrom(start) => ReadBatchParams::RangeFrom(start..),
        RowSelection::RowRange(range) => ReadBatchParams::Range(range),
        RowSelection::RowRanges(ranges) => ReadBatchParams::Ranges(ranges.into()),
        RowSelection::RowIndices(indices) => ReadBatchParams::Indices(indices.into()),
    }
}

fn to_values(numbers: impl IntoIterator<Item = u64>) -> Vec<Option<u64>> {
    numbers.into_iter().map(Some).collect()
}

fn to_address_values(addresses: Vec<Option<RowAddress>>) -> Vec<Option<u64>> {
    addresses.into_iter().map(|address| address.map(u64::from)).collect()
}

fn scan_fragment(
    fragment: &LineageFragment,
    selection: &RowSelection,
    batch_sizes: &[u32],
) -> Result<Vec<Option<u64>>> {
    let config = RowIdAndDeletesConfig {
        params: to_read_params(selection),
        with_row_id: true,
        with_row_addr: false,
        with_row_last_updated_at_version: true,
        with_row_created_at_version: true,
        deletion_vector: Some(fragment.deletions.clone()),
        row_id_sequence: Some(fragment.row_ids.clone()),
        last_updated_at_sequence: Some(Arc::new(fragment.updated.clone())),
        created_at_sequence: Some(Arc::new(fragment.created.clone())),
        make_deletions_null: false,
        total_num_rows: fragment.row_ids.len() as u32,
    };
    let create_task = |num_rows: u32| {
        let options = RecordBatchOptions::new().with_row_count(Some(num_rows as usize));
        let schema = Arc::new(arrow_schema::Schema::empty());
        let batch = RecordBatch::try_new_with_options(schema, Vec::new(), &options);
        ReadBatchTask { task: futures::future::ready(batch.map_err(Error::from)).boxed(), num_rows }
    };
    let tasks = futures::stream::iter(batch_sizes.to_vec()).map(create_task).boxed();
    let batches = wrap_with_row_id_and_delete(tasks, fragment.id, config).buffered(1);
    let mut values = Vec::new();
    for batch in futures::executor::block_on_stream(batches) {
        let batch = batch?;
        for row in 0..batch.num_rows() {
            let columns = batch.columns().iter().map(|it| it.as_primitive::<UInt64Type>());
            values.extend(columns.map(|column| Some(column.value(row))));
        }
    }
    Ok(values)
}

fn get_by_offsets(row_ids: &RowIdSequence, offsets: &[usize]) -> Vec<Option<u64>> {
    let segments = row_ids.segments();
    let mut cursors = Vec::from_iter(segments.iter().map(|it| (it.len(), it.cursor())));
    let mut values = Vec::new();
    for &offset in offsets {
        // A segment must return `None` past its end, so the first value is the result.
        let (mut remaining, mut from_cursor) = (offset, None);
        for (length, cursor) in &mut cursors {
            from_cursor = cursor.get(remaining);
            if from_cursor.is_some() || remaining < *length {
                break;
            }
            remaining -= *length;
        }
        values.extend([row_ids.get(offset), from_cursor]);
    }
    values
}

fn find_positions(row_ids: &RowIdSequence, ids: &[u64]) -> Vec<Option<u64>> {
    let mut values = Vec::new();
    for &id in ids {
        let (mut start, mut offset, mut segment_count) = (0, None, 0);
        for segment in row_ids.segments() {
            offset = offset.or(segment.position(id).map(|position| (start + position) as u64));
            segment_count += u64::from(segment.contains(id));
            start += segment.len();
        }
        values.extend([offset, Some(segment_count)]);
    }
    values
}

fn split_segments(row_ids: &RowIdSequence, offset: usize) -> Vec<Option<u64>> {
    let mut ids = Vec::new();
    for segment in row_ids.segments() {
        let offset = offset.min(segment.len());
        match segment {
            U64Segment::Array(array) | U64Segment::SortedArray(array) if offset % 2 == 1 => {
                ids.extend(array.slice(0, offset));
                ids.extend(array.slice(offset, array.len() - offset));
            }
            // The second slice extends past the end, and is truncated.
            _ => {
                ids.extend(segment.slice(0, offset).iter());
                ids.extend(segment.slice(offset, segment.len()).iter());
            }
        }
    }
    to_values(ids)
}

fn append_highest(row_ids: &RowIdSequence, distance: u64) -> Result<Vec<Option<u64>>> {
    let mut ids = Vec::new();
    for segment in row_ids.segments() {
        let highest = segment.iter().max().unwrap_or(0);
        // With the holes listed one by one, only an array can take a distant id.
        let is_array = matches!(segment, U64Segment::Array(_) | U64Segment::SortedArray(_));
        let appended = highest + if is_array { distance } else { distance.min(100) };
        let extended = segment.clone().with_new_high(appended)?;
        assert_eq!(extended.position(appended), Some(segment.len()));
        assert_eq!(extended.len(), segment.len() + 1);
        ids.extend(extended.iter().filter(|&id| id != appended));
    }
    Ok(to_values(ids))
}

fn run_fragment_query(
    fragment: &LineageFragment,
    query: &FragmentQuery,
) -> Result<Vec<Option<u64>>> {
    let LineageFragment { row_ids, created, updated, .. } = fragment;
    Ok(match query {
        FragmentQuery::Bounds => {
            let (lowest, highest) = row_ids.row_id_range().map(|it| it.into_inner()).unzip();
            vec![Some(row_ids.len()), lowest, highest]
        }
        FragmentQuery::IsEmpty => vec![Some(row_ids.is_empty().into())],
        FragmentQuery::Iterate => to_values(row_ids.iter().chain(row_ids.iter().rev())),
        FragmentQuery::ToSets => {
            let addresses = RowAddrTreeMap::from(&**row_ids).into_addr_iter();
            to_values(row_ids.to_treemap().into_iter().chain(addresses))
        }
        FragmentQuery::DisplayDigits => {
            to_values(row_ids.to_string().chars().filter_map(|it| it.to_digit(10)).map(u64::from))
        }
        FragmentQuery::Get(offsets) => get_by_offsets(row_ids, offsets),
        FragmentQuery::Select(offsets) => to_values(row_ids.select(offsets.iter().copied())),
        FragmentQuery::Read(rows) => to_values(select_row_ids(row_ids, &to_read_params(rows))?),
        FragmentQuery::Scan(rows, batch_sizes) => scan_fragment(fragment, rows, batch_sizes)?,
        FragmentQuery::Position(ids) => find_positions(row_ids, ids),
        FragmentQuery::SplitSegments(offset) => split_segments(row_ids, *offset),
        FragmentQuery::AppendHighest { distance } => append_highest(row_ids, *distance)?,
        FragmentQuery::MaskOffsets { ids, id_blocks, is_block_list } => {
            let mut listed = RowAddrTreeMap::from_iter(ids);
            id_blocks.iter().for_each(|&block| listed.insert_fragment(block));
            let mask = match is_block_list {
                true => RowAddrMask::from_block(listed),
                false => RowAddrMask::from_allowed(listed),
            };
            // The limit stops at a wrong range of billions of offsets.
            let offsets = row_ids.mask_to_offset_ranges(&mask).into_iter().flatten();
            to_values(offsets.take(row_ids.len() as usize + 1))
        }
        FragmentQuery::Versions => {
            let is_empty = created.is_empty() && updated.runs.iter().all(|run| run.is_empty());
            let summary = [created.len(), updated.len(), is_empty.into()];
            let limit = row_ids.len() as usize + 1;
            let versions = created.versions().take(limit).chain(updated.versions().take(limit));
            to_values(summary.into_iter().chain(versions))
        }
        FragmentQuery::UpdateVersions { ids, threshold } => {
            let versions = ids.iter().map(|&id| updated.get_version_for_row_id(row_ids, id));
            let recent_ids = updated.rows_with_version_greater_than(row_ids, *threshold);
            versions.chain(to_values(recent_ids)).collect()
        }
        FragmentQuery::Resolve(ids) => to_address_values(to_index_source(fragment).get_many(ids)?),
        FragmentQuery::ResolveDuplicated(id) => {
            let mut duplicated = fragment.clone();
            Arc::make_mut(&mut duplicated.row_ids).extend((**row_ids).clone());
            to_address_values(to_index_source(&duplicated).get_many(&[*id])?)
        }
        FragmentQuery::Rechunk { sizes, of_versions: true } => {
            let chunks = rechunk_version_sequences([updated.clone()], sizes.clone(), false)?;
            to_values(chunks.iter().map(|chunk| chunk.len()))
        }
        FragmentQuery::Rechunk { sizes, of_versions: false } => {
            let chunks = rechunk_sequences([(**row_ids).clone()], sizes.clone(), false)?;
            to_values(chunks.iter().map(|chunk| chunk.len()))
        }
    })
}

fn compute_row_offsets(table: &LineageTable, addresses: &[u64]) -> Result<Vec<Option<u64>>> {
    let (mut offsets, mut row_offset) = (HashMap::new(), 0);
    for fragment in &table.fragments {
        let deletion_vector = Some(fragment.deletions.clone());
        offsets.insert(fragment.id, FragmentRowOffset { row_offset, deletion_vector });
        row_offset += fragment.row_ids.len() - fragment.deletions.len() as u64;
    }
    Ok(compute_row_offset_array(&addresses.to_vec().into(), &offsets)?.iter().collect())
}

pub fn run_query(table: &LineageTable, query: &Query) -> Result<Vec<Option<u64>>> {
    let get_index = || table.index.as_ref().expect("a step has built the index");
    Ok(match query {
        Query::InFragment(index, query) => run_fragment_query(&table.fragments[*index], query)?,
        Query::Lookup(ids) => {
            to_address_values(ids.iter().map(|&id| get_index().get(id)).collect::<Result<_>>()?)
        }
        Query::LookupMany(ids) => to_address_values(get_index().get_many(ids)?),
        Query::LookupDuplicated { fragment, ids } => {
            let mut sources = list_index_sources(table, |_| true);
            sources.push(to_index_source(&table.fragments[*fragment]));
            to_address_values(RowIdIndex::new_reusing(&sources, Some(get_index()))?.get_many(ids)?)
        }
        Query::Reuse { retained_ids, added } => {
            let added = added.iter().map(|&index| to_index_source(&table.fragments[index]));
            let reused = get_index().try_reuse_fragments(retained_ids, &Vec::from_iter(added))?;
            vec![Some(reused.is_some().into())]
        }
        Query::Combine(count) => {
            vec![Some(RowIdIndex::try_combine(&vec![get_index(); *count])?.is_some().into())]
        }
        Query::SpilledMarkers => {
            let spilled = Some(RowDatasetVersionMeta::Column);
            let reloaded = reload_metadata(&spilled, &spilled)?;
            let markers = [reloaded.created_at_version_meta, reloaded.last_updated_at_version_meta];
            to_values(markers.map(|it| (it == spilled && load_versions(it).is_err()).into()))
        }
        Query::RowOffsets(addresses) => compute_row_offsets(table, addresses)?,
        Query::Build(source) => vec![Some(build_sequence(std::slice::from_ref(source))?.len())],
    })
}

pub const RANGE_BYTES: u64 = 16;
/// The fixed size of every segment other than a range.
pub const HEADER_BYTES: u64 = 24;
/// The size of a hole in the estimates of `from_slice` and of `reencode`.
pub const SLICE_HOLE_BYTES: u64 = 4;
pub const REENCODE_HOLE_BYTES: u64 = 2;

/// Applies the size estimates that Lance documents to the segments of `sequence`.
fn estimate_size(sequence: &RowIdSequence, hole_bytes: u64) -> u64 {
    let estimate_segment_size = |segment: &U64Segment| match segment {
        U64Segment::Range(_) => RANGE_BYTES,
        U64Segment::Ranges { runs, .. } => RANGE_BYTES * (runs.num_runs() as u64 + 1),
        U64Segment::RangeWithHoles { holes, .. } => HEADER_BYTES + hole_bytes * holes.len() as u64,
        U64Segment::RangeWithBitmap { bitmap, .. } => {
            HEADER_BYTES + bitmap.len().div_ceil(8) as u64
        }
        U64Segment::SortedArray(array) => HEADER_BYTES + 2 * array.len() as u64,
        U64Segment::Array(array) => HEADER_BYTES + 8 * array.len() as u64,
    };
    sequence.segments().iter().map(estimate_segment_size).sum()
}

pub fn estimate_slice_size(ids: &[u64]) -> u64 {
    estimate_size(&ids.into(), SLICE_HOLE_BYTES)
}

pub fn estimate_reencode_size(ids: &[u64]) -> u64 {
    estimate_size(&RowIdSequence::from(ids).reencode(), REENCODE_HOLE_BYTES)
}

/// Stores `ids` as ranges, and returns the widest gap within a segment that the decoder folds.
pub fn measure_folded_gap(ids: &[u64]) -> u64 {
    let mut ranges = RowIdSequence::new();
    ids.iter().for_each(|&id| ranges.extend((id..id + 1).into()));
    let mut max_gap = 0;
    for segment in read_row_ids(&write_row_ids(&ranges)).unwrap().segments() {
        let ids = Vec::from_iter(segment.iter());
        max_gap = ids.windows(2).map(|pair| pair[1] - pair[0] - 1).fold(max_gap, u64::max);
    }
    max_gap
}
