//! Reads of a table's metadata, all through the reader handle.

use table::{
    Scan,
    backend::{Call, Handle, ResultShape},
};

use super::Read;

const DESCRIBE_LAYOUT: &str = "\
def describe_layout(ds):
    fragments = [dict(id=f.fragment_id, physical_rows=f.physical_rows) for f in ds.get_fragments()]
    indexes = [i for i in ds.describe_indices() if not i.name.startswith(\"__\")]
    segments = [dict(index=i.name, uuid=s.uuid, fragments=list(s.fragment_ids)) for i in indexes for s in i.segments]
    return dict(columns=ds.schema.names, fragments=fragments, segments=segments)";

const LIST_COLUMNS: &str = "\
def list_columns(ds):
    return list(enumerate(ds.schema.names))";

const LIST_FRAGMENTS: &str = "\
def list_fragments(ds):
    return [fragment.fragment_id for fragment in ds.get_fragments()]";

const LIST_INDEXES: &str = "\
def list_indexes(ds):
    return [index.name for index in ds.describe_indices()]";

const LIST_COVERED_FRAGMENTS: &str = "\
def list_covered_fragments(ds, name):
    return [f for i in ds.describe_indices() if i.name == name for s in i.segments for f in s.fragment_ids]";

const LIST_SEGMENT_VERSIONS: &str = "\
def list_segment_versions(ds, name):
    return [s.dataset_version_at_last_update for i in ds.describe_indices() if i.name == name for s in i.segments]";

const COUNT_SEGMENTS: &str = "\
def count_segments(ds, name):
    return sum(len(index.segments) for index in ds.describe_indices() if index.name == name)";

const COUNT_KEPT_SEGMENTS: &str = "\
def count_kept_segments(ds, name, version):
    old, new = ({s.uuid for i in d.describe_indices() if i.name == name for s in i.segments} for d in (ds.checkout_version(version), ds))
    return len(old & new)";

const LIST_VERSIONS: &str = "\
def list_versions(ds):
    return [version[\"version\"] for version in ds.versions()]";

const REMAP_ADDRESSES: &str = "\
def remap_addresses(ds, addresses):
    old = pa.array(addresses, pa.uint64())
    return list(zip(addresses, (ds.remap_row_addrs(old) or old).to_pylist()))";

const COUNT_REUSE_INDEX_VERSIONS: &str = "\
def count_frag_reuse_versions(ds):
    names = [index.name for index in ds.describe_indices() if index.name == \"__lance_frag_reuse\"]
    return sum(ds.stats.index_stats(name)[\"num_versions\"] for name in names)";

fn call_function(name: &'static str, definition: &'static str) -> Call {
    Call::function(name, definition).with_argument(Handle::Reader)
}

/// Returns one value, which deserializes to a `Layout`.
pub fn describe_layout() -> Read {
    Read { call: call_function("describe_layout", DESCRIBE_LAYOUT), shape: ResultShape::Scalar }
}

/// Returns the position and name of each column.
pub fn list_columns() -> Read {
    Read { call: call_function("list_columns", LIST_COLUMNS), shape: ResultShape::Tuples }
}

pub fn list_fragments() -> Read {
    Read { call: call_function("list_fragments", LIST_FRAGMENTS), shape: ResultShape::Values }
}

pub fn list_indexes() -> Read {
    Read { call: call_function("list_indexes", LIST_INDEXES), shape: ResultShape::Values }
}

pub fn list_covered_fragments(index: &str) -> Read {
    let call = call_function("list_covered_fragments", LIST_COVERED_FRAGMENTS).with_argument(index);
    Read { call, shape: ResultShape::Values }
}

/// Returns the table version from which each segment of `index` was built.
pub fn list_segment_versions(index: &str) -> Read {
    let call = call_function("list_segment_versions", LIST_SEGMENT_VERSIONS).with_argument(index);
    Read { call, shape: ResultShape::Values }
}

pub fn count_segments(index: &str) -> Read {
    let call = call_function("count_segments", COUNT_SEGMENTS).with_argument(index);
    Read { call, shape: ResultShape::Scalar }
}

/// Counts the segments of `index` that `version` already had.
pub fn count_kept_segments(index: &str, version: u64) -> Read {
    let call = call_function("count_kept_segments", COUNT_KEPT_SEGMENTS);
    Read { call: call.with_argument(index).with_argument(version), shape: ResultShape::Scalar }
}

pub fn list_versions() -> Read {
    Read { call: call_function("list_versions", LIST_VERSIONS), shape: ResultShape::Values }
}

/// Returns each address with its translation by the fragment reuse index, or with null if deleted.
pub fn remap_addresses(addresses: Vec<u64>) -> Read {
    let call = call_function("remap_addresses", REMAP_ADDRESSES).with_argument(addresses);
    Read { call, shape: ResultShape::Tuples }
}

/// Returns the number of versions in the fragment reuse index.
pub fn count_reuse_index_versions() -> Read {
    let call = call_function("count_frag_reuse_versions", COUNT_REUSE_INDEX_VERSIONS);
    Read { call, shape: ResultShape::Scalar }
}

pub fn get_version(handle: Handle) -> Read {
    let call = Call::global("getattr").with_argument(handle).with_argument("version");
    Read { call, shape: ResultShape::Scalar }
}

pub fn explain_plan(scan: Scan) -> Read {
    let call = Call::on(Handle::Reader, "scanner").with_argument(scan).chain("explain_plan");
    Read { call, shape: ResultShape::Scalar }
}

pub fn validate_table() -> Read {
    Read { call: Call::on(Handle::Reader, "validate"), shape: ResultShape::Scalar }
}
