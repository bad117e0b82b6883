//! Every call that the target makes into Lance. Reproducers copy these items, so this file must not
//! import from this crate.

use lance_core::Result;
use lance_table::format::IndexMetadata;
use lance_table::format::pb::{self, fragment_reuse_index_details::*};
use lance_table::system_index::frag_reuse::{FRAG_REUSE_INDEX_NAME, retention::*};
use prost::Message;

/// A record of a tagged fragment reuse index. A rewrite is its old and its new fragment ids.
#[derive(Clone, Debug)]
pub enum StoredRecord {
    LegacyVersion { dataset_version: u64, rewrites: Vec<(Vec<u32>, Vec<u32>)> },
    TaggedTransition((Vec<u32>, Vec<u32>)),
}

#[derive(Clone, Debug)]
pub struct StoredSegment {
    /// The number of its logical index, or `None` for a system index.
    pub index: Option<u8>,
    pub dataset_version: u64,
    pub fragments: Option<Vec<u32>>,
    pub is_usable: bool,
}

#[derive(Clone, Debug)]
pub struct StoredTable {
    pub records: Vec<StoredRecord>,
    pub segments: Vec<StoredSegment>,
    pub live_fragments: Vec<u32>,
}

/// Each variant describes its result.
#[derive(Clone, Debug)]
pub enum Query {
    /// Whether each record is retained.
    Retention,
    /// The number of records, after these bytes are appended to them.
    Split(Vec<u8>),
}

fn encode_record(record: &StoredRecord) -> Vec<u8> {
    let to_digests = |ids: &[u32]| {
        let to_digest =
            |&id: &u32| FragmentDigest { id: id.into(), physical_rows: 1, num_deleted_rows: 0 };
        ids.iter().map(to_digest).collect()
    };
    let mut content = InlineContent::default();
    match record {
        StoredRecord::LegacyVersion { dataset_version, rewrites } => {
            let groups = rewrites.iter().map(|(old, new)| Group {
                changed_row_addrs: Vec::new(),
                old_fragments: to_digests(old),
                new_fragments: to_digests(new),
            });
            content
                .legacy_versions
                .push(Version { dataset_version: *dataset_version, groups: groups.collect() });
        }
        StoredRecord::TaggedTransition((old, new)) => {
            content.transitions.push(Transition {
                sources: to_digests(old),
                destinations: to_digests(new),
                mapping: None,
            });
        }
    }
    content.encode_to_vec()
}

/// An unusable segment has the index version 1.
fn create_metadata(segment: &StoredSegment) -> Result<IndexMetadata> {
    let name =
        segment.index.map_or(FRAG_REUSE_INDEX_NAME.to_owned(), |index| format!("index_{index}"));
    let uuid = Some(pb::Uuid { uuid: vec![0; 16] });
    Ok(IndexMetadata {
        dataset_version: segment.dataset_version,
        fragment_bitmap: segment.fragments.as_ref().map(|ids| ids.iter().collect()),
        index_version: (!segment.is_usable).into(),
        ..pb::IndexMetadata { uuid, name, ..Default::default() }.try_into()?
    })
}

pub fn run_query(table: &StoredTable, query: &Query) -> Result<Vec<Option<u64>>> {
    let records = Vec::from_iter(table.records.iter().map(encode_record));
    if let Query::Split(suffix) = query {
        let elements = split_trim_elements(&[&records.concat()[..], suffix].concat())?;
        assert_eq!(Vec::from_iter(elements.iter().map(|element| element.raw.clone())), records);
        return Ok(vec![Some(elements.len() as u64)]);
    }
    let elements = split_trim_elements(&records.concat())?;
    let segments = table.segments.iter().map(create_metadata).collect::<Result<Vec<_>>>()?;
    let live_fragments = table.live_fragments.iter().collect();
    let is_usable = |segment: &IndexMetadata| segment.index_version == 0;
    let retained = compute_tagged_retention(&elements, &segments, &live_fragments, is_usable);
    Ok(retained.into_iter().map(|is_retained| Some(is_retained.into())).collect())
}
