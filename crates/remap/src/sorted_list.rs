//! Survivors as a sorted list, for fragments whose bitmap would be mostly zeros or mostly ones.

use std::ops::Range;

use roaring::RoaringBitmap;

use super::{
    bitmap::RowRank,
    runs::{collect_gaps, iter_runs},
};

/// The average number of values that a binary search covers.
const VALUES_PER_BUCKET: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct SortedList {
    encoding: ListEncoding,
    values: Box<[u32]>,
    /// For each `offset >> shift`, plus a sentinel, the number of values in earlier buckets.
    buckets: Box<[u32]>,
    shift: u32,
    last_survivor: u32,
    last_rank: u32,
}

/// The meaning of the listed values. The smallest encoding is chosen.
#[derive(Clone, Debug)]
enum ListEncoding {
    Offsets,
    Gaps,
    /// The values are the starts of runs. The payload is the rank of each start.
    Runs(Box<[u32]>),
}

impl SortedList {
    /// Lists the `count` survivors in `bitmap`, of which `last_survivor` is the highest.
    pub fn new(bitmap: &RoaringBitmap, count: u64, last_survivor: u32, roaring_bytes: u64) -> Self {
        let (end, mut values) = (u64::from(last_survivor) + 1, Vec::new());
        // A run takes 4 bytes in Roaring's form and 8 here, against 4 for a listed row.
        let max_list_length = roaring_bytes / 2;
        let encoding = if count <= max_list_length {
            values.reserve_exact(count as usize);
            // Unlike `extend`, `for_each` iterates one container at a time.
            bitmap.iter().for_each(|offset| values.push(offset));
            ListEncoding::Offsets
        } else if end - count <= max_list_length {
            values = collect_gaps(bitmap, (end - count) as usize);
            ListEncoding::Gaps
        } else {
            let (mut ranks, mut rank) = (Vec::new(), 0);
            for run in iter_runs(bitmap) {
                values.push(run.start as u32);
                ranks.push(rank as u32);
                rank += run.end - run.start;
            }
            ListEncoding::Runs(ranks.into())
        };
        let shift = (end / values.len().div_ceil(VALUES_PER_BUCKET).max(1) as u64)
            .next_power_of_two()
            .ilog2();
        let buckets = build_buckets(&values, shift, last_survivor);
        Self {
            encoding,
            values: values.into(),
            buckets: buckets.into(),
            shift,
            last_survivor,
            last_rank: (count - 1) as u32,
        }
    }

    /// The offset after the last survivor.
    pub fn end(&self) -> u64 {
        u64::from(self.last_survivor) + 1
    }

    /// Counts the values up to and including `offset`, which must not exceed `last_survivor`.
    #[inline(always)]
    fn count_values_up_to(&self, offset: u32) -> usize {
        let bucket = (u64::from(offset) >> self.shift) as usize;
        let (start, end) = (self.buckets[bucket] as usize, self.buckets[bucket + 1] as usize);
        start + self.values[start..end].partition_point(|&value| value <= offset)
    }

    /// The exclusive end rank of the run at `index`.
    fn get_run_end_rank(&self, ranks: &[u32], index: usize) -> u64 {
        ranks.get(index + 1).map_or(u64::from(self.last_rank) + 1, |&next| next.into())
    }

    /// Counts the survivors below `offset`.
    pub fn count_survivors_below(&self, offset: u64) -> u64 {
        let offset = offset.min(self.end());
        let below = offset.checked_sub(1).map_or(0, |last| self.count_values_up_to(last as u32));
        match &self.encoding {
            ListEncoding::Offsets => below as u64,
            ListEncoding::Gaps => offset - below as u64,
            ListEncoding::Runs(ranks) => below.checked_sub(1).map_or(0, |run| {
                let into_run = offset - u64::from(self.values[run]);
                (u64::from(ranks[run]) + into_run).min(self.get_run_end_rank(ranks, run))
            }),
        }
    }

    /// Calls `visit` with the runs of survivors among the rows at `offsets`, ascending.
    pub fn for_each_run(&self, offsets: Range<u64>, mut visit: impl FnMut(Range<u64>)) {
        let (start, end) = (offsets.start, offsets.end.min(self.end()));
        if start >= end {
            return;
        }
        let mut visit_part = |run: Range<u64>| {
            let part = run.start.max(start)..run.end.min(end);
            if !part.is_empty() {
                visit(part);
            }
        };
        // The value before the first row may be the start of that row's run.
        let candidates = self.count_values_up_to(start as u32).saturating_sub(1)
            ..self.count_values_up_to((end - 1) as u32);
        let mut after_gap = 0;
        for index in candidates {
            let value = u64::from(self.values[index]);
            visit_part(match &self.encoding {
                ListEncoding::Offsets => value..value + 1,
                ListEncoding::Gaps => std::mem::replace(&mut after_gap, value + 1)..value,
                ListEncoding::Runs(ranks) => {
                    value..value + self.get_run_end_rank(ranks, index) - u64::from(ranks[index])
                }
            });
        }
        if let ListEncoding::Gaps = self.encoding {
            visit_part(after_gap..end);
        }
    }

    /// Ranks the row at `offset`.
    #[inline(always)]
    pub fn rank(&self, offset: u32) -> RowRank {
        let up_to = self.count_values_up_to(offset.min(self.last_survivor));
        // If no value is at most `offset`, index 0 is safe: that value cannot equal `offset`.
        let index = up_to.saturating_sub(1);
        let nearest = self.values[index];
        let (survives, rank) = match &self.encoding {
            ListEncoding::Offsets => (nearest == offset, index as u32),
            ListEncoding::Gaps => (nearest != offset, offset.wrapping_sub(up_to as u32)),
            ListEncoding::Runs(ranks) => {
                let rank = offset.wrapping_sub(nearest).wrapping_add(ranks[index]);
                (
                    (nearest <= offset) & (u64::from(rank) < self.get_run_end_rank(ranks, index)),
                    rank,
                )
            }
        };
        RowRank { survives: survives & (offset <= self.last_survivor), rank, extent: 0 }
    }

    pub fn count_heap_bytes(&self) -> usize {
        let ranks =
            if let ListEncoding::Runs(ranks) = &self.encoding { size_of_val(&**ranks) } else { 0 };
        ranks + size_of_val(&*self.values) + size_of_val(&*self.buckets)
    }
}

/// For each bucket up to that of `last`, plus a sentinel, counts the `values` in earlier buckets.
fn build_buckets(values: &[u32], shift: u32, last: u32) -> Vec<u32> {
    const STRIDE: usize = 4;
    let bucket_of = |value: u32| (u64::from(value) >> shift) as usize;
    let mut buckets = vec![0; bucket_of(last) + 2];
    // Whole strides are counted first, with stores that have no data dependency.
    for (stride, value_count) in
        values.as_chunks::<STRIDE>().0.iter().zip((STRIDE..).step_by(STRIDE))
    {
        buckets[bucket_of(stride[STRIDE - 1]) + 1] = value_count as u32;
    }
    let mut in_strides = 0;
    for (bucket, earlier) in buckets.iter_mut().enumerate() {
        in_strides = in_strides.max(*earlier);
        let rest = values[in_strides as usize..].iter().take(STRIDE - 1);
        *earlier = in_strides + rest.filter(|&&value| bucket_of(value) < bucket).count() as u32;
    }
    buckets
}
