//! The kinds of index, and their properties.

use serde::{Deserialize, Serialize};

/// A kind of index.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum IndexKind {
    Btree,
    Bitmap,
    ZoneMap,
    BloomFilter,
    LabelList,
    Ngram,
    Fm,
    /// A BTree over one key of a JSON column.
    Json,
    Rtree,
    Inverted,
    IvfFlat,
    IvfPq,
    IvfSq,
    IvfRq,
    IvfHnswFlat,
    IvfHnswPq,
    IvfHnswSq,
}

/// The queries that a kind of index serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexFamily {
    /// Equality, and for most kinds also ranges.
    Comparison,
    LabelList,
    Substring,
    Spatial,
    FullText,
    Vector,
}

/// How the result of a search may differ from that of a scan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Accuracy {
    /// A graph search may miss rows.
    pub may_miss: bool,
    /// Distances are estimates, unless the search refines them.
    pub is_quantized: bool,
}

impl IndexKind {
    /// Returns the `index_type` that Lance accepts.
    pub fn get_lance_name(self) -> &'static str {
        match self {
            Self::Btree => "btree",
            Self::Bitmap => "bitmap",
            Self::ZoneMap => "zonemap",
            Self::BloomFilter => "bloomfilter",
            Self::LabelList => "labellist",
            Self::Ngram => "ngram",
            Self::Fm => "fm",
            Self::Json => "json",
            Self::Rtree => "rtree",
            Self::Inverted => "INVERTED",
            Self::IvfFlat => "IVF_FLAT",
            Self::IvfPq => "IVF_PQ",
            Self::IvfSq => "IVF_SQ",
            Self::IvfRq => "IVF_RQ",
            Self::IvfHnswFlat => "IVF_HNSW_FLAT",
            Self::IvfHnswPq => "IVF_HNSW_PQ",
            Self::IvfHnswSq => "IVF_HNSW_SQ",
        }
    }

    /// Returns the name of a scalar kind that pylance builds without an `IndexConfig`.
    pub fn get_built_in_name(self) -> Option<&'static str> {
        match self {
            Self::Btree => Some("BTREE"),
            Self::Bitmap => Some("BITMAP"),
            Self::ZoneMap => Some("ZONEMAP"),
            Self::BloomFilter => Some("BLOOMFILTER"),
            Self::LabelList => Some("LABEL_LIST"),
            Self::Ngram => Some("NGRAM"),
            _ => None,
        }
    }

    pub fn get_family(self) -> IndexFamily {
        match self {
            Self::Btree | Self::Bitmap | Self::ZoneMap | Self::BloomFilter | Self::Json => {
                IndexFamily::Comparison
            }
            Self::LabelList => IndexFamily::LabelList,
            Self::Ngram | Self::Fm => IndexFamily::Substring,
            Self::Rtree => IndexFamily::Spatial,
            Self::Inverted => IndexFamily::FullText,
            Self::IvfFlat
            | Self::IvfPq
            | Self::IvfSq
            | Self::IvfRq
            | Self::IvfHnswFlat
            | Self::IvfHnswPq
            | Self::IvfHnswSq => IndexFamily::Vector,
        }
    }

    pub fn uses_product_quantizer(self) -> bool {
        matches!(self, Self::IvfPq | Self::IvfHnswPq)
    }

    /// Whether it serves comparisons of whole scalar values.
    pub fn indexes_scalars(self) -> bool {
        self.get_family() == IndexFamily::Comparison && self != Self::Json
    }

    pub fn get_accuracy(self) -> Accuracy {
        use IndexKind::*;
        Accuracy {
            may_miss: matches!(self, IvfHnswFlat | IvfHnswPq | IvfHnswSq),
            is_quantized: matches!(self, IvfPq | IvfSq | IvfRq | IvfHnswPq | IvfHnswSq),
        }
    }

    /// Whether Lance can move its entries to new addresses. The other kinds need a rebuild.
    pub fn can_be_remapped(self) -> bool {
        !matches!(self, Self::ZoneMap | Self::BloomFilter | Self::Fm | Self::Rtree)
    }

    /// Returns the parameter for the rows per page or zone, if the kind has one.
    pub fn get_page_size_parameter(self) -> Option<&'static str> {
        match self {
            Self::Btree => Some("zone_size"),
            Self::ZoneMap => Some("rows_per_zone"),
            Self::BloomFilter => Some("number_of_items"),
            Self::Rtree => Some("page_size"),
            _ => None,
        }
    }

    /// Whether a query `plan` uses this kind's index called `name`.
    pub fn is_in_plan(self, name: &str, plan: &str) -> bool {
        let marker = match self.get_family() {
            IndexFamily::FullText => {
                return plan.contains(" MatchQuery") || plan.contains("PhraseQuery");
            }
            IndexFamily::Vector => format!("ANNSubIndex: name={name}"),
            _ => format!("]@{name}"),
        };
        let is_whole_name = |(start, _)| {
            !plan[start + marker.len()..].starts_with(|c: char| c.is_alphanumeric() || c == '_')
        };
        plan.match_indices(&marker).any(is_whole_name)
    }
}
