//! An index of the audited table: its kind, its column and its files.

use itertools::Itertools;
use roaring::RoaringBitmap;
use serde_json::Value;
use strum::VariantArray;
use table::{
    backend::{
        Failure,
        inspect::{Footer, IndexInfo, IndexOptions, Inspector, Overview, SegmentInfo},
        manifest::ManifestField,
    },
    cells::quote_identifier,
    index::{IndexFamily, IndexKind},
};

pub const FRAGMENT_REUSE_INDEX: &str = "__lance_frag_reuse";
const WRITE_AHEAD_LOG_INDEX: &str = "__lance_mem_wal";

pub const BTREE_PAGES_FILE: &str = "page_data.lance";
pub const BTREE_LOOKUP_FILE: &str = "page_lookup.lance";
pub const BITMAP_FILE: &str = "bitmap_page_lookup.lance";
pub const NGRAM_POSTINGS_FILE: &str = "ngram_postings.lance";
pub const ZONE_MAP_FILE: &str = "zonemap.lance";
pub const BLOOM_FILTER_FILE: &str = "bloomfilter.lance";
pub const TOKENS_FILE: &str = "tokens.lance";
const VECTOR_FILES: [&str; 2] = ["index.idx", "auxiliary.idx"];

pub struct AuditedIndex {
    pub name: String,
    /// Lance's name for the index type, such as `BTree`.
    pub type_name: String,
    /// `None` for a kind that the audit does not support.
    pub kind: Option<IndexKind>,
    /// The fields from the top-level column down to the indexed one. Empty if it was dropped.
    pub field_path: Vec<ManifestField>,
    pub details: Value,
    pub segments: Vec<IndexSegment>,
    /// The ids of the live fragments that the index covers.
    pub covered_fragments: RoaringBitmap,
}

pub struct IndexSegment {
    pub info: SegmentInfo,
    /// Whether it covers a live fragment. Queries open no other segment.
    pub is_live: bool,
    pub files: Vec<IndexFile>,
}

pub struct IndexFile {
    pub name: String,
    /// pylance cannot read the footer of a legacy-format file, though Lance can query it.
    pub footer: Result<Footer, Failure>,
}

/// Returns whether Lance maintains the index `name` for its own use.
pub fn is_system_index(name: &str) -> bool {
    [FRAGMENT_REUSE_INDEX, WRITE_AHEAD_LOG_INDEX].contains(&name)
}

pub fn find_reuse_index(table: &Overview) -> Option<&IndexInfo> {
    table.indexes.iter().find(|index| index.name == FRAGMENT_REUSE_INDEX)
}

/// Formats a field path as Lance's `column` parameters expect it: quoted only where necessary.
pub fn format_column_path(names: &[&str]) -> String {
    let format_name = |name: &&str| {
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || c == '_');
        if is_plain { (*name).to_owned() } else { quote_identifier(name) }
    };
    names.iter().map(format_name).join(".")
}

/// Returns whether values of this `logical_type` take a few bytes each.
pub fn is_fixed_width(logical_type: &str) -> bool {
    let prefixes = ["int", "uint", "float", "double", "bool", "date", "time", "dur", "dec"];
    prefixes.iter().any(|prefix| logical_type.starts_with(prefix))
}

impl AuditedIndex {
    /// Lists the user's indexes without their files: see [`Self::load_files`].
    pub fn list_all(table: &Overview) -> Vec<Self> {
        let infos = table.indexes.iter().filter(|info| !is_system_index(&info.name));
        infos.map(|info| Self::new(info, table)).collect()
    }

    fn new(info: &IndexInfo, table: &Overview) -> Self {
        let live_ids: RoaringBitmap = table.fragments.iter().map(|fragment| fragment.id).collect();
        let message_name = info.type_url.rsplit('.').next().unwrap_or_default();
        let type_name = message_name.trim_end_matches("IndexDetails");
        let segments = info.segments.iter().map(|info| IndexSegment {
            info: info.clone(),
            is_live: info.fragments.iter().any(|&id| live_ids.contains(id)),
            files: Vec::new(),
        });
        let claimed_ids = info.segments.iter().flat_map(|segment| &segment.fragments);
        let field_path = info.field_ids.first().map(|&id| table.manifest.get_ancestry(id));
        Self {
            name: info.name.clone(),
            type_name: if type_name.is_empty() { "unknown" } else { type_name }.to_owned(),
            kind: parse_kind(type_name),
            field_path: field_path.unwrap_or_default(),
            details: info.details.clone(),
            segments: segments.collect(),
            covered_fragments: claimed_ids.collect::<RoaringBitmap>() & &live_ids,
        }
    }

    /// Lists the files and reads their footers, which alone record the kind of a vector index.
    pub fn load_files(&mut self, inspector: &mut dyn Inspector) -> Result<(), Failure> {
        for segment in &mut self.segments {
            let mut names = inspector.list_index_files(&segment.info)?;
            names.retain(|name| name.ends_with(".lance") || name.ends_with(".idx"));
            // Sorts part 2 before part 10.
            names.sort_by_key(|name| (name.len(), name.clone()));
            for name in names {
                let footer = inspector.read_footer(&segment.info, &name);
                segment.files.push(IndexFile { name, footer });
            }
        }
        if let Some(name) = self.get_footer_value("lance:index")["type"].as_str() {
            (self.kind, self.type_name) = (parse_kind(name), name.to_owned());
        }
        Ok(())
    }

    /// Describes a file that this kind of index requires and a segment lacks.
    pub fn find_missing_file(&self) -> Option<String> {
        use IndexKind::*;
        let suffixes: &[&str] = match self.kind {
            Some(Btree) => &[BTREE_PAGES_FILE, BTREE_LOOKUP_FILE],
            Some(Bitmap | LabelList) => &[BITMAP_FILE],
            Some(Ngram) => &[NGRAM_POSTINGS_FILE],
            Some(ZoneMap) => &[ZONE_MAP_FILE],
            Some(BloomFilter) => &[BLOOM_FILTER_FILE],
            Some(kind) if kind.get_family() == IndexFamily::Vector => &VECTOR_FILES,
            // An index that was built on no rows may have no files.
            _ if self.covered_fragments.is_empty() => &[],
            _ => &[""],
        };
        let mut required = self.segments.iter().cartesian_product(suffixes);
        let (segment, suffix) = required.find(|(it, suffix)| it.find_files(suffix).is_empty())?;
        let file = if suffix.is_empty() { "every file" } else { suffix };
        Some(format!("{file} of segment {} is missing", segment.info.uuid))
    }

    pub fn find_unreadable_file(&self) -> Option<(&str, &Failure)> {
        let mut files = self.segments.iter().flat_map(|segment| &segment.files);
        files.find_map(|file| Some((&*file.name, file.footer.as_ref().err()?)))
    }

    pub fn has_file(&self, name: &str) -> bool {
        self.segments.iter().any(|segment| !segment.find_files(name).is_empty())
    }

    /// Returns the JSON under `key` in the footer metadata of any file, or null.
    pub fn get_footer_value(&self, key: &str) -> Value {
        let files = self.segments.iter().flat_map(|segment| &segment.files);
        let mut values = files.filter_map(|file| file.footer.as_ref().ok()?.metadata.get(key));
        values.find_map(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    /// Returns the options that a full-text index was built with.
    pub fn get_text_options(&self) -> IndexOptions {
        let stored = self.get_footer_value("params");
        let mut options =
            stored.as_object().or(self.details.as_object()).cloned().unwrap_or_default();
        // pylance takes the first as an enum, and infers the second from the column type.
        options.retain(|name, _| !["document_granularity", "lance_tokenizer"].contains(&&**name));
        options
    }

    /// Returns whether a full-text search returns one hit per list element.
    pub fn is_per_element(&self) -> bool {
        self.details["document_granularity"] == "list_element"
    }

    /// Returns the distance metric of a vector index.
    pub fn get_metric(&self) -> String {
        self.get_footer_value("lance:index")["distance_type"].as_str().unwrap_or("l2").to_owned()
    }

    /// Counts the partitions of a vector index. These footer values have one entry per partition.
    pub fn count_partitions(&self) -> Option<usize> {
        let count = |key| self.get_footer_value(key).as_array().map(Vec::len);
        count("lance:hnsw").or_else(|| count("lance:flat"))
    }

    /// Returns the names along `field_path`, without those of list items.
    pub fn get_field_names(&self) -> Vec<&str> {
        let is_list = |field: &ManifestField| {
            field.logical_type.trim_start_matches("large_").starts_with("list")
        };
        let pairs = self.field_path.iter().tuple_windows();
        let children = pairs.filter(|(parent, _)| !is_list(parent)).map(|(_, child)| child);
        self.field_path.first().into_iter().chain(children).map(|field| &*field.name).collect()
    }

    pub fn get_column_path(&self) -> String {
        format_column_path(&self.get_field_names())
    }

    /// Returns the indexed field as a SQL expression.
    pub fn get_operand(&self) -> String {
        self.get_field_names().into_iter().map(quote_identifier).join(".")
    }

    pub fn get_logical_type(&self) -> &str {
        self.field_path.last().map_or("", |field| &field.logical_type)
    }

    pub fn get_family(&self) -> Option<IndexFamily> {
        // With too few rows to train a vector index, Lance stores only its definition.
        let is_untrained = self.type_name == "Vector" && self.covered_fragments.is_empty();
        self.kind.map(IndexKind::get_family).or(is_untrained.then_some(IndexFamily::Vector))
    }

    pub fn is_in_plan(&self, plan: &str) -> bool {
        self.kind.is_some_and(|kind| kind.is_in_plan(&self.name, plan))
    }

    pub fn covers_all_fragments(&self, table: &Overview) -> bool {
        self.covered_fragments.len() == table.fragments.len() as u64
    }
}

impl IndexSegment {
    /// Returns the file `name` or else its parts. Parts may remain after they have been merged.
    pub fn find_files(&self, name: &str) -> Vec<&IndexFile> {
        match self.files.iter().find(|file| file.name == name) {
            Some(file) => vec![file],
            None => self.files.iter().filter(|file| file.name.ends_with(name)).collect(),
        }
    }
}

fn parse_kind(name: &str) -> Option<IndexKind> {
    IndexKind::VARIANTS
        .iter()
        .copied()
        .find(|kind| kind.get_lance_name().eq_ignore_ascii_case(name))
}
