//! The cost limits of one case.

/// The limits of one case. The generator consumes `runs`, `containers` and `uncompressed_rows`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// A new table fragment has about `2^bits` rows, with `bits` from this inclusive range.
    pub row_bits: (u32, u32),
    /// The same range for the one count that the case scales up. `(0, 0)` scales none.
    pub count_bits: (u32, u32),
    /// Whether a scaled list has empty items except at its ends, which costs a tenth as much.
    pub padded: bool,
    /// Whether the check enumerates every row, so that no fragment may be huge.
    pub writes_out_rows: bool,
    /// The maximum number of runs of survivors.
    pub runs: u32,
    /// The maximum number of Roaring containers.
    pub containers: u32,
    /// The maximum number of survivors that are not run-compressed.
    pub uncompressed_rows: u32,
    /// The maximum number of lookups, summed over versions. Every address is compared if that fits.
    pub lookups: u32,
}

const TINY_BUDGET: Budget = Budget {
    row_bits: (0, 3),
    count_bits: (0, 0),
    padded: false,
    writes_out_rows: false,
    runs: 1 << 10,
    containers: 1 << 18,
    uncompressed_rows: 1 << 18,
    lookups: 1 << 14,
};
const SMALL_BUDGET: Budget = Budget { row_bits: (0, 7), ..TINY_BUDGET };
const MEDIUM_BUDGET: Budget = Budget { row_bits: (5, 13), lookups: 1 << 10, ..TINY_BUDGET };
const MEDIUM_EXHAUSTIVE_BUDGET: Budget =
    Budget { runs: 1 << 14, lookups: 1 << 16, ..MEDIUM_BUDGET };
const LARGE_BUDGET: Budget = Budget { row_bits: (13, 23), containers: 1 << 8, ..MEDIUM_BUDGET };
const LARGE_EXHAUSTIVE_BUDGET: Budget =
    Budget { row_bits: (15, 17), runs: 1 << 17, lookups: 1 << 18, ..LARGE_BUDGET };
const LARGE_FRAGMENTED_BUDGET: Budget = Budget {
    row_bits: (17, 23),
    runs: 1 << 17,
    uncompressed_rows: 1 << 21,
    lookups: 1 << 13,
    ..LARGE_BUDGET
};
const HUGE_BUDGET: Budget = Budget { row_bits: (20, 32), containers: 1 << 9, ..LARGE_BUDGET };
const MAX_ROWS_BUDGET: Budget = Budget {
    row_bits: (31, 33),
    runs: 1 << 5,
    containers: 5 << 14,
    lookups: 1 << 14,
    ..HUGE_BUDGET
};
const SHORT_LIST_BUDGET: Budget = Budget { count_bits: (3, 6), ..TINY_BUDGET };
const MEDIUM_LIST_BUDGET: Budget = Budget { count_bits: (7, 9), lookups: 1 << 13, ..TINY_BUDGET };
const LONG_LIST_BUDGET: Budget = Budget { row_bits: (0, 2), count_bits: (10, 13), ..TINY_BUDGET };
const U16_OVERFLOW_BUDGET: Budget =
    Budget { row_bits: (0, 1), count_bits: (16, 16), lookups: 1 << 16, ..TINY_BUDGET };

const PADDED_U16_OVERFLOW_BUDGET: Budget = Budget { padded: true, ..U16_OVERFLOW_BUDGET };

/// The weight of each budget, cheapest budget first. The weights give each budget a similar share of
/// the CPU time.
const WEIGHTED_BUDGETS: [(u64, Budget); 14] = [
    (4000, TINY_BUDGET),
    (2000, SMALL_BUDGET),
    (1000, MEDIUM_BUDGET),
    (1000, SHORT_LIST_BUDGET),
    (500, HUGE_BUDGET),
    (400, LARGE_BUDGET),
    (250, MEDIUM_LIST_BUDGET),
    (60, MEDIUM_EXHAUSTIVE_BUDGET),
    (40, LONG_LIST_BUDGET),
    (20, MAX_ROWS_BUDGET),
    (24, LARGE_FRAGMENTED_BUDGET),
    (56, PADDED_U16_OVERFLOW_BUDGET),
    (6, LARGE_EXHAUSTIVE_BUDGET),
    (2, U16_OVERFLOW_BUDGET),
];

/// The first cases of a run use only the cheapest budgets.
const INITIAL_CASE_COUNT: u64 = 400;
const INITIAL_BUDGET_COUNT: usize = 7;

impl Budget {
    /// Whether building a remap may take tens of milliseconds.
    pub fn is_costly_to_build(self) -> bool {
        self.fills_fragments() || self.count_bits.0 >= U16_OVERFLOW_BUDGET.count_bits.0
    }

    /// Whether one list has up to about a hundred items.
    pub fn scales_short_list(self) -> bool {
        self.count_bits == SHORT_LIST_BUDGET.count_bits
    }

    /// Whether fragments have nearly as many rows as an address allows.
    pub fn fills_fragments(self) -> bool {
        self.row_bits.0 >= MAX_ROWS_BUDGET.row_bits.0
    }

    /// The budget that the number `draw` selects.
    pub fn drawn(draw: u64) -> Self {
        Self::choose_weighted(WEIGHTED_BUDGETS.iter(), draw)
    }

    /// The budget of the case at `index` of a run. Budgets occur with their weights, but at even
    /// intervals, so that none is absent for long by chance. Expensive budgets start later, because the
    /// first cheap cases find most bugs.
    pub fn scheduled(index: u64) -> Self {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let eligible = if index < INITIAL_CASE_COUNT {
            &WEIGHTED_BUDGETS[..INITIAL_BUDGET_COUNT]
        } else {
            &WEIGHTED_BUDGETS
        };
        let total: u64 = eligible.iter().map(|(weight, _)| weight).sum();
        Self::drawn(((index.wrapping_mul(GOLDEN_RATIO) >> 32) * total) >> 32)
    }

    /// Like [`Self::drawn`], among the budgets under which every row can be enumerated.
    pub fn drawn_small(draw: u64) -> Self {
        let is_small = |budget: Self| {
            budget.row_bits.1 <= LARGE_EXHAUSTIVE_BUDGET.row_bits.1 && !budget.is_costly_to_build()
        };
        let small = WEIGHTED_BUDGETS.iter().filter(|(_, budget)| is_small(*budget));
        Self { writes_out_rows: true, ..Self::choose_weighted(small, draw) }
    }

    fn choose_weighted<'a>(
        weighted: impl Iterator<Item = &'a (u64, Self)> + Clone,
        draw: u64,
    ) -> Self {
        let mut remainder = draw % weighted.clone().map(|(weight, _)| weight).sum::<u64>();
        for &(weight, budget) in weighted {
            match remainder.checked_sub(weight) {
                Some(rest) => remainder = rest,
                None => return budget,
            }
        }
        unreachable!("`remainder` is below the total weight")
    }
}
