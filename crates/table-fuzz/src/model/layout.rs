//! The columns, fragments and index segments that Lance lists for a version.

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Layout {
    pub columns: Vec<String>,
    /// In manifest order.
    pub fragments: Vec<Fragment>,
    /// System indexes, such as the fragment reuse index, are excluded.
    pub segments: Vec<Segment>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Fragment {
    pub id: u32,
    /// Includes deleted rows.
    pub physical_rows: u32,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Segment {
    /// The name of its index.
    pub index: String,
    pub uuid: String,
    /// The ids of the fragments that it covers.
    pub fragments: Vec<u32>,
}

impl Layout {
    pub fn list_segments(&self, index: &str) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(move |segment| segment.index == index)
    }

    pub fn has_index(&self, index: &str) -> bool {
        self.list_segments(index).next().is_some()
    }

    pub fn is_fragment_covered(&self, index: &str, fragment: u32) -> bool {
        self.list_segments(index).any(|segment| segment.fragments.contains(&fragment))
    }

    pub fn get_fragment(&self, id: u32) -> Option<&Fragment> {
        self.fragments.iter().find(|fragment| fragment.id == id)
    }

    pub fn has_fragment(&self, id: u32) -> bool {
        self.get_fragment(id).is_some()
    }

    /// Lists the fragments that this layout has and `other` lacks.
    pub fn list_fragments_not_in(&self, other: &Self) -> Vec<&Fragment> {
        self.fragments.iter().filter(|fragment| !other.has_fragment(fragment.id)).collect()
    }
}

impl Segment {
    /// Whether it covers some of `fragments`, but not all.
    pub fn covers_partly(&self, fragments: &[u32]) -> bool {
        let covered_count = fragments.iter().filter(|id| self.fragments.contains(id)).count();
        0 < covered_count && covered_count < fragments.len()
    }
}
