//! Draws random choices. Each case has its own weight for every named alternative, so that it
//! uses a few features heavily and most not at all.

use std::ops::RangeInclusive;

use engine::input::{Random, digest};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use strum::VariantArray;

use super::profile::PROFILES;
use crate::data::{CLASS_COUNT, Column, FieldPath, FieldSpec, list_columns, to_arrow_fields};

/// A name has one of these weights in a case. None is zero, so every choice has an alternative.
const SWARM_WEIGHTS: [u32; 8] = [1, 1, 1, 1, 12, 12, 24, 96];

const FAVORED_WEIGHT: u32 = 200;

pub struct SwarmGenerator {
    random: Random,
    seed: u64,
    /// An entry of [`PROFILES`].
    profile: &'static [&'static str],
    /// The schema that the table has if every step so far succeeds.
    pub fields: Vec<FieldSpec>,
    /// The columns that recent steps have indexed or changed, which later steps prefer.
    pub focus: Vec<FieldPath>,
    /// The file version of the table.
    pub file_version: &'static str,
    /// The seed of the next new row.
    pub next_row_seed: u16,
    pub has_index: bool,
    /// The column of the last full-text index.
    pub text_index_column: Option<FieldPath>,
    /// Whether a step has created a branch or a clone.
    pub has_fork: bool,
    pub(super) name_count: usize,
}

impl SwarmGenerator {
    pub fn new(input: &[u8]) -> Self {
        let seed = digest(input);
        Self {
            random: Random::seed_from_u64(seed),
            seed,
            profile: PROFILES[(seed % PROFILES.len() as u64) as usize],
            fields: Vec::new(),
            focus: Vec::new(),
            file_version: "2.2",
            next_row_seed: 0,
            has_index: false,
            text_index_column: None,
            has_fork: false,
            name_count: 0,
        }
    }

    /// Returns the weight of `name` in this case.
    pub fn get_weight(&self, name: &str) -> u32 {
        if self.is_favored(name) {
            return FAVORED_WEIGHT;
        }
        SWARM_WEIGHTS[self.hash_name(name) as usize % SWARM_WEIGHTS.len()]
    }

    /// Whether this case uses the feature `name`, which holds for `percent` of all cases.
    pub fn is_enabled(&self, name: &str, percent: u64) -> bool {
        self.is_favored(name) || self.hash_name(name) / SWARM_WEIGHTS.len() as u64 % 100 < percent
    }

    pub fn is_favored(&self, name: &str) -> bool {
        self.profile.contains(&name)
    }

    fn hash_name(&self, name: &str) -> u64 {
        digest(&[&self.seed.to_le_bytes(), name.as_bytes()].concat())
    }

    pub fn draw_percent(&mut self, percent: u32) -> bool {
        self.random.random_ratio(percent, 100)
    }

    pub fn draw_in(&mut self, range: RangeInclusive<usize>) -> usize {
        self.random.random_range(range)
    }

    /// Calls `generate` with a probability of `percent`.
    pub fn draw_optional<T>(
        &mut self,
        percent: u32,
        generate: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        if self.draw_percent(percent) { generate(self) } else { None }
    }

    /// Calls `generate` a random number of times, and returns its results.
    pub fn draw_list<T>(
        &mut self,
        length: RangeInclusive<usize>,
        mut generate: impl FnMut(&mut Self) -> Option<T>,
    ) -> Vec<T> {
        (0..self.draw_in(length)).filter_map(|_| generate(self)).collect()
    }

    pub fn draw_class(&mut self) -> u16 {
        self.random.random_range(0..CLASS_COUNT)
    }

    pub fn choose<T: Clone>(&mut self, items: &[T]) -> T {
        items.choose(&mut self.random).expect("there is an alternative").clone()
    }

    /// Returns `None` if every weight is zero.
    pub fn choose_weighted<T: Clone>(
        &mut self,
        items: &[T],
        get_weight: impl Fn(&Self, &T) -> u32,
    ) -> Option<T> {
        let weighted: Vec<_> = items.iter().map(|item| (item, get_weight(self, item))).collect();
        let (item, _) = weighted.choose_weighted(&mut self.random, |(_, weight)| *weight).ok()?;
        Some((*item).clone())
    }

    /// Chooses among `items` by the weights of their names in this case.
    pub fn choose_named<T: Copy + Into<&'static str>>(&mut self, items: &[T]) -> T {
        self.choose_weighted(items, |generator, &item| generator.get_weight(item.into()))
            .expect("there is an alternative")
    }

    /// Chooses a variant of an enum. The first one is the usual choice.
    pub fn choose_variant<T: Copy + VariantArray + Into<&'static str>>(&mut self) -> T {
        if self.draw_percent(30) { T::VARIANTS[0] } else { self.choose_named(T::VARIANTS) }
    }

    pub fn list_columns(&self) -> Vec<Column> {
        list_columns(&to_arrow_fields(&self.fields))
    }

    /// Chooses a column that satisfies `is_eligible`, preferring those in focus.
    pub fn choose_column(&mut self, is_eligible: impl Fn(&Column) -> bool) -> Option<Column> {
        const FOCUS_WEIGHT: u32 = 5;
        self.choose_weighted(&self.list_columns(), |generator, column| match is_eligible(column) {
            true if generator.focus.contains(&column.path) => FOCUS_WEIGHT,
            is_eligible => is_eligible.into(),
        })
    }

    /// Chooses a column that SQL can name.
    pub fn choose_sql_column(&mut self) -> Option<Column> {
        self.choose_column(|column| !column.is_repeated)
    }

    /// Chooses a few distinct columns for a projection.
    pub fn choose_projection(&mut self) -> Vec<FieldPath> {
        let mut paths =
            self.draw_list(1..=3, |generator| Some(generator.choose_sql_column()?.path));
        paths.sort();
        paths.dedup_by(|child, parent| child.starts_with(parent));
        if self.draw_percent(50) {
            paths.reverse();
        }
        paths
    }
}
