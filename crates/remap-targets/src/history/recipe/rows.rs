//! Recipes for sizes, for the survivors of a fragment, and for their split into new fragments.

use std::{iter, ops::Range};

use arbitrary::Arbitrary;
use itertools::Itertools;
use rand::RngExt;

use super::Random;
use crate::history::Offsets;

/// A number at, next to or between powers of two.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Magnitude {
    bits: u8,
    offset: PowerOffset,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum PowerOffset {
    Below,
    At,
    Above,
    Past(u8),
    Between(u16),
}

impl Magnitude {
    /// A number near `2^bits` with `bits` in `low..=high`, and at most `u32::MAX`.
    pub fn within(self, (low, high): (u32, u32)) -> u32 {
        let power = 1u64 << (low + u32::from(self.bits) % (high - low + 1));
        let number = match self.offset {
            PowerOffset::Below => power - 1,
            PowerOffset::At => power,
            PowerOffset::Above => power + 1,
            PowerOffset::Past(steps) => power + u64::from(steps) % power,
            PowerOffset::Between(share) => power - ((power * u64::from(share)) >> 17),
        };
        u32::try_from(number).unwrap_or(u32::MAX)
    }

    /// A number in `1..=max`, with each power of two about equally likely.
    pub fn up_to(self, max: u32) -> u32 {
        let max = max.max(1);
        self.within((0, max.ilog2())).clamp(1, max)
    }
}

/// Which rows of a fragment survive.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum SurvivorPattern {
    All,
    None,
    FewDeletions(u8),
    FewRows(u8),
    /// Runs that start and end at, next to or between powers of two.
    Runs(u8),
    /// The first `kept_rows` rows of every `period`.
    Stride {
        period: Magnitude,
        kept_rows: Magnitude,
    },
    /// Runs and gaps with random lengths up to `run` and `gap`.
    Density {
        run: Magnitude,
        gap: Magnitude,
    },
}

/// Returns a fragment's row count and `count` offsets that are spread about evenly over it.
pub fn generate_scattered_offsets(count: u32, random: &mut Random) -> (u32, Offsets) {
    // With wide gaps, each offset would need its own Roaring container.
    let widest = if count > 1 << 13 { 1 << 8 } else { u32::MAX / count };
    let gap = (widest >> random.random_range(0..widest.ilog2()).saturating_sub(2)).max(2);
    let rows = (0..count).map(|position| position * gap + random.random_range(0..gap - 1));
    (count * gap, rows.map(|row| row..row + 1).collect())
}

impl SurvivorPattern {
    /// Returns the survivors among `rows`. A pattern stops repeating after `max_runs` runs.
    pub fn resolve(self, rows: Range<u32>, max_runs: u32, random: &mut Random) -> Offsets {
        let (Range { start, end }, length) = (rows.clone(), rows.end - rows.start);
        if length == 0 {
            return Offsets::default();
        }
        let mut choose_offsets = |count: u8| {
            let choose_offsets = iter::repeat_with(|| start + choose_offset(length, random));
            choose_offsets.take(1 + usize::from(count % 6)).sorted_unstable()
        };
        let repeat = |lengths: &mut dyn FnMut() -> (u32, u32), first: u32| {
            let mut next = first;
            let runs = iter::from_fn(|| {
                let (run, gap) = lengths();
                let run = next..next.saturating_add(run).min(end);
                next = run.end.saturating_add(gap);
                (!run.is_empty()).then_some(run)
            });
            runs.take(max_runs.max(1) as usize).collect()
        };
        match self {
            Self::All => rows.into(),
            Self::None => Offsets::default(),
            Self::FewRows(count) => choose_offsets(count).map(|row| row..row + 1).collect(),
            Self::FewDeletions(count) => {
                let edges = choose_offsets(count).flat_map(|hole| [hole, hole + 1]);
                let edges = iter::once(start).chain(edges).chain([end]);
                edges.tuples().map(|(from, to)| from..to).collect()
            }
            Self::Runs(count) => {
                let edges = choose_offsets(count).chain([end]);
                edges.tuples().map(|(from, to)| from..to).collect()
            }
            Self::Stride { period, kept_rows } => {
                let period = period.up_to(length).max(length / max_runs.max(1)).max(2);
                let kept_rows = kept_rows.up_to(period - 1);
                let phase = random.random_range(0..period.min(length)) * random.random_range(0..2);
                repeat(&mut || (kept_rows, period - kept_rows), start + phase)
            }
            Self::Density { run, gap } => {
                let (run, gap) = (run.up_to(length.min(256)), gap.up_to(length.min(256)));
                let first = start + random.random_range(0..gap);
                let mut lengths = || (random.random_range(1..=run), random.random_range(1..=gap));
                repeat(&mut lengths, first)
            }
        }
    }
}

/// Chooses an offset in `0..length`, biased to the ends and to word and container boundaries.
pub fn choose_offset(length: u32, random: &mut Random) -> u32 {
    let uniform = random.random_range(0..length);
    let aligned = uniform & (u32::MAX << random.random_range(0..=length.ilog2()));
    match random.random_range(0..8u8) {
        0 => 0,
        1 => length - 1,
        2 | 3 => aligned,
        4 => aligned.saturating_sub(1),
        _ => uniform,
    }
}

/// How the survivors of a group are divided among its new fragments.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum SplitRecipe {
    Merge,
    /// Fragments of one size, and a last one for the remainder.
    FixedSize(Magnitude),
    /// Sizes that differ by at most one.
    Even,
    Uneven,
    /// New fragments end within one row of where old ones did.
    AtOldEnds,
}

impl SplitRecipe {
    /// Returns the row counts of about `parts` new fragments, from the survivor count of each old one.
    pub fn resolve(self, survivors: &[u32], parts: u32, random: &mut Random) -> Vec<u32> {
        let ends = survivors.iter().scan(0, |end, &rows| {
            *end += u64::from(rows);
            Some(*end)
        });
        let total = ends.clone().last().unwrap_or(0);
        let parts = u64::from(parts.max(1));
        let mut boundaries: Vec<u64> = match self {
            Self::Merge => Vec::new(),
            Self::FixedSize(size) => {
                let size = size.up_to(u32::try_from(total).unwrap_or(u32::MAX));
                let size = u64::from(size).max(total.div_ceil(parts + 1));
                (1..=parts).map(|part| part * size).collect()
            }
            Self::Even => (1..parts).map(|part| total * part / parts).collect(),
            Self::Uneven => (1..parts).map(|_| random.random_range(0..=total)).collect(),
            Self::AtOldEnds => ends
                .map(|end| end.saturating_add_signed([-1, 0, 0, 1][random.random_range(0..4)]))
                .collect(),
        };
        boundaries.sort_unstable();
        let mut sizes = Vec::new();
        let mut written = 0;
        for boundary in boundaries.into_iter().chain([total]) {
            while written < boundary.min(total) {
                let size = u32::try_from(boundary.min(total) - written).unwrap_or(u32::MAX);
                sizes.push(size);
                written += u64::from(size);
            }
        }
        sizes
    }
}
