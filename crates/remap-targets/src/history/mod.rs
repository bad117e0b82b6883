//! Fragment layouts and rewrite histories, and the recipes that generate them.

pub mod edit;
mod lineage;
mod offsets;
pub mod recipe;
mod validate;

pub use engine::address::{Address, FragmentId, Outcome};
pub use engine::validation::{ValidationError as Flaw, check_limit as at_most};
pub use offsets::{CONTAINER_ROWS, Offsets};
use roaring::{RoaringBitmap, RoaringTreemap};
use serde::{Deserialize, Serialize};

/// The versions that a stored address passes through, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct History(pub Vec<Version>);

/// One step of a history, in the form in which a subject receives it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Version {
    /// A compaction.
    Rewrite {
        /// The constructor that receives the groups.
        form: Form,
        /// The compaction's rewrite groups.
        groups: Vec<Group>,
    },
    /// A direct map of any addresses. An entry without a destination deletes its row.
    Map(Vec<(Address, Option<Address>)>),
    /// Deletes every address of these fragments.
    Remove(Vec<FragmentId>),
}

/// The constructors of Lance's `RowAddrRemap` that take a compaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, arbitrary::Arbitrary)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// Groups without the row counts of their old fragments.
    Compact,
    /// Groups with the row counts of their old fragments.
    CompactWithLayout,
    /// One map entry for each old row.
    Direct,
}

impl Form {
    /// The constructor's name.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Compact => "compact",
            Self::CompactWithLayout => "compact_with_layout",
            Self::Direct => "direct",
        }
    }
}

/// A rewrite group: the survivors of `old`, in order, fill `new`, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    /// The fragments that are read.
    pub old: Vec<OldFragment>,
    /// The fragments that are written.
    pub new: Vec<NewFragment>,
}

/// A fragment that a group reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OldFragment {
    /// The fragment id.
    pub id: FragmentId,
    /// The number of physical rows, including deleted ones.
    pub rows: u32,
    /// The rows that are rewritten. The others are deleted.
    pub survivors: Offsets,
    /// Whether the survivors' bitmap may use run containers, as after a binary copy.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub run_compressed: bool,
}

/// A fragment that a group writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewFragment {
    /// The fragment id.
    pub id: FragmentId,
    /// The number of physical rows.
    pub rows: u32,
}

impl History {
    /// A history of one compaction.
    pub fn single(form: Form, groups: Vec<Group>) -> Self {
        Self(vec![Version::Rewrite { form, groups }])
    }

    /// The form and groups of a history that is one compaction, or of an empty one.
    pub fn into_single(mut self) -> (Form, Vec<Group>) {
        match self.0.pop() {
            Some(Version::Rewrite { form, groups }) => (form, groups),
            _ => (Form::CompactWithLayout, Vec::new()),
        }
    }

    /// Converts every compaction to `compact_with_layout`, the form that a table records.
    pub fn with_layouts(mut self) -> Self {
        for version in &mut self.0 {
            if let Version::Rewrite { form, .. } = version {
                *form = Form::CompactWithLayout;
            }
        }
        self
    }

    /// The groups of all versions.
    pub fn groups(&self) -> impl Iterator<Item = &Group> + Clone {
        self.0.iter().flat_map(Version::groups)
    }

    /// The old fragments of all versions.
    pub fn old_fragments(&self) -> impl Iterator<Item = &OldFragment> + Clone {
        self.groups().flat_map(|group| &group.old)
    }

    /// The new fragments of all versions.
    pub fn new_fragments(&self) -> impl Iterator<Item = &NewFragment> + Clone {
        self.groups().flat_map(|group| &group.new)
    }

    /// The fragments of all removals.
    pub fn removed_fragments(&self) -> impl Iterator<Item = FragmentId> + Clone {
        self.0.iter().flat_map(Version::removed_fragments).copied()
    }

    /// The number of Roaring containers that the survivors of all versions occupy.
    pub fn containers(&self) -> usize {
        self.old_fragments().map(|old| old.survivors.containers() as usize).sum()
    }

    /// The id and row count of every old and new fragment, once per occurrence.
    pub fn layouts(&self) -> impl Iterator<Item = (FragmentId, u32)> + Clone {
        let old = self.old_fragments().map(|old| (old.id, old.rows));
        old.chain(self.new_fragments().map(|new| (new.id, new.rows)))
    }
}

impl Version {
    /// The rewrite groups of a compaction.
    pub fn groups(&self) -> &[Group] {
        match self {
            Self::Rewrite { groups, .. } => groups,
            Self::Map(_) | Self::Remove(_) => &[],
        }
    }

    /// The entries of a map.
    pub fn entries(&self) -> &[(Address, Option<Address>)] {
        match self {
            Self::Rewrite { .. } | Self::Remove(_) => &[],
            Self::Map(entries) => entries,
        }
    }

    /// The fragments of a removal.
    pub fn removed_fragments(&self) -> &[FragmentId] {
        match self {
            Self::Remove(ids) => ids,
            Self::Rewrite { .. } | Self::Map(_) => &[],
        }
    }

    /// The constructor that takes this version. A removal, which has no row counts, counts as `compact`.
    pub fn form(&self) -> Form {
        match self {
            Self::Rewrite { form, .. } => *form,
            Self::Map(_) => Form::Direct,
            Self::Remove(_) => Form::Compact,
        }
    }
}

impl Group {
    /// The number of rows that survive.
    pub fn surviving_rows(&self) -> u64 {
        let survivors = |old: &OldFragment| u64::from(old.survivors.len());
        self.old.iter().map(survivors).sum()
    }

    /// The total row count of the new fragments.
    pub fn written_rows(&self) -> u64 {
        self.new.iter().map(|new| u64::from(new.rows)).sum()
    }

    /// The addresses of the survivors.
    pub fn survivor_addresses(&self) -> RoaringTreemap {
        let with_survivors = self.old.iter().filter(|old| !old.survivors.is_empty());
        RoaringTreemap::from_bitmaps(with_survivors.map(|old| (old.id.0, old.bitmap())))
    }
}

impl OldFragment {
    /// The survivors, with run containers only if `run_compressed` is set.
    pub fn bitmap(&self) -> RoaringBitmap {
        let mut bitmap = RoaringBitmap::new();
        for run in self.survivors.runs() {
            bitmap.insert_range(run.clone());
        }
        if self.run_compressed {
            bitmap.optimize();
        } else {
            bitmap.remove_run_compression();
        }
        bitmap
    }
}
