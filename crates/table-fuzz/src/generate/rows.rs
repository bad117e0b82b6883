//! New rows, classes and key ranges.

use std::ops::Range;

use itertools::Itertools;

use super::{CaseGenerator, Probability::*, WorkloadProfile};
use crate::{
    arguments::{Class, FillPattern, KEY_LIMIT, Key, NewRows, PRIMARY_ACTOR},
    model::{Applicable, SkipReason, skip_if},
};

pub const FILLS: [FillPattern; 6] = [
    FillPattern::Cycle(4),
    FillPattern::Cycle(4),
    FillPattern::Hashed(3),
    FillPattern::Hashed(6),
    FillPattern::Unique,
    FillPattern::Unique,
];
/// A changed cell gets one of this many classes, including some that no row has had.
pub const CLASS_COUNT: usize = 8;
const FRAGMENT_SIZES: [usize; 8] = [1, 2, 2, 3, 3, 4, 6, 11];
/// These exceed the sizes at which Lance's batches, posting lists and row id ranges change encoding.
const LARGE_FRAGMENT_SIZES: [usize; 4] = [40, 70, 140, 300];
const RANGE_LENGTHS: [Key; 8] = [1, 1, 1, 2, 3, 4, 6, 10];

#[derive(Clone, Copy, PartialEq)]
enum RangeStrategy {
    Uniform,
    /// Starts at a live row in or next to the last range.
    NearLast,
    /// Repeats the last range, even if its rows are deleted.
    RepeatLast,
    /// Takes all the rows that were written as one fragment.
    WholeFragment,
}

const RANGE_STRATEGY_WEIGHTS: [(RangeStrategy, usize); 4] = [
    (RangeStrategy::Uniform, 4),
    (RangeStrategy::NearLast, 4),
    (RangeStrategy::RepeatLast, 2),
    (RangeStrategy::WholeFragment, 2),
];

impl<Sequence> CaseGenerator<Sequence> {
    pub fn generate_initial_rows(&mut self) -> NewRows {
        let sizes: &[_] =
            if self.choices.draw_bool(VeryLow) { &LARGE_FRAGMENT_SIZES } else { &FRAGMENT_SIZES };
        self.rows_per_fragment = self.choices.choose(sizes);
        let fragment_count = self.choices.draw_in(match self.config.profile {
            WorkloadProfile::Compaction => 2..=5,
            // Writers conflict where they share a fragment.
            WorkloadProfile::Concurrency => 1..=2,
            WorkloadProfile::General | WorkloadProfile::Maintenance => 1..=4,
        });
        self.generate_rows(self.rows_per_fragment, fragment_count)
            .expect("the initial rows are within KEY_LIMIT")
    }

    pub fn generate_appended_rows(&mut self) -> Applicable<NewRows> {
        let rows_per_fragment = if self.choices.draw_bool(Half) {
            self.rows_per_fragment
        } else {
            self.choices.choose(&FRAGMENT_SIZES)
        };
        let fragment_count = self.choices.draw_in(1..=2);
        let rows = self.generate_rows(rows_per_fragment, fragment_count)?;
        self.last_keys = Some(rows.ids.clone());
        Ok(rows)
    }

    /// Generates rows that replace all existing rows.
    pub fn generate_replacement_rows(&mut self) -> Applicable<NewRows> {
        self.rows_per_fragment = self.choices.choose(&FRAGMENT_SIZES);
        let fragment_count = self.choices.draw_in(1..=3);
        self.generate_rows(self.rows_per_fragment, fragment_count)
    }

    fn generate_rows(
        &mut self,
        rows_per_fragment: usize,
        fragment_count: usize,
    ) -> Applicable<NewRows> {
        let ids = self.next_key..self.next_key + (rows_per_fragment * fragment_count) as Key;
        skip_if(ids.end > KEY_LIMIT, SkipReason::KeysExhausted)?;
        self.next_key = ids.end;
        let starts = ids.clone().step_by(rows_per_fragment);
        self.fragment_keys.extend(starts.map(|start| start..start + rows_per_fragment as Key));
        let new_fill_probability = match self.actor {
            PRIMARY_ACTOR if ids.start == 0 => VeryLow,
            PRIMARY_ACTOR => Half,
            _ => ThreeQuarters,
        };
        let fill = if self.choices.draw_bool(new_fill_probability) {
            self.generate_fill()
        } else {
            self.default_fill
        };
        Ok(NewRows { ids, rows_per_fragment, fill })
    }

    pub fn generate_fill(&mut self) -> FillPattern {
        if self.choices.draw_bool(ThreeQuarters) {
            FillPattern::Constant(self.generate_class())
        } else {
            self.choices.choose(&FILLS)
        }
    }

    pub fn generate_class(&mut self) -> Class {
        self.last_class = self.choices.draw_below(CLASS_COUNT) as u16;
        (!self.choices.draw_bool(Quarter)).then_some(self.last_class)
    }

    /// Generates a short range of keys, often at or next to the last range.
    pub fn generate_keys(&mut self) -> Range<Key> {
        let last = self.last_keys.clone();
        let strategy = self.choices.choose_weighted(&RANGE_STRATEGY_WEIGHTS);
        let mut live_keys = self.get_snapshot().rows.keys().copied().collect_vec();
        if strategy == RangeStrategy::NearLast
            || strategy == RangeStrategy::WholeFragment && self.choices.draw_bool(Half)
        {
            let is_near =
                |key: &Key| last.iter().any(|last| (last.start - 1..=last.end).contains(key));
            if live_keys.iter().any(is_near) {
                live_keys.retain(is_near);
            }
        }
        let start = self.choices.choose_any(live_keys).unwrap_or(0);
        let existing = match strategy {
            RangeStrategy::RepeatLast => last,
            RangeStrategy::WholeFragment => {
                self.fragment_keys.iter().rfind(|keys| keys.contains(&start)).cloned()
            }
            RangeStrategy::NearLast | RangeStrategy::Uniform => None,
        };
        let length = self.choices.choose(&RANGE_LENGTHS);
        self.last_keys.insert(existing.unwrap_or(start..KEY_LIMIT.min(start + length))).clone()
    }
}
