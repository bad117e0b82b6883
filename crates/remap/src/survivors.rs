//! The rows of an old fragment that are rewritten, in the most suitable representation.

use std::ops::Range;

use roaring::RoaringBitmap;

use super::{
    bitmap::{RankBitmap, RowRank, SurvivalMask},
    runs::for_each_range,
    sorted_list::SortedList,
};

/// A bitmap up to this size is always chosen: an empty list already takes half as much.
const SMALL_BITMAP_BYTES: u64 = 2 * size_of::<SortedList>() as u64;

#[derive(Clone, Debug)]
pub(super) enum SurvivorSet {
    /// The rows below this offset.
    Prefix(u64),
    Bitmap(RankBitmap),
    List(Box<SortedList>),
}

impl SurvivorSet {
    /// Only a bitmap can include the deletions of later versions. It is therefore chosen unless it
    /// is far larger than the Roaring form, or larger than a list of every survivor.
    pub fn new(bitmap: &RoaringBitmap, count: u64, bitmap_bias: u64) -> Self {
        let end = bitmap.max().map_or(0, |last| u64::from(last) + 1);
        if count == end {
            return Self::Prefix(end);
        }
        let roaring_bytes = bitmap.serialized_size() as u64;
        let list_bytes = SMALL_BITMAP_BYTES + 4 * count.min(roaring_bytes);
        if RankBitmap::compute_size(end) <= list_bytes * bitmap_bias {
            let mut rank_bitmap = RankBitmap::empty(end);
            for_each_range(bitmap, |rows| rank_bitmap.insert(rows));
            Self::Bitmap(rank_bitmap)
        } else {
            Self::List(Box::new(SortedList::new(bitmap, count, (end - 1) as u32, roaring_bytes)))
        }
    }

    /// An exclusive upper bound on the offsets of the survivors.
    pub fn end(&self) -> u64 {
        match self {
            Self::Prefix(end) => *end,
            Self::Bitmap(rank_bitmap) => rank_bitmap.end(),
            Self::List(list) => list.end(),
        }
    }

    /// Ranks the row at `offset`.
    #[inline(always)]
    pub fn rank(&self, offset: u32) -> RowRank {
        match self {
            Self::Prefix(end) => {
                RowRank { survives: u64::from(offset) < *end, rank: offset, extent: 0 }
            }
            Self::Bitmap(rank_bitmap) => rank_bitmap.rank(offset),
            Self::List(list) => list.rank(offset),
        }
    }

    /// The ranks of the survivors among the rows at `offsets`.
    pub fn get_rank_range(&self, offsets: &Range<u64>) -> Range<u64> {
        let below = |offset: u64| match self {
            Self::Prefix(end) => offset.min(*end),
            Self::Bitmap(rank_bitmap) => rank_bitmap.count_survivors_below(offset),
            Self::List(list) => list.count_survivors_below(offset),
        };
        below(offsets.start)..below(offsets.end)
    }

    /// Converts to a bitmap. Call [`RankBitmap::recount`] on the result.
    pub fn to_bitmap(&self) -> RankBitmap {
        let mut rank_bitmap = RankBitmap::empty(self.end());
        match self {
            Self::Prefix(end) => rank_bitmap.insert(0..*end),
            Self::Bitmap(source) => rank_bitmap.clone_from(source),
            Self::List(list) => list.for_each_run(0..list.end(), |run| rank_bitmap.insert(run)),
        }
        rank_bitmap
    }

    /// Appends one bit to `mask` for each row at `offsets`, set if the row survives.
    pub fn append_to(&self, mask: &mut SurvivalMask, offsets: Range<u64>) {
        let mut processed = offsets.start;
        let mut append_run = |run: Range<u64>| {
            mask.append_deleted(run.start - processed);
            mask.append_surviving(run.end - run.start);
            processed = run.end;
        };
        match self {
            Self::Prefix(end) => {
                append_run(offsets.start..(*end).clamp(offsets.start, offsets.end))
            }
            Self::List(list) => list.for_each_run(offsets.clone(), append_run),
            Self::Bitmap(rank_bitmap) => return mask.append_from_bitmap(rank_bitmap, offsets),
        }
        mask.append_deleted(offsets.end - processed);
    }

    pub fn count_heap_bytes(&self) -> usize {
        match self {
            Self::Prefix(_) => 0,
            Self::Bitmap(rank_bitmap) => rank_bitmap.count_heap_bytes(),
            Self::List(list) => size_of::<SortedList>() + list.count_heap_bytes(),
        }
    }
}
