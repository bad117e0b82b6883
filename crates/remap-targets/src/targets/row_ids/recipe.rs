//! Generates the operations of a case.

use arbitrary::Arbitrary;
use rand::{RngExt, SeedableRng, seq::SliceRandom};

use super::operation::{IdRun, IndexMethod, LineageOperation, NewSegment, SegmentConstructor};
use crate::history::{
    Offsets,
    recipe::{Magnitude, Random, SurvivorPattern},
};

const MAX_OPERATION_COUNT: usize = 8;
/// Lance searches the segments only if at most 64 of them cover one id.
const DEEP_OVERLAP_COUNTS: std::ops::Range<u32> = 60..70;
/// Ids start near these values, where Lance's integers, arrays and sets have boundaries.
const ID_BOUNDARIES: [u64; 8] = [0, 0, 0, 1 << 16, 1 << 32, 1 << 33, 1 << 48, u64::MAX];
/// The first ids of the large fragments.
const LARGE_FIRST_IDS: [u64; 4] = [0, 1 << 24, 1 << 40, 1 << 60];

#[derive(Arbitrary)]
pub struct RowIdsRecipe {
    seed: u64,
    large_choice: u8,
    operation_count: u8,
    first_segments: SegmentsRecipe,
    operations: [OperationRecipe; MAX_OPERATION_COUNT],
}

#[derive(Arbitrary)]
struct OperationRecipe {
    kind: OperationKind,
    fragment: u8,
    pattern: SurvivorPattern,
    flags: [bool; 2],
    index_method: Option<IndexMethod>,
}

#[derive(Arbitrary)]
enum OperationKind {
    Append(SegmentsRecipe),
    /// Appends a range above all ids, as the default writer does.
    AppendRange,
    Delete,
    Update,
    UpdateColumns,
    Compact,
    CompactAll,
    Reload,
    Remove,
}

#[derive(Arbitrary)]
struct SegmentsRecipe {
    count: u8,
    segments: [SegmentRecipe; 3],
}

#[derive(Arbitrary)]
struct SegmentRecipe {
    constructor: SegmentConstructor,
    id_count: Magnitude,
    max_run_length: Magnitude,
    max_gap: Magnitude,
    /// The size of the rare wide gaps.
    wide_gap: Option<Magnitude>,
    order_choice: u8,
}

struct OperationGenerator {
    random: Random,
    /// A segment has about `2^bits` ids, with `bits` from this inclusive range.
    id_count_bits: (u32, u32),
    /// The id near which most segments start.
    base_id: u64,
    /// An id above those of the most recent segment.
    next_id: u64,
    /// The row count of the most recent fragment.
    row_count: u32,
}

impl RowIdsRecipe {
    pub fn resolve(&self, draw: u64) -> Vec<LineageOperation> {
        let mut random = Random::seed_from_u64(self.seed);
        let (id_count_bits, max_operation_count) = match draw % 1024 {
            0 => ((16, 16), 1),
            1..24 => ((9, 12), 3),
            24..256 => ((5, 8), 5),
            _ => ((0, 5), MAX_OPERATION_COUNT),
        };
        let boundary = ID_BOUNDARIES[random.random_range(0..ID_BOUNDARIES.len())];
        let base_id = boundary.saturating_sub(random.random_range(0..2 << id_count_bits.1));
        let mut generator =
            OperationGenerator { random, id_count_bits, base_id, next_id: base_id, row_count: 0 };

        let mut operations = Vec::new();
        let large_count = [0, 0, 0, 1, 1, 2][usize::from(self.large_choice) % 6];
        for index in 0..large_count {
            let first_id =
                LARGE_FIRST_IDS[(self.seed as usize % 4 + index) % LARGE_FIRST_IDS.len()];
            operations.push(LineageOperation::AppendLarge { first_id });
            if first_id == 0 {
                generator.base_id = generator.base_id.saturating_add(1 << 21);
            }
        }
        operations.push(generator.generate_append(&self.first_segments));
        if (draw >> 32).is_multiple_of(512) {
            operations.extend(generator.generate_deep_overlap());
        }
        let count = usize::from(self.operation_count) % (max_operation_count + 1);
        for recipe in &self.operations[..count] {
            operations.extend(recipe.index_method.map(LineageOperation::BuildIndex));
            operations.push(generator.generate_operation(recipe));
        }
        let last_method = self.operations[0].index_method.unwrap_or(IndexMethod::Reusing);
        operations.push(LineageOperation::BuildIndex(last_method));
        operations
    }
}

impl OperationGenerator {
    fn generate_segment(&mut self, recipe: &SegmentRecipe) -> NewSegment {
        let mut remaining_count = recipe.id_count.within(self.id_count_bits);
        // Few segments are empty.
        remaining_count = remaining_count.max(self.random.random_ratio(7, 8).into());
        let max_run_length = recipe.max_run_length.up_to(2 * remaining_count);
        let max_gap = recipe.max_gap.up_to(1 << 7);
        let wide_gap_period = 1 + remaining_count / max_run_length / 2;
        // Segments that start at the same id are interleaved.
        let mut next_id = if self.random.random() { self.base_id } else { self.next_id };
        let mut runs = Vec::new();
        while remaining_count > 0 {
            let length = self.random.random_range(1..=max_run_length).min(remaining_count);
            runs.push(IdRun(next_id, length));
            remaining_count -= length;
            self.next_id = next_id.saturating_add(length.into());
            let gap = match recipe.wide_gap.filter(|_| self.random.random_ratio(1, wide_gap_period))
            {
                Some(gap) if recipe.order_choice >= 128 => gap.within((16, 16)).into(),
                Some(gap) if recipe.order_choice >= 64 => u64::from(gap.within((31, 32))) + 1,
                Some(gap) => u64::from(gap.within((8, 32))) + self.random.random_range(0..2),
                None => self.random.random_range(1..=max_gap).into(),
            };
            next_id = self.next_id.saturating_add(gap);
        }
        match recipe.order_choice % 8 {
            0 => runs.reverse(),
            1 => runs.shuffle(&mut self.random),
            _ => {}
        }
        NewSegment { runs, constructor: recipe.constructor }
    }

    fn generate_append(&mut self, recipe: &SegmentsRecipe) -> LineageOperation {
        let count = [1, 1, 2, 3][usize::from(recipe.count) % 4];
        let segments =
            recipe.segments[..count].iter().map(|segment| self.generate_segment(segment));
        let segments = Vec::from_iter(segments);
        self.row_count = segments.iter().map(NewSegment::count_ids).sum::<u64>() as u32;
        LineageOperation::Append(segments)
    }

    /// Generates fragments whose id ranges all overlap.
    fn generate_deep_overlap(&mut self) -> Vec<LineageOperation> {
        let count = u64::from(self.random.random_range(DEEP_OVERLAP_COUNTS));
        let create_fragment = |index: u64| {
            let runs =
                [index, index + count].map(|offset| IdRun(self.next_id.saturating_add(offset), 1));
            let segment = NewSegment { runs: runs.into(), constructor: SegmentConstructor::Slice };
            LineageOperation::Append(vec![segment])
        };
        (0..count).map(create_fragment).collect()
    }

    fn generate_offsets(&mut self, pattern: SurvivorPattern) -> Offsets {
        pattern.resolve(0..self.row_count, self.row_count, &mut self.random)
    }

    fn generate_operation(&mut self, recipe: &OperationRecipe) -> LineageOperation {
        let fragment = recipe.fragment.into();
        let [first_flag, second_flag] = recipe.flags;
        match &recipe.kind {
            OperationKind::Append(segments) => self.generate_append(segments),
            OperationKind::AppendRange => {
                let run = IdRun(self.next_id, self.random.random_range(1..=self.row_count.max(1)));
                self.next_id = self.next_id.saturating_add(run.1.into());
                let segment =
                    NewSegment { runs: vec![run], constructor: SegmentConstructor::Ranges };
                LineageOperation::Append(vec![segment])
            }
            OperationKind::Delete => {
                let offsets = self.generate_offsets(recipe.pattern);
                LineageOperation::Delete { fragment, offsets, as_set: first_flag }
            }
            OperationKind::Update => {
                let offsets = self.generate_offsets(recipe.pattern);
                let shuffle_seed = if first_flag { self.random.random() } else { 0 };
                LineageOperation::Update { fragment, offsets, shuffle_seed }
            }
            OperationKind::UpdateColumns => {
                let offsets = self.generate_offsets(recipe.pattern);
                let offsets = self.random.random_ratio(7, 8).then_some(offsets);
                let (has_row_count, is_spilled) = (first_flag, second_flag);
                LineageOperation::UpdateColumns { fragment, offsets, has_row_count, is_spilled }
            }
            OperationKind::Compact | OperationKind::CompactAll => {
                let count = match recipe.kind {
                    OperationKind::CompactAll => MAX_OPERATION_COUNT as u16,
                    _ => self.random.random_range(1..=2),
                };
                let size_count = self.random.random_range(0..4);
                let sizes = (0..size_count).map(|_| self.random.random_range(0..=self.row_count));
                LineageOperation::Compact {
                    fragments: (fragment..fragment + count).collect(),
                    sizes: sizes.collect(),
                    by_id: first_flag,
                    allow_incomplete: second_flag,
                }
            }
            OperationKind::Reload => {
                LineageOperation::Reload { fragment, reencodes: first_flag || second_flag }
            }
            OperationKind::Remove => LineageOperation::Remove { fragment },
        }
    }
}
