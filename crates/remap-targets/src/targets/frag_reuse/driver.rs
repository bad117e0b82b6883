//! Every call that the target makes into Lance. Reproducers copy these items, so this file must not
//! import from this crate.

use std::{collections::HashMap, sync::Arc};

use arrow_array::{Array, ArrayRef, RecordBatch, UInt64Array, cast::AsArray, types::UInt64Type};
use futures::FutureExt;
use lance_core::utils::fragment_reuse::{MappingReader, OrderedCompactionMapping};
use lance_core::{Result, deepsize::DeepSizeOf};
use lance_select::RowAddrTreeMap;
use lance_table::format::pb::{self, fragment_reuse_index_details::*};
use lance_table::format::{DeletionFile, DeletionFileType, Fragment, IndexMetadata};
use lance_table::system_index::frag_reuse::{ledger::FragReuseLedger, *};
use prost::Message;
use roaring::{RoaringBitmap, RoaringTreemap};

pub fn build_group(
    survivors: &RoaringTreemap,
    old: &[(u32, u32)],
    new: &[(u32, u32)],
) -> FragReuseGroup {
    let counts: HashMap<_, _> = survivors.bitmaps().map(|(id, rows)| (id, rows.len())).collect();
    let digest = |&(id, rows): &(u32, u32), live_rows: u64| {
        let deleted = rows as usize - live_rows as usize;
        let deletion_file = (deleted > 0).then_some(DeletionFile {
            read_version: 1,
            id: 1,
            file_type: DeletionFileType::Bitmap,
            num_deleted_rows: Some(deleted),
            base_id: None,
            path: None,
            inline: None,
        });
        let physical_rows = Some(rows as usize);
        FragDigest::from(&Fragment { physical_rows, deletion_file, ..Fragment::new(id.into()) })
    };
    let mut changed_row_addrs = Vec::new();
    survivors.serialize_into(&mut changed_row_addrs).unwrap();
    let old_frags =
        old.iter().map(|old| digest(old, counts.get(&old.0).copied().unwrap_or(0))).collect();
    let new_frags = new.iter().map(|new| digest(new, new.1.into())).collect();
    FragReuseGroup { changed_row_addrs, old_frags, new_frags }
}

/// Builds the stored message. The versions are passed newest first, so that the encoder must sort them.
pub fn build_content(versions: Vec<Vec<FragReuseGroup>>) -> InlineContent {
    let version = |(groups, dataset_version)| FragReuseVersion { dataset_version, groups };
    let mut versions: Vec<_> = versions.into_iter().zip(1..).map(version).collect();
    versions.reverse();
    InlineContent::from(&FragReuseIndexDetails { versions })
}

/// Converts the groups of a history to tagged transitions.
pub fn convert_to_transitions(content: InlineContent) -> Vec<Transition> {
    let transition = |Group { changed_row_addrs, old_fragments, new_fragments }| Transition {
        sources: old_fragments,
        destinations: new_fragments,
        mapping: Some(transition::Mapping::OrderedCompaction(OrderedCompaction {
            changed_row_addrs,
        })),
    };
    content.legacy_versions.into_iter().flat_map(|version| version.groups).map(transition).collect()
}

pub fn decode_details(bytes: &[u8]) -> Result<FragReuseIndexDetails> {
    InlineContent::decode(bytes)?.try_into()
}

pub enum ReuseIndex {
    Compact(CompactFragReuseIndex),
    Materialized(FragReuseIndex),
}

pub fn build_compact_index(bytes: &[u8]) -> Result<ReuseIndex> {
    Ok(ReuseIndex::Compact(CompactFragReuseIndex::try_new(
        Default::default(),
        decode_details(bytes)?,
    )?))
}

/// Builds an index of only the version at `version_index`.
pub fn build_single_version_index(bytes: &[u8], version_index: usize) -> Result<ReuseIndex> {
    let versions = vec![decode_details(bytes)?.versions.swap_remove(version_index)];
    let index =
        CompactFragReuseIndex::try_new(Default::default(), FragReuseIndexDetails { versions });
    Ok(ReuseIndex::Compact(index?))
}

pub fn build_materialized_index(
    bytes: &[u8],
    maps: &[Vec<(u64, Option<u64>)>],
    in_compact_index: bool,
) -> Result<ReuseIndex> {
    let maps = maps.iter().map(|entries| entries.iter().copied().collect()).collect();
    Ok(match in_compact_index {
        true => ReuseIndex::Compact(CompactFragReuseIndex::from_row_id_maps(
            Default::default(),
            maps,
            decode_details(bytes)?,
        )),
        false => ReuseIndex::Materialized(FragReuseIndex::new(
            Default::default(),
            maps,
            decode_details(bytes)?,
        )),
    })
}

/// Calls a method on either index type. They have the same methods, but share no trait.
macro_rules! call {
    ($index:ident.$($call:tt)*) => {
        match $index {
            ReuseIndex::Compact(index) => index.$($call)*,
            ReuseIndex::Materialized(index) => index.$($call)*,
        }
    };
}

/// Remaps `batch` with the method called `method`. The methods on sets return sorted, unique addresses.
pub fn remap_batch(index: &ReuseIndex, method: &str, batch: &[Option<u64>]) -> Vec<Option<u64>> {
    let live_rows = || batch.iter().flatten().copied();
    let mut result = batch.to_vec();
    match method {
        "remap_row_id" => result
            .iter_mut()
            .for_each(|entry| *entry = entry.and_then(|raw| call!(index.remap_row_id(raw)))),
        "remap_row_ids_in_place" => call!(index.remap_row_ids_in_place(&mut result)),
        "remap_row_ids_array" => {
            // A slice of a longer array, so that its offset is not zero.
            let padded = UInt64Array::from_iter([None].iter().chain(batch));
            let array = Arc::new(padded.slice(1, batch.len()));
            result = call!(index.remap_row_ids_array(array)).iter().collect();
        }
        "remap_row_ids_record_batch" => {
            let positions = (0..batch.len() as u64).filter(|&row| batch[row as usize].is_some());
            let column = |values: Vec<u64>| Arc::new(UInt64Array::from(values)) as ArrayRef;
            let mut columns = [
                ("address", column(live_rows().collect())),
                ("position", column(positions.collect())),
            ];
            let address_column = batch.len() % 2;
            columns.swap(0, address_column);
            let rows = RecordBatch::try_from_iter(columns).unwrap();
            let rows = call!(index.remap_row_ids_record_batch(rows, address_column)).unwrap();
            let values = |name: &str| rows[name].as_primitive::<UInt64Type>().values().to_vec();
            assert!(
                values("position").is_sorted_by(|a, b| a < b) && rows["address"].null_count() == 0
            );
            result.fill(None);
            for (row, address) in std::iter::zip(values("position"), values("address")) {
                result[row as usize] = Some(address);
            }
        }
        "remap_row_ids_roaring_tree_map" => {
            result = call!(index.remap_row_ids_roaring_tree_map(&live_rows().collect()))
                .iter()
                .map(Some)
                .collect();
        }
        _ => {
            let set = call!(index.remap_row_addrs_tree_map(&live_rows().collect()));
            result = set.row_addrs().unwrap().map(|address| Some(address.into())).collect();
        }
    }
    result
}

/// Remaps a null row id, whose slot holds `slot_value`, with the method called `method`.
pub fn remap_null_id(index: &ReuseIndex, method: &str, slot_value: u64) -> Vec<Option<u64>> {
    let ids: ArrayRef =
        Arc::new(UInt64Array::new(vec![slot_value].into(), Some(vec![false].into())));
    if method == "remap_row_ids_array" {
        return call!(index.remap_row_ids_array(ids)).iter().collect();
    }
    let values: ArrayRef = Arc::new(UInt64Array::from(vec![7]));
    let rows = RecordBatch::try_from_iter([("id", ids), ("value", values)]).unwrap();
    let rows = call!(index.remap_row_ids_record_batch(rows, 0));
    rows.map_or(Vec::new(), |rows| rows["id"].as_primitive::<UInt64Type>().iter().collect())
}

/// Remaps the set that selects all of `fragment`, and returns whether the result contains `address`.
pub fn remapped_fragment_contains(index: &ReuseIndex, fragment: u32, address: u64) -> bool {
    let mut set = RowAddrTreeMap::new();
    set.insert_fragment(fragment);
    lance_select::RowAddrMask::from_allowed(call!(index.remap_row_addrs_tree_map(&set)))
        .selected(address)
}

pub fn remap_coverage(index: &ReuseIndex, covered: &[u32]) -> RoaringBitmap {
    let mut bitmap = covered.iter().collect();
    call!(index.remap_fragment_bitmap(&mut bitmap)).unwrap();
    bitmap
}

pub fn is_index_empty(index: &ReuseIndex) -> bool {
    if let ReuseIndex::Compact(index) = index {
        assert_eq!(index.row_addr_remap().is_empty(), index.is_empty());
    }
    call!(index.is_empty())
}

pub fn get_index_size(index: &ReuseIndex) -> usize {
    call!(index.deep_size_of())
}

/// Lists each version's number, old ids, new ids and set of new ids, and finally the set of all new ids.
pub fn list_fragment_ids(bytes: &[u8]) -> Vec<Vec<u64>> {
    let details = decode_details(bytes).unwrap();
    assert!(InlineContent::from(&details).encode_to_vec() == bytes, "a trip changes the history");
    let ids = |set: RoaringBitmap| set.iter().map(u64::from).collect();
    let lists = details.versions.iter().flat_map(|version| {
        let (old, new) = (version.old_frag_ids(), version.new_frag_ids());
        [vec![version.dataset_version], old, new, ids(version.new_frag_bitmap())]
    });
    lists.chain([ids(details.new_frag_bitmap())]).collect()
}

/// A history's index entry. If it has a `file`, it is passed to the decoder that can read one.
#[derive(Debug)]
pub struct StoredHistory {
    pub index_version: i32,
    pub type_url: String,
    pub value: Vec<u8>,
    pub file: Option<Vec<u8>>,
}

pub fn encode_field(tag: u32, message: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::bytes::encode(tag, &message.to_vec(), &mut bytes);
    bytes
}

pub fn store_inline(content: &[u8], index_version: i32) -> StoredHistory {
    let type_url = <pb::FragmentReuseIndexDetails as prost::Name>::type_url();
    StoredHistory { index_version, type_url, value: encode_field(1, content), file: None }
}

pub fn decode_ledger(stored: &StoredHistory) -> Result<FragReuseLedger> {
    let details =
        prost_types::Any { type_url: stored.type_url.clone(), value: stored.value.clone() };
    for name in [FRAG_REUSE_INDEX_NAME, "other"] {
        let is_history = name != "other" && stored.type_url.ends_with("Details");
        assert_eq!(
            is_frag_reuse_index_entry(&build_index_metadata(name, &stored.type_url)),
            is_history
        );
    }
    let Some(file) = stored.file.clone() else {
        return Ok(FragReuseLedger::decode_inline(stored.index_version, &details)?.unwrap());
    };
    if !file.is_empty() {
        let inline = FragReuseLedger::decode_inline(stored.index_version, &details);
        assert!(!matches!(inline, Ok(Some(_))), "an external history is decoded without its file");
    }
    let read = |_| async { Ok(file.into()) };
    FragReuseLedger::decode(stored.index_version, &details, read).now_or_never().unwrap()
}

fn build_index_metadata(name: &str, type_url: &str) -> IndexMetadata {
    let details = prost_types::Any { type_url: type_url.into(), value: Vec::new() };
    let (uuid, index_details) = (Some(pb::Uuid { uuid: vec![0; 16] }), Some(details));
    pb::IndexMetadata { uuid, name: name.into(), index_details, ..Default::default() }
        .try_into()
        .unwrap()
}

/// A transition. Each fragment is its id, its physical row count and its deleted row count.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TransitionSummary {
    pub sources: Vec<[u64; 3]>,
    pub destinations: Vec<[u64; 3]>,
    pub legacy_version: Option<u64>,
    pub partitioned: bool,
    /// Whether its fingerprint equals that of the only transition of the reference history.
    pub matches_reference: bool,
}

/// Returns whether the ledger is incomplete, and its sorted transitions. Panics if a lookup by fragment
/// id disagrees with them. `reference` is an encoded history with one group.
pub fn summarize_ledger(
    decoded: &FragReuseLedger,
    reference: &[u8],
) -> (bool, Vec<TransitionSummary>) {
    let reference = decode_ledger(&store_inline(reference, 0)).unwrap();
    let (mut consumers, mut producers) = (HashMap::new(), HashMap::new());
    let mut summaries = Vec::new();
    let to_numbers =
        |digest: &FragmentDigest| [digest.id, digest.physical_rows, digest.num_deleted_rows];
    for (index, transition) in decoded.transitions().iter().enumerate() {
        consumers.extend(transition.sources().iter().map(|digest| (digest.id as u32, index)));
        producers.extend(transition.destinations().iter().map(|digest| (digest.id as u32, index)));
        summaries.push(TransitionSummary {
            sources: transition.sources().iter().map(to_numbers).collect(),
            destinations: transition.destinations().iter().map(to_numbers).collect(),
            legacy_version: transition.legacy_dataset_version(),
            partitioned: matches!(transition.mapping(), ledger::Mapping::StablePartition(_)),
            matches_reference: reference.transitions()[0].fingerprint() == transition.fingerprint(),
        });
    }
    // The adjacent id is often in no transition, which checks negative lookups.
    for id in consumers.keys().chain(producers.keys()).flat_map(|&id| [id, id ^ 1]) {
        let (consumer, producer) = (consumers.get(&id).copied(), producers.get(&id).copied());
        let is_consistent = decoded.consumer(id) == consumer
            && decoded.producer(id) == producer
            && decoded.contains_fragment(id) == (consumer.is_some() || producer.is_some());
        assert!(is_consistent, "a lookup by fragment disagrees with the transitions");
    }
    summaries.sort();
    (decoded.has_unsupported_transitions(), summaries)
}

/// Translates `address` through each transition that consumes its fragment. `None` is a deleted row.
pub fn translate_address(ledger: &FragReuseLedger, mut address: u64) -> Option<u64> {
    let mut min_index = 0;
    while let Some(position) = ledger.consumer((address >> 32) as u32) {
        assert!(position >= min_index, "a consumer is listed before its producer");
        let ledger::Mapping::OrderedCompaction(remap) = ledger.transitions()[position].mapping()
        else {
            break;
        };
        let reader = OrderedCompactionMapping::new(remap.clone());
        // The reader rejects an address past the end of the fragment, which is then unchanged.
        let Ok(moved) = reader.remap_row_id(address).now_or_never().unwrap() else { break };
        assert_eq!(reader.remap_row_ids(&[address]).now_or_never().unwrap().unwrap(), [moved]);
        (address, min_index) = (moved?, position + 1);
        assert_eq!(ledger.producer((address >> 32) as u32), Some(position));
    }
    Some(address)
}
