//! A bitmap of survivors in which ranking a row touches one cache line.

use std::ops::Range;

const WORDS_PER_LINE: usize = 6;
const ROWS_PER_LINE: u32 = 64 * WORDS_PER_LINE as u32;
/// Holds the number of survivors before the last word of a line.
const COUNT_BITS: usize = 9;

#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
pub(super) struct BitmapLine {
    words: [u64; WORDS_PER_LINE],
    /// For each word, the number of survivors before it in this line.
    counts: u64,
    /// The number of survivors before this line.
    rank: u32,
    /// The index of the extent of this line's first survivor, which avoids a search.
    extent: u32,
}

#[derive(Clone, Debug)]
pub(super) struct RankBitmap(Box<[BitmapLine]>);

/// The rank of a row among the survivors of its fragment.
#[derive(Clone, Copy)]
pub(super) struct RowRank {
    pub survives: bool,
    /// The number of survivors before the row. Valid only if `survives`.
    pub rank: u32,
    /// A lower bound on the index of the row's extent.
    pub extent: u32,
}

/// The lowest `count` bits, for `count` from 1 to 64.
#[inline]
fn mask_low_bits(count: u64) -> u64 {
    u64::MAX >> (64 - count)
}

/// Calls `visit` with the index and bit mask of each word that overlaps the range.
#[inline(always)]
fn for_each_word(Range { mut start, end }: Range<u64>, mut visit: impl FnMut(usize, u64)) {
    while start < end {
        let count = (end - start).min(64 - start % 64);
        visit(start as usize / 64, mask_low_bits(count) << (start % 64));
        start += count;
    }
}

impl RankBitmap {
    /// The size in bytes of a bitmap for the offsets below `end`.
    pub fn compute_size(end: u64) -> u64 {
        end.div_ceil(ROWS_PER_LINE.into()) * size_of::<BitmapLine>() as u64
    }

    /// An empty bitmap for the offsets below `end`.
    pub fn empty(end: u64) -> Self {
        Self(vec![BitmapLine::default(); end.div_ceil(ROWS_PER_LINE.into()) as usize].into())
    }

    /// A bitmap with the bits of `words`, lowest bit first. Call [`Self::recount`] afterwards.
    pub fn from_words(words: &[u64]) -> Self {
        let mut bitmap = Self::empty(64 * words.len() as u64);
        for (line, words) in bitmap.0.iter_mut().zip(words.chunks(WORDS_PER_LINE)) {
            line.words[..words.len()].copy_from_slice(words);
        }
        bitmap
    }

    /// Marks `rows` as survivors. Call [`Self::recount`] afterwards.
    #[inline]
    pub fn insert(&mut self, rows: Range<u64>) {
        for_each_word(rows, |word, bits| {
            self.0[word / WORDS_PER_LINE].words[word % WORDS_PER_LINE] |= bits
        });
    }

    /// The capacity in rows.
    pub fn end(&self) -> u64 {
        self.0.len() as u64 * u64::from(ROWS_PER_LINE)
    }

    /// Recomputes the counts from the bits. `extent_ends` yields the last rank of each extent.
    pub fn recount(&mut self, extent_ends: impl Iterator<Item = u32>) {
        let (mut extent_ends, mut extent, mut rank) = (extent_ends.peekable(), 0, 0u32);
        for line in &mut self.0 {
            // Stopping at the last extent keeps the index valid in lines past the last survivor.
            while extent_ends.next_if(|&last| last < rank).is_some() {
                extent += u32::from(extent_ends.peek().is_some());
            }
            (line.rank, line.extent, line.counts) = (rank, extent, 0);
            let mut in_line = 0;
            for (index, word) in line.words.iter().enumerate() {
                line.counts |= u64::from(in_line) << (COUNT_BITS * index);
                in_line += word.count_ones();
            }
            // It can wrap only after the last line.
            rank = rank.wrapping_add(in_line);
        }
    }

    /// The pointer to prefetch for `offset`. It may be out of bounds, and is never dereferenced.
    #[inline(always)]
    pub fn get_line_pointer(&self, offset: u32) -> *const i8 {
        self.0.as_ptr().wrapping_add((offset / ROWS_PER_LINE) as usize).cast()
    }

    #[inline(always)]
    pub fn rank(&self, offset: u32) -> RowRank {
        match self.0.get((offset / ROWS_PER_LINE) as usize) {
            Some(line) => line.rank(offset),
            None => RowRank { survives: false, rank: 0, extent: 0 },
        }
    }

    /// Counts the survivors below `offset`.
    pub fn count_survivors_below(&self, offset: u64) -> u64 {
        let last = offset.min(self.end()).min(1 << 32).checked_sub(1);
        let row_rank = last.map(|last| self.rank(last as u32));
        row_rank.map_or(0, |row_rank| u64::from(row_rank.rank) + u64::from(row_rank.survives))
    }

    /// The bits of the rows from `offset` on, up to the end of its word.
    fn read_bits_from(&self, offset: u64) -> u64 {
        let word = offset as usize / 64;
        self.0
            .get(word / WORDS_PER_LINE)
            .map_or(0, |line| line.words[word % WORDS_PER_LINE] >> (offset % 64))
    }

    /// Deletes each survivor whose rank is not set in `mask`. Call [`Self::recount`] afterwards.
    pub fn retain(&mut self, mask: &SurvivalMask) {
        let mut rank = 0;
        for word in self.0.iter_mut().flat_map(|line| &mut line.words) {
            let (mut mask_bits, mut unprocessed) = (mask.read_bits_at(rank), *word);
            rank += u64::from(word.count_ones());
            // The common case when few rows are deleted.
            if mask_bits == u64::MAX {
                continue;
            }
            // Deposits the mask bits into one run of survivors at a time.
            while unprocessed != 0 {
                let start = unprocessed.trailing_zeros();
                let run = unprocessed & !unprocessed.wrapping_add(1 << start);
                *word &= mask_bits << start | !run;
                mask_bits = mask_bits.unbounded_shr((run >> start).trailing_ones());
                unprocessed ^= run;
            }
        }
    }

    pub fn count_heap_bytes(&self) -> usize {
        size_of_val(&*self.0)
    }
}

impl BitmapLine {
    #[inline(always)]
    fn rank(&self, offset: u32) -> RowRank {
        let index = (offset % ROWS_PER_LINE / 64) as usize;
        // The row's bit becomes the highest, with the earlier rows of its word below it.
        let up_to_row = self.words[index] << (63 - offset % 64);
        let before_word = (self.counts >> (COUNT_BITS * index)) as u32 % (1 << COUNT_BITS);
        RowRank {
            survives: up_to_row >> 63 == 1,
            rank: self.rank + before_word + (up_to_row << 1).count_ones(),
            extent: self.extent,
        }
    }
}

/// One bit per survivor of a fragment, set if the row also survives the later versions.
pub(super) struct SurvivalMask {
    words: Vec<u64>,
    length: u64,
}

impl SurvivalMask {
    /// An empty mask with a capacity of `survivors` bits.
    pub fn new(survivors: u64) -> Self {
        Self { words: vec![0; survivors as usize / 64 + 2], length: 0 }
    }

    /// Appends `count` deleted rows.
    pub fn append_deleted(&mut self, count: u64) {
        self.length += count;
    }

    /// Appends `count` surviving rows.
    pub fn append_surviving(&mut self, count: u64) {
        for_each_word(self.length..self.length + count, |word, bits| self.words[word] |= bits);
        self.length += count;
    }

    /// Appends the bits that `source` has in the range.
    pub fn append_from_bitmap(
        &mut self,
        source: &RankBitmap,
        Range { mut start, end }: Range<u64>,
    ) {
        while start < end {
            let count = (end - start).min(64 - start % 64);
            let bits = source.read_bits_from(start) & mask_low_bits(count);
            let (word, shifted) =
                (self.length as usize / 64, u128::from(bits) << (self.length % 64));
            self.words[word] |= shifted as u64;
            self.words[word + 1] |= (shifted >> 64) as u64;
            self.length += count;
            start += count;
        }
    }

    /// Returns the 64 bits from `index` on.
    pub fn read_bits_at(&self, index: u64) -> u64 {
        let word = index as usize / 64;
        ((u128::from(self.words[word + 1]) << 64 | u128::from(self.words[word])) >> (index % 64))
            as u64
    }
}
