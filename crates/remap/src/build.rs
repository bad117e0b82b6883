//! Validates the rewrite groups of one version and builds their graph.

use std::fmt;

use roaring::{RoaringBitmap, RoaringTreemap};

use super::{
    graph::{FragmentGraph, FragmentNode, NO_NODE, RowExtent, UNKNOWN_ROW_COUNT},
    int_map::IntMap,
    survivors::SurvivorSet,
};

/// A rewrite group: the survivors of `old`, in order, fill `new`, in order.
#[derive(Clone, Copy, Debug)]
pub struct Group<'a, Old> {
    /// The addresses of the rows that are rewritten.
    pub survivors: &'a RoaringTreemap,
    /// The old fragments in read order: each an id, or an id and a row count.
    pub old: &'a [Old],
    /// The id and row count of each new fragment, in write order.
    pub new: &'a [(u32, u32)],
}

/// Why the groups are not a valid compaction. `group` is an index into the list of groups.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the `Display` messages describe each field")]
#[non_exhaustive]
pub enum Error {
    RepeatedFragment { group: usize, fragment: u32 },
    SurvivorPastEnd { group: usize, fragment: u32, offset: u32, rows: u32 },
    UnlistedFragment { group: usize, fragment: u32 },
    RowCountsDiffer { group: usize, surviving: u64, written: u64 },
}

// Not derived: the patch copies this module into `lance-table`, which lacks `thiserror`.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::RepeatedFragment { group, fragment } => {
                write!(f, "group {group} lists old fragment {fragment}, which is already listed")
            }
            Self::SurvivorPastEnd { group, fragment, offset, rows } => write!(
                f,
                "group {group} has a survivor at offset {offset} of fragment {fragment}, which has only {rows} rows"
            ),
            Self::UnlistedFragment { group, fragment } => {
                write!(
                    f,
                    "group {group} has survivors of fragment {fragment}, but does not list it"
                )
            }
            Self::RowCountsDiffer { group, surviving, written } => write!(
                f,
                "in group {group}, {surviving} rows survive but the new fragments hold {written}"
            ),
        }
    }
}

impl std::error::Error for Error {}

/// Builds the graph of `groups`. `get_layout` returns an old fragment's id and optional row count.
/// `bitmap_bias` multiplies the size up to which survivors are stored as a bitmap.
pub(super) fn build_graph<'a, Old: Copy + 'a>(
    groups: impl IntoIterator<Item = Group<'a, Old>>,
    get_layout: impl Fn(Old) -> (u32, Option<u32>),
    bitmap_bias: u64,
) -> Result<FragmentGraph, Error> {
    let (mut nodes, mut entries) = (Vec::new(), IntMap::default());
    let (mut unlisted, mut extents) = (Vec::new(), Vec::new());
    for (group, Group { survivors, old, new }) in groups.into_iter().enumerate() {
        unlisted.clear();
        unlisted.extend(survivors.bitmaps().map(|(id, bitmap)| FragmentSurvivors {
            id,
            count: bitmap.len(),
            bitmap: Some(bitmap),
        }));
        let surviving = unlisted.iter().map(|entry| entry.count).sum();
        let written = new.iter().map(|new| u64::from(new.1)).sum();
        if surviving != written {
            return Err(Error::RowCountsDiffer { group, surviving, written });
        }
        let mut cursor = WriteCursor { new, written: 0 };
        for (fragment, rows) in old.iter().map(|&old| get_layout(old)) {
            if entries.insert(fragment, nodes.len() as u32).is_some() {
                return Err(Error::RepeatedFragment { group, fragment });
            }
            let index = unlisted.binary_search_by_key(&fragment, |entry| entry.id);
            let bitmap = index.ok().and_then(|index| unlisted[index].bitmap.take());
            if let Some((offset, rows)) = bitmap.and_then(RoaringBitmap::max).zip(rows)
                && offset >= rows
            {
                return Err(Error::SurvivorPastEnd { group, fragment, offset, rows });
            }
            let count = index.map_or(0, |index| unlisted[index].count);
            let survivors = bitmap.map_or(SurvivorSet::Prefix(0), |bitmap| {
                SurvivorSet::new(bitmap, count, bitmap_bias)
            });
            let row_count = rows.map_or(UNKNOWN_ROW_COUNT, u64::from);
            let mut node = FragmentNode {
                id: fragment,
                successor: NO_NODE,
                row_count,
                survivors,
                extents: Box::default(),
            };
            cursor.allocate_rows(count, &mut extents);
            node.set_extents(&extents);
            nodes.push(node);
        }
        if let Some(entry) = unlisted.iter().find(|entry| entry.bitmap.is_some()) {
            return Err(Error::UnlistedFragment { group, fragment: entry.id });
        }
    }
    Ok(FragmentGraph::new(nodes, entries))
}

/// The survivors of one fragment. `bitmap` is taken when the group lists that fragment.
struct FragmentSurvivors<'a> {
    id: u32,
    count: u64,
    bitmap: Option<&'a RoaringBitmap>,
}

/// The write position in the new fragments of a group.
struct WriteCursor<'a> {
    /// The id and row count of each new fragment that is not yet full.
    new: &'a [(u32, u32)],
    /// The number of rows already written to the first fragment of `new`.
    written: u64,
}

impl WriteCursor<'_> {
    /// Sets `extents` to the destinations of the next `count` rows.
    fn allocate_rows(&mut self, count: u64, extents: &mut Vec<RowExtent>) {
        extents.clear();
        let mut rank = 0;
        while rank < count
            && let [(id, rows), remaining @ ..] = self.new
        {
            let length = (count - rank).min(u64::from(*rows) - self.written);
            if length == 0 {
                (self.new, self.written) = (remaining, 0);
                continue;
            }
            let shift = (u64::from(*id) << 32 | self.written).wrapping_sub(rank);
            (rank, self.written) = (rank + length, self.written + length);
            extents.push(RowExtent { shift, last_rank: (rank - 1) as u32, link: NO_NODE });
        }
    }
}
