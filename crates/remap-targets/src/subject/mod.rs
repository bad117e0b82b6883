//! The implementations under test, behind one trait.

mod compact;
mod lance;
#[cfg(feature = "table")]
mod recorded;

use remap::Remap;
use roaring::{RoaringBitmap, RoaringTreemap};

use crate::history::{Address, Group, Outcome};

pub use self::lance::Lance;
#[cfg(feature = "table")]
pub use self::recorded::{recorded_group, recorded_history};

/// The error with which a subject rejects its input.
pub type Refusal = Box<dyn std::error::Error + Send + Sync>;

/// A row-address remap that the harness compares with the model.
pub trait Subject {
    /// Builds the remap that `input` describes, or rejects an invalid `input`.
    fn build(input: &Input) -> Result<Self, Refusal>
    where
        Self: Sized;

    /// Looks up `address`.
    fn get(&self, address: Address) -> Outcome;

    /// Remaps raw addresses. `None` is a deleted row, in both input and output.
    fn remap_in_place(&self, batch: &mut [Option<u64>]) {
        for entry in batch {
            let remapped = entry.and_then(|raw| self.get(Address(raw)).applied_to(Address(raw)));
            *entry = remapped.map(|address| address.0);
        }
    }

    /// Remaps a column of raw addresses, and returns a bitmap of the rows that survive, lowest bit
    /// first. Returns `None` if the subject has no such method.
    fn remap_column(&self, _addresses: &mut [u64]) -> Option<Vec<u64>> {
        None
    }

    /// Remaps a set of raw addresses. Returns `None` if the subject has no such method.
    fn remap_set(&self, _set: &RoaringTreemap) -> Option<RoaringTreemap> {
        None
    }

    /// The old fragments of every group, the fragments of every direct entry, and the removed fragments.
    fn affected_fragments(&self) -> RoaringBitmap;

    /// The fragments of which no row survives, or `None` if the subject cannot tell.
    fn fully_deleted_fragments(&self) -> Option<RoaringBitmap> {
        None
    }

    /// Whether the remap leaves every address unchanged.
    fn is_empty(&self) -> bool {
        self.affected_fragments().is_empty()
    }

    /// Whether this remap equals the one that is built from `input`, if the subject has equality.
    fn equals_built_from(&self, _input: &Input) -> Option<bool> {
        None
    }

    /// The size of the remap in bytes, if the subject tracks it.
    fn deep_size(&self) -> Option<usize> {
        None
    }

    /// Whether, without direct maps, the subject has the guarantees of Lance's compact form: its size
    /// is near the minimum for its survivors, and `fully_deleted_fragments` is `Some` if none survives.
    fn promises_compactness(&self) -> bool {
        false
    }
}

/// The input from which a subject builds a remap. The variants are the constructors of Lance's remap.
#[derive(Clone, Debug)]
pub enum Input<'a> {
    /// One version's groups. The row counts of the old fragments must not be used.
    Compact(&'a [GroupInput]),
    /// One version's groups.
    CompactWithLayout(&'a [GroupInput]),
    /// Pairs of old and new raw address. `None` deletes the row.
    Direct(&'a [(u64, Option<u64>)]),
    /// Remaps that apply in order.
    Chained(Vec<Input<'a>>),
    /// Deletes every address of these fragments, and applies the inner remap to the other addresses.
    WithRemovedFragments(Box<Input<'a>>, RoaringBitmap),
}

/// A rewrite group in the types that Lance takes. Unlike a [`Group`], it may be invalid.
#[derive(Clone, Debug, Default)]
pub struct GroupInput {
    /// The raw addresses of the rows that are rewritten.
    pub survivors: RoaringTreemap,
    /// The id and row count of each old fragment, in read order.
    pub old: Vec<(u32, u32)>,
    /// The id and row count of each new fragment, in write order.
    pub new: Vec<(u32, u32)>,
}

impl From<&Group> for GroupInput {
    fn from(group: &Group) -> Self {
        Self {
            survivors: group.survivor_addresses(),
            old: group.old.iter().map(|old| (old.id.0, old.rows)).collect(),
            new: group.new.iter().map(|new| (new.id.0, new.rows)).collect(),
        }
    }
}

/// [`Subject::build`] for a subject of any type.
pub type Build = fn(&Input) -> Result<Box<dyn Subject>, Refusal>;

/// The subjects of a run, by name.
#[derive(Clone, Debug)]
pub struct Subjects(Vec<(&'static str, Build)>);

impl Subjects {
    /// An empty list of subjects.
    pub fn none() -> Self {
        Self(Vec::new())
    }

    /// Adds `S`, which reports call `name`.
    pub fn with<S: Subject + 'static>(mut self, name: &'static str) -> Self {
        self.0.push((name, |input| Ok(Box::new(S::build(input)?))));
        self
    }

    /// Each subject's name and constructor.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, Build)> {
        self.0.iter().copied()
    }
}

/// The built-in subjects.
impl Default for Subjects {
    fn default() -> Self {
        Self::none().with::<Lance>("lance").with::<Remap>("remap-fuzz")
    }
}
