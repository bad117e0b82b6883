//! Resolves a recipe into a valid history within a budget.

use itertools::Itertools;
use rand::{
    RngExt, SeedableRng,
    seq::{IndexedRandom, SliceRandom},
};
use rustc_hash::FxHashSet;

use super::{
    Budget, FragmentRecipe, GroupRecipe, HistoryRecipe, IdDistribution, MapRecipe, Random,
    ScaledDimension, SplitRecipe, SurvivorPattern, SwarmFeature, SwarmFlags, VersionRecipe,
    rows::{choose_offset, generate_scattered_offsets},
};
use crate::history::{
    Address, CONTAINER_ROWS, Form, FragmentId, Group, History, NewFragment, OldFragment, Version,
};

/// The number of items at each end of a padded list that are not padding.
const UNPADDED_ITEMS: usize = 40;
/// If the scaled count exceeds this, all other counts are minimal.
const MAX_COMBINED_COUNT: u32 = 64;

impl<const VERSIONS: usize> HistoryRecipe<VERSIONS> {
    /// Returns the history that this recipe describes.
    pub fn resolve(&self, budget: Budget) -> History {
        let dimension = match self.dimension {
            ScaledDimension::Survivors if budget.writes_out_rows => ScaledDimension::NewFragments,
            ScaledDimension::Versions if VERSIONS == 1 => ScaledDimension::Groups,
            dimension => dimension,
        };
        let scaled = (budget.count_bits != (0, 0)).then(|| {
            let (low, _) = budget.count_bits;
            // The count must exceed the lower bound, not only approach it.
            (dimension, self.scaled_count.within(budget.count_bits).max((1 << low) + 2))
        });
        // Lance iterates over a Roaring bitmap of ids per version, which is slow for sparse ids.
        let ids = match self.ids {
            IdDistribution::Sparse | IdDistribution::Strided { .. }
                if budget.count_bits.0 >= 16 =>
            {
                match dimension {
                    ScaledDimension::Versions => IdDistribution::Dense,
                    _ => IdDistribution::Strided { shift: 3 },
                }
            }
            ids => ids,
        };
        let mut builder = HistoryBuilder {
            random: Random::seed_from_u64(self.seed),
            flags: self.flags,
            ids,
            budget,
            scaled,
            minimizes_counts: scaled.is_some_and(|(dimension, count)| {
                count > MAX_COMBINED_COUNT && dimension != ScaledDimension::Survivors
            }),
            pending_full_fragments: if budget.fills_fragments() && self.seed.is_multiple_of(2) {
                2
            } else {
                0
            },
            allocated_id_count: 0,
            last_id: None,
            used_ids: FxHashSet::default(),
            live_fragments: Vec::new(),
            known_fragments: Vec::new(),
            read_in_version: FxHashSet::default(),
        };
        let count = builder.take_scaled_count(ScaledDimension::Versions);
        let count = count.unwrap_or(1 + usize::from(self.version_count) % VERSIONS);
        let scaled_version = builder.random.random_range(0..count);
        let pending = builder.scaled.take();
        let mut versions = Vec::with_capacity(count);
        for (index, recipe) in self.versions.iter().cycle().take(count).enumerate() {
            builder.scaled = pending.filter(|_| index == scaled_version);
            versions.push(if builder.is_padding(index, count) {
                Version::Rewrite { form: Form::Compact, groups: vec![Group::default()] }
            } else {
                builder.generate_version(recipe, &self.versions[0])
            });
        }
        History(versions)
    }
}

/// The state of the table after the versions generated so far.
struct HistoryBuilder {
    random: Random,
    flags: SwarmFlags,
    ids: IdDistribution,
    budget: Budget,
    /// The dimension that remains to be scaled, and its count.
    scaled: Option<(ScaledDimension, u32)>,
    /// Keeps the other counts minimal, so that they do not multiply the scaled one.
    minimizes_counts: bool,
    /// How many of the next old fragments keep nearly every row, so that one group exceeds 2^32 rows.
    pending_full_fragments: usize,
    allocated_id_count: u32,
    last_id: Option<u32>,
    used_ids: FxHashSet<u32>,
    /// The fragments that have been written and not read since.
    live_fragments: Vec<NewFragment>,
    known_fragments: Vec<NewFragment>,
    read_in_version: FxHashSet<FragmentId>,
}

impl HistoryBuilder {
    fn is_enabled(&self, feature: SwarmFeature) -> bool {
        self.flags.is_enabled(feature)
    }

    fn draw_feature(&mut self, feature: SwarmFeature, period: u32) -> bool {
        self.is_enabled(feature) && self.random.random_ratio(1, period)
    }

    fn is_padding(&self, position: usize, length: usize) -> bool {
        self.budget.padded && position >= UNPADDED_ITEMS && position + UNPADDED_ITEMS < length
    }

    fn take_scaled_count(&mut self, requested: ScaledDimension) -> Option<usize> {
        let scaled = self.scaled.take_if(|(dimension, _)| *dimension == requested);
        scaled.map(|(_, count)| count as usize)
    }

    /// Chooses the length of a list: the scaled count, rarely zero, or up to `max_count` if `feature`
    /// is enabled.
    fn choose_count(
        &mut self,
        dimension: ScaledDimension,
        feature: SwarmFeature,
        choice: u8,
        max_count: usize,
    ) -> usize {
        if let Some(count) = self.take_scaled_count(dimension) {
            count
        } else if self.scaled.is_none() && self.draw_feature(SwarmFeature::EmptyLists, 12) {
            0
        } else if !self.minimizes_counts && (self.is_enabled(feature) || choice >= 128) {
            1 + usize::from(choice) % max_count
        } else {
            1
        }
    }

    fn generate_version(&mut self, recipe: &VersionRecipe, first: &VersionRecipe) -> Version {
        if let Some(map) = recipe.map
            && self.is_enabled(SwarmFeature::Maps)
            && self.scaled.is_none()
        {
            return Version::Map(self.generate_map(map));
        }
        if self.scaled.is_none() && self.draw_feature(SwarmFeature::Removals, 4) {
            return Version::Remove(self.generate_removal());
        }
        self.read_in_version.clear();
        let count = self.choose_count(
            ScaledDimension::Groups,
            SwarmFeature::ManyGroups,
            recipe.group_count,
            3,
        );
        let unpadded = (0..count).filter(|&index| !self.is_padding(index, count)).collect_vec();
        let recipe_at = |index: usize| &recipe.groups[index % recipe.groups.len()];
        // All old fragments are generated first, so that new ids are above all old ones.
        let read = unpadded
            .iter()
            .map(|&index| self.generate_old_fragments(recipe_at(index)))
            .collect_vec();
        let mut groups = vec![Group::default(); count];
        for (index, old) in unpadded.into_iter().zip(read) {
            groups[index] = self.generate_group(old, recipe_at(index));
        }
        if self.is_enabled(SwarmFeature::ShuffledGroups) && !self.budget.padded {
            groups.shuffle(&mut self.random);
        }
        let form = match if self.is_enabled(SwarmFeature::MixedForms) {
            recipe.form
        } else {
            first.form
        } {
            // A direct map has no list to pad.
            Form::Direct if self.budget.padded => Form::CompactWithLayout,
            form => form,
        };
        Version::Rewrite { form, groups }
    }

    fn generate_old_fragments(&mut self, recipe: &GroupRecipe) -> Vec<OldFragment> {
        let count = self
            .choose_count(ScaledDimension::OldFragments, SwarmFeature::Merges, recipe.old_count, 4)
            .max(self.pending_full_fragments);
        let is_fully_deleted =
            self.draw_feature(SwarmFeature::DeletedGroups, 3) && self.scaled.is_none();
        let start = self.random.random_range(0..4) * usize::from(self.minimizes_counts);
        let recipes = recipe.old.iter().cycle().skip(start).take(count);
        let old = recipes.enumerate().map(|(index, old)| {
            self.generate_old_fragment(old, is_fully_deleted || self.is_padding(index, count))
        });
        let mut old = old.collect_vec();
        if self.is_enabled(SwarmFeature::ShuffledOld) && !self.budget.padded {
            old.shuffle(&mut self.random);
        } else {
            old.sort_unstable_by_key(|old| old.id);
        }
        old
    }

    fn generate_old_fragment(
        &mut self,
        recipe: &FragmentRecipe,
        is_fully_deleted: bool,
    ) -> OldFragment {
        let NewFragment { id, mut rows } = self.choose_old_fragment(recipe);
        if let Some(count) = self.take_scaled_count(ScaledDimension::Survivors) {
            let (rows, survivors) = generate_scattered_offsets(count as u32, &mut self.random);
            return OldFragment { id, rows, survivors, run_compressed: recipe.run_compressed };
        }
        let mut pattern = match recipe.survivors {
            _ if is_fully_deleted => SurvivorPattern::None,
            SurvivorPattern::None if self.is_enabled(SwarmFeature::DeletedFragments) => {
                SurvivorPattern::None
            }
            SurvivorPattern::All | SurvivorPattern::None
                if !self.is_enabled(SwarmFeature::WholeFragments) =>
            {
                SurvivorPattern::FewDeletions(0)
            }
            SurvivorPattern::None => SurvivorPattern::All,
            SurvivorPattern::FewDeletions(_)
            | SurvivorPattern::FewRows(_)
            | SurvivorPattern::Runs(_)
                if !self.is_enabled(SwarmFeature::Deletions)
                    && self.is_enabled(SwarmFeature::WholeFragments) =>
            {
                SurvivorPattern::All
            }
            SurvivorPattern::Stride { .. } | SurvivorPattern::Density { .. }
                if !self.is_enabled(SwarmFeature::Patterns)
                    && !self.is_enabled(SwarmFeature::Deletions) =>
            {
                SurvivorPattern::All
            }
            pattern => pattern,
        };
        if self.pending_full_fragments > 0 {
            (self.pending_full_fragments, pattern) =
                (self.pending_full_fragments - 1, SurvivorPattern::FewDeletions(recipe.source));
        }
        // Each of the many new fragments needs at least one row.
        if let Some((ScaledDimension::NewFragments, count)) = self.scaled {
            (rows, pattern) = (rows.max(count * 2), SurvivorPattern::FewDeletions(recipe.source));
        }
        let window_rows = match pattern {
            SurvivorPattern::FewRows(_) => rows,
            _ => rows.min(self.budget.containers.max(1).saturating_mul(CONTAINER_ROWS)),
        };
        let start = (rows - window_rows) * self.random.random_range(0..2);
        let window = start..start + window_rows;
        let mut survivors = pattern.resolve(window, self.budget.runs, &mut self.random);
        let allows_no_survivors =
            is_fully_deleted || self.is_enabled(SwarmFeature::DeletedFragments);
        if survivors.is_empty() && rows > 0 && !allows_no_survivors {
            survivors = (rows - 1..rows).into();
        }
        let requested = match (
            self.is_enabled(SwarmFeature::RunContainers),
            self.is_enabled(SwarmFeature::UncompressedContainers),
        ) {
            (true, false) => true,
            (false, true) => false,
            _ => recipe.run_compressed,
        };
        let run_compressed = requested || survivors.len() > self.budget.uncompressed_rows;
        let budget = &mut self.budget;
        budget.runs = budget.runs.saturating_sub(survivors.runs().len() as u32);
        budget.containers = budget.containers.saturating_sub(survivors.containers());
        budget.uncompressed_rows -= if run_compressed { 0 } else { survivors.len() };
        OldFragment { id, rows, survivors, run_compressed }
    }

    fn choose_old_fragment(&mut self, recipe: &FragmentRecipe) -> NewFragment {
        let min_rows = u32::from(!self.is_enabled(SwarmFeature::EmptyOld));
        let rows = recipe.rows.within(self.budget.row_bits).max(min_rows);
        let prefers_unused =
            self.is_enabled(SwarmFeature::FreshFragmentsLater) && recipe.source >= 160;
        let known = if self.draw_feature(SwarmFeature::ReusedIds, 6) {
            self.known_fragments.choose(&mut self.random).copied()
        } else if self.live_fragments.is_empty() || prefers_unused {
            None
        } else {
            Some(
                self.live_fragments
                    .swap_remove(usize::from(recipe.source) % self.live_fragments.len()),
            )
        };
        if let Some(mut known) = known
            && self.read_in_version.insert(known.id)
        {
            if self.draw_feature(SwarmFeature::ChangedRowCounts, 4) {
                let nearby = [known.rows.saturating_sub(1), known.rows.saturating_add(1), rows];
                known.rows = nearby[self.random.random_range(0..3)];
            }
            return known;
        }
        let fresh = NewFragment { id: self.allocate_id(false), rows };
        self.read_in_version.insert(fresh.id);
        self.known_fragments.push(fresh);
        fresh
    }

    fn generate_group(&mut self, old: Vec<OldFragment>, recipe: &GroupRecipe) -> Group {
        let (split, parts) = match self.take_scaled_count(ScaledDimension::NewFragments) {
            Some(count) if matches!(recipe.split, SplitRecipe::Uneven) => {
                (SplitRecipe::Uneven, count * 3 / 2)
            }
            Some(count) => (SplitRecipe::Even, count),
            None if self.minimizes_counts
                || !self.is_enabled(SwarmFeature::Splits) && recipe.new_count < 128 =>
            {
                (SplitRecipe::Merge, 1)
            }
            None => (recipe.split, 2 + usize::from(recipe.new_count) % 5),
        };
        let survivors: Vec<_> = old.iter().map(|old| old.survivors.len()).collect();
        let mut sizes = split.resolve(&survivors, parts as u32, &mut self.random);
        while self.draw_feature(SwarmFeature::EmptyNew, if self.minimizes_counts { 16 } else { 3 })
        {
            sizes.insert(self.random.random_range(0..=sizes.len()), 0);
        }
        let mut ids: Vec<_> = (0..sizes.len()).map(|index| self.choose_new_id(index > 0)).collect();
        if self.is_enabled(SwarmFeature::ShuffledNew) {
            ids.shuffle(&mut self.random);
        }
        let new = ids.into_iter().zip(sizes).map(|(id, rows)| NewFragment { id, rows });
        let new: Vec<_> = new.collect();
        self.live_fragments.extend(&new);
        self.known_fragments.extend(&new);
        Group { old, new }
    }

    fn choose_new_id(&mut self, follows_new_id: bool) -> FragmentId {
        if self.draw_feature(SwarmFeature::ReusedIds, 4)
            && let Some(earlier) = self.known_fragments.choose(&mut self.random)
        {
            return earlier.id;
        }
        self.allocate_id(follows_new_id && !self.is_enabled(SwarmFeature::IrregularIds))
    }

    fn allocate_id(&mut self, consecutive: bool) -> FragmentId {
        let (issued, is_irregular) =
            (self.allocated_id_count, self.is_enabled(SwarmFeature::IrregularIds));
        self.allocated_id_count += 1;
        let after = |gap: u32| self.last_id.map(|last| last.wrapping_add(gap));
        let mut id = match self.ids {
            _ if consecutive => after(1).unwrap_or(0),
            IdDistribution::Dense => after(1).unwrap_or(0),
            IdDistribution::DenseFrom(first) => {
                after(1).unwrap_or(first.within((0, 31)).saturating_sub(2))
            }
            IdDistribution::Strided { shift } if is_irregular => {
                issued.rotate_left(u32::from(shift) % 32)
            }
            IdDistribution::Strided { shift } => after(1 << (shift % 25)).unwrap_or(0),
            IdDistribution::Sparse if is_irregular => self.random.random(),
            IdDistribution::Sparse => after(self.random.random_range(1..2000)).unwrap_or(7),
            IdDistribution::AtLimits if is_irregular => {
                [u32::MAX - issued / 2, issued / 2][issued as usize % 2]
            }
            IdDistribution::AtLimits => {
                after(1).unwrap_or(u32::MAX - self.random.random_range(1..40))
            }
        };
        while !self.used_ids.insert(id) {
            id = self.random.random();
        }
        self.last_id = Some(id);
        FragmentId(id)
    }

    fn generate_map(&mut self, recipe: MapRecipe) -> Vec<(Address, Option<Address>)> {
        let (MapRecipe::Deletes(size) | MapRecipe::Partial(size) | MapRecipe::Arbitrary(size)) =
            recipe;
        let size = u32::from(size) % if self.minimizes_counts { 3 } else { 12 };
        let fresh = NewFragment { id: self.allocate_id(false), rows: size + 1 };
        self.known_fragments.push(fresh);
        let one_fragment = self.choose_address().fragment();
        let entries = (0..size).map(|offset| {
            let (from, deleted) = (self.choose_address(), self.random.random_ratio(1, 4));
            match recipe {
                MapRecipe::Deletes(_) => (one_fragment.at(from.offset()), None),
                _ if deleted => (from, None),
                MapRecipe::Partial(_) => (from, Some(fresh.id.at(offset))),
                MapRecipe::Arbitrary(_) => (from, Some(self.choose_address())),
            }
        });
        let entries = entries.unique_by(|entry| entry.0).collect();
        self.live_fragments.push(fresh);
        entries
    }

    /// Chooses fragments of any kind: live, rewritten, unused, or about to be written. A long list
    /// outnumbers the fragments of a batch.
    fn generate_removal(&mut self) -> Vec<FragmentId> {
        let mut ids = Vec::new();
        for _ in 0..self.random.random_range(0..3) {
            ids.push(self.choose_address().fragment());
        }
        let next_id = self.last_id.map_or(0, |last| last.wrapping_add(1));
        let (distance, count) = match self.random.random_range(0..8) {
            0 | 1 => (0, 1),
            2 => (1 << 20, MAX_COMBINED_COUNT),
            _ => (0, 0),
        };
        ids.extend((0..count).map(|index| FragmentId(next_id.wrapping_add(distance + index))));
        ids
    }

    /// Chooses an address in or just past a known fragment, or the tombstone.
    fn choose_address(&mut self) -> Address {
        let candidates =
            if self.random.random() { &self.live_fragments } else { &self.known_fragments };
        match candidates.choose(&mut self.random).or(self.known_fragments.last()) {
            Some(known) if !self.random.random_ratio(1, 24) => {
                known.id.at(choose_offset(known.rows.saturating_add(1), &mut self.random))
            }
            _ => Address::TOMBSTONE,
        }
    }
}
