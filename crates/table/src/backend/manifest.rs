//! The fields of a table's manifest that pylance does not expose in every release.

use std::{collections::HashMap, fs, path::Path};

use itertools::Itertools;
use prost::Message;

use super::{Failure, FailureKind};

const STABLE_ROW_IDS_FLAG: u64 = 1 << 1;
const TAGGED_REUSE_INDEX_FLAG: u64 = 1 << 10;
/// A manifest file ends with the offset of its message, a format version and a magic number.
const FOOTER_BYTES: usize = 16;
/// Newer tables name a manifest `u64::MAX - version`, padded to this many digits.
const DESCENDING_DIGITS: usize = 20;
const LEGACY_FORMAT_VERSION: &str = "0.1";

#[derive(Clone, Message)]
pub struct Manifest {
    #[prost(message, repeated, tag = "1")]
    pub fields: Vec<ManifestField>,
    #[prost(uint64, tag = "3")]
    version: u64,
    /// The offset of the [`IndexSection`] in the manifest file.
    #[prost(uint64, optional, tag = "6")]
    index_section: Option<u64>,
    #[prost(uint64, tag = "9")]
    reader_feature_flags: u64,
    #[prost(message, optional, tag = "13")]
    writer: Option<VersionMessage>,
    #[prost(message, optional, tag = "15")]
    data_format: Option<VersionMessage>,
    #[prost(message, repeated, tag = "18")]
    pub bases: Vec<BasePath>,
    #[prost(string, optional, tag = "20")]
    pub branch: Option<String>,
}

#[derive(Clone, Message)]
pub struct ManifestField {
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(int32, tag = "3")]
    pub id: i32,
    /// Negative for a top-level column.
    #[prost(int32, tag = "4")]
    pub parent_id: i32,
    /// Such as `string`, `list.struct` or `fixed_size_list:float:128`.
    #[prost(string, tag = "5")]
    pub logical_type: String,
    #[prost(map = "string, bytes", tag = "10")]
    metadata: HashMap<String, Vec<u8>>,
}

impl ManifestField {
    pub fn is_vector(&self) -> bool {
        self.logical_type.starts_with("fixed_size_list:")
    }

    pub fn is_blob(&self) -> bool {
        self.metadata.contains_key("lance-encoding:blob")
            || self
                .metadata
                .get("ARROW:extension:name")
                .is_some_and(|name| name == b"lance.blob.v2")
    }
}

/// The common part of Lance's `WriterVersion` and `DataStorageFormat`.
#[derive(Clone, Message)]
struct VersionMessage {
    #[prost(string, tag = "2")]
    version: String,
}

#[derive(Clone, Message)]
pub struct BasePath {
    #[prost(uint32, tag = "1")]
    pub id: u32,
    #[prost(bool, tag = "3")]
    pub is_table: bool,
    #[prost(string, tag = "4")]
    pub path: String,
}

#[derive(Message)]
struct IndexSection {
    #[prost(message, repeated, tag = "1")]
    segments: Vec<IndexSectionEntry>,
}

#[derive(Message)]
struct IndexSectionEntry {
    #[prost(string, tag = "3")]
    name: String,
}

impl Manifest {
    /// Reads the latest manifest of the table in a local `directory`, without Lance.
    pub fn read_latest(directory: &Path) -> Option<Self> {
        let parse_version = |path: &Path| {
            let digits = path.file_name()?.to_str()?.strip_suffix(".manifest")?;
            let number: u64 = digits.parse().ok()?;
            Some(if digits.len() == DESCENDING_DIGITS { u64::MAX - number } else { number })
        };
        let entries = fs::read_dir(directory.join("_versions")).ok()?.flatten();
        let path = entries.map(|entry| entry.path()).max_by_key(|path| parse_version(path))?;
        Self::decode_file(&fs::read(path).ok()?)
    }

    fn decode_file(file: &[u8]) -> Option<Self> {
        let footer = file.last_chunk::<FOOTER_BYTES>()?;
        decode_message(file, u64::from_le_bytes(*footer.first_chunk()?))
    }

    /// Returns the name of its file in `_versions` under each of Lance's two naming schemes.
    pub fn get_file_names(&self) -> [String; 2] {
        let descending = format!("{:0DESCENDING_DIGITS$}.manifest", u64::MAX - self.version);
        [descending, format!("{}.manifest", self.version)]
    }

    /// Returns the release that wrote it, without any prerelease part.
    pub fn get_writer_release(&self) -> Option<semver::Version> {
        self.writer.as_ref()?.version.split(['-', '+']).next()?.parse().ok()
    }

    pub fn has_tagged_reuse_index(&self) -> bool {
        self.reader_feature_flags & TAGGED_REUSE_INDEX_FLAG != 0
    }

    pub fn has_stable_row_ids(&self) -> bool {
        self.reader_feature_flags & STABLE_ROW_IDS_FLAG != 0
    }

    /// Returns whether the data files have the legacy format. Old manifests name no format.
    pub fn is_legacy_format(&self) -> bool {
        self.data_format.as_ref().is_none_or(|format| format.version == LEGACY_FORMAT_VERSION)
    }

    /// Returns the fields from a top-level column down to the field `id`, or none if it was dropped.
    pub fn get_ancestry(&self, id: i32) -> Vec<ManifestField> {
        let find_field = |id: i32| self.fields.iter().find(|field| field.id == id);
        let ancestors = std::iter::successors(find_field(id), |field| find_field(field.parent_id));
        // A corrupt manifest may have a cycle.
        let mut fields: Vec<_> = ancestors.take(self.fields.len()).cloned().collect();
        fields.reverse();
        fields
    }
}

/// Returns the distinct index names in the contents of a manifest `file`.
pub fn decode_index_names(file: &[u8]) -> Result<Vec<String>, Failure> {
    let create_failure = || Failure {
        kind: FailureKind::Error,
        message: "cannot decode the index section of the manifest".to_owned(),
    };
    let Some(offset) = Manifest::decode_file(file).ok_or_else(create_failure)?.index_section else {
        return Ok(Vec::new());
    };
    let section: IndexSection = decode_message(file, offset).ok_or_else(create_failure)?;
    Ok(section.segments.into_iter().map(|segment| segment.name).unique().collect())
}

/// Decodes the length-prefixed message at `offset`.
fn decode_message<T: Message + Default>(file: &[u8], offset: u64) -> Option<T> {
    let (length, message) = file.get(usize::try_from(offset).ok()?..)?.split_first_chunk()?;
    T::decode(message.get(..u32::from_le_bytes(*length) as usize)?).ok()
}
