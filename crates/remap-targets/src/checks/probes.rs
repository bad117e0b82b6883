//! Selects the addresses that a case looks up.

use arbitrary::Arbitrary;
use engine::{
    edit::{Edit, build_removal_edits, edit},
    validation::{ValidationError, check_limit},
};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use serde::{Deserialize, Serialize};

use crate::{
    history::{
        Address, FragmentId, History,
        recipe::{Budget, Magnitude, Random},
    },
    model::{HistoryModel, MappedSpan},
};

const DEFAULT_LOOKUPS: u32 = 1 << 14;
const MAX_LOOKUPS: u64 = 1 << 22;
const MAX_BATCH_LOOKUPS: u64 = 1 << 24;
/// Lance indexes a chain of 32 steps or more, and then remaps 2^16 rows at a time. One in
/// [`LONG_BATCH_PERIOD`] of the histories with these lengths gets a batch of about that size.
const INDEXED_CHAIN_LENGTHS: std::ops::Range<usize> = 32..72;
const LONG_BATCH_PERIOD: u64 = 32;
/// The sample size of even the most expensive case.
const MIN_SAMPLE_SIZE: usize = 4;

/// The parameters that select the lookups of a case.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProbeConfig {
    /// Seeds the sample and the order of the batches.
    pub seed: u64,
    /// Every address is looked up if that takes at most this many lookups.
    #[serde(rename = "lookups")]
    pub max_lookups: u32,
    /// The length of the batches that repeat addresses.
    pub batch_length: u32,
    /// Addresses that are always looked up, before the others.
    #[serde(rename = "always", skip_serializing_if = "Vec::is_empty")]
    pub pinned_addresses: Vec<Address>,
    /// A batch that is remapped before the others.
    #[serde(rename = "batch", skip_serializing_if = "Vec::is_empty")]
    pub pinned_batch: Vec<Option<Address>>,
}

impl Default for ProbeConfig {
    fn default() -> Self {
        Self {
            seed: 0,
            max_lookups: DEFAULT_LOOKUPS,
            batch_length: 8,
            pinned_addresses: Vec::new(),
            pinned_batch: Vec::new(),
        }
    }
}

/// The recipe for a [`ProbeConfig`].
#[derive(Arbitrary, Debug)]
pub struct ProbeRecipe {
    seed: u32,
    batch_length: Magnitude,
}

impl ProbeRecipe {
    /// Chooses the parameters for `history`. Long batches are expensive, so `draw` rarely selects them.
    pub fn resolve(&self, history: &History, budget: Budget, draw: u64) -> ProbeConfig {
        let bits = match (draw >> 32) % 2048 {
            0..4 => (16, 17),
            4..16 => (11, 15),
            16..160 => (6, 10),
            _ => (0, 5),
        };
        let max_batch_length =
            u64::from(budget.lookups).max(1 << bits.1 << 2) / estimate_lookup_cost(history);
        let mut batch_length = u64::from(self.batch_length.within(bits)).min(max_batch_length);
        if INDEXED_CHAIN_LENGTHS.contains(&history.0.len())
            && (draw >> 48).is_multiple_of(LONG_BATCH_PERIOD)
        {
            let max_length = MAX_BATCH_LOOKUPS / estimate_lookup_cost(history);
            batch_length = u64::from(self.batch_length.within((16, 16)) + 1).min(max_length);
        }
        ProbeConfig {
            seed: self.seed.into(),
            max_lookups: budget.lookups,
            batch_length: batch_length as u32,
            ..ProbeConfig::default()
        }
    }
}

/// Estimates the cost of one lookup, in versions. Ranking a row of a Roaring bitmap visits all
/// containers and runs before it.
fn estimate_lookup_cost(history: &History) -> u64 {
    let rank_costs = history.old_fragments().map(|old| {
        let runs = if old.run_compressed { old.survivors.runs().len() as u32 } else { 0 };
        old.survivors.containers() / 16 + runs / 64
    });
    history.0.len().max(1) as u64 + u64::from(rank_costs.max().unwrap_or(0))
}

impl ProbeConfig {
    /// Checks that the lookups in `history` are within the limits.
    pub fn validate(&self, history: &History) -> Result<(), ValidationError> {
        let listed = (self.pinned_addresses.len() + self.pinned_batch.len()) as u64
            + u64::from(self.batch_length);
        check_limit("probing.lookups", self.max_lookups.into(), "lookups", MAX_LOOKUPS)?;
        check_limit(
            "probing",
            listed * estimate_lookup_cost(history),
            "lookups in batches",
            MAX_BATCH_LOOKUPS,
        )
    }

    /// Returns edits that each reduce the lookups.
    pub fn build_edits(&self) -> Vec<Edit<Self>> {
        let mut edits = vec![
            edit(|probing: &mut Self| probing.pinned_addresses.truncate(1)),
            edit(|probing: &mut Self| (probing.seed, probing.max_lookups) = (0, DEFAULT_LOOKUPS)),
            edit(|probing: &mut Self| probing.batch_length = 0),
        ];
        edits.extend(build_removal_edits(self.pinned_batch.len(), |probing: &mut Self| {
            &mut probing.pinned_batch
        }));
        edits.push(edit(|probing: &mut Self| {
            let failing_address = probing.pinned_addresses.first().copied();
            probing.pinned_batch.fill(failing_address);
        }));
        edits
    }

    /// Returns the sorted addresses to look up, and whether they are only a sample of the rows.
    pub fn select_addresses(
        &self,
        history: &History,
        model: &HistoryModel,
    ) -> (Vec<Address>, bool) {
        let random = &mut Random::seed_from_u64(self.seed);
        let quota = (u64::from(self.max_lookups) / estimate_lookup_cost(history)) as usize;
        let rows: u64 = history.layouts().map(|(_, rows)| u64::from(rows) + 1).sum();
        let entries = history.0.iter().flat_map(|version| version.entries());
        let sampled = rows + entries.clone().count() as u64 > quota as u64;
        let mut addresses = if sampled {
            sample_addresses(model, (quota / 4).max(MIN_SAMPLE_SIZE), random)
        } else {
            let every_row = |(id, rows): (FragmentId, u32)| (0..=rows).map(move |row| id.at(row));
            let mapped = entries.flat_map(|&(from, to)| [Some(from), to]).flatten();
            let with_successor = |address: Address| [address, Address(address.0.wrapping_add(1))];
            history.layouts().flat_map(every_row).chain(mapped.flat_map(with_successor)).collect()
        };
        let count_per_end = if quota > MIN_SAMPLE_SIZE { 2 } else { 1 };
        for old in take_both_ends(history.old_fragments(), count_per_end) {
            let first = old.survivors.runs().first().map_or(0, |run| run.start);
            addresses
                .extend([first, old.survivors.end().saturating_sub(1)].map(|row| old.id.at(row)));
            addresses.extend(generate_near_misses(old.id, old.rows, first, random));
        }
        for new in take_both_ends(history.new_fragments(), count_per_end) {
            addresses.extend([0, new.rows].map(|row| new.id.at(row)));
        }
        for id in take_both_ends(history.removed_fragments(), count_per_end) {
            addresses.extend([id.at(0), id.at(u32::MAX)]);
        }
        addresses.extend([Address(0), FragmentId::TOMBSTONE.at(0), Address::TOMBSTONE]);
        addresses.extend(&self.pinned_addresses);
        addresses.sort();
        addresses.dedup();
        (addresses, sampled)
    }
}

/// Yields the first and last `count` items, where a truncated index is most likely to fail.
fn take_both_ends<T>(
    items: impl Iterator<Item = T> + Clone,
    count: usize,
) -> impl Iterator<Item = T> {
    let tail = items.clone().count().saturating_sub(count);
    let is_at_end = move |index| index < count || index >= tail;
    items.enumerate().filter_map(move |(index, item)| is_at_end(index).then_some(item))
}

/// Returns addresses past the end of fragment `id`, and near misses of its `row`.
fn generate_near_misses(id: FragmentId, rows: u32, row: u32, random: &mut Random) -> [Address; 6] {
    let mut high_bit = || 1 << random.random_range(0..32);
    [
        id.at(rows),
        id.at(u32::MAX),
        id.at(row ^ high_bit()),
        id.at((rows | 63).saturating_add(1)),
        FragmentId(id.0 ^ high_bit()).at(row),
        FragmentId(id.0.wrapping_sub(1)).at(row),
    ]
}

/// Samples the boundaries on the old and the new side of each version, and rows between them.
fn sample_addresses(model: &HistoryModel, quota: usize, random: &mut Random) -> Vec<Address> {
    let versions = model.versions();
    let mut samples = Vec::new();
    if versions.iter().map(|version| version.spans().len()).sum::<usize>() <= quota {
        for (index, version) in versions.iter().enumerate() {
            let ends = version.spans().iter().flat_map(|span| [span.first, span.last]);
            samples.extend(ends.map(|address| (index, address)));
        }
    }
    for _ in 0..quota {
        let index = random.random_range(0..versions.len());
        samples.extend(
            versions[index]
                .spans()
                .choose(random)
                .map(|span| (index, choose_span_address(span, random))),
        );
    }
    samples.sort_unstable_by_key(|&(index, _)| index);
    // A later version's boundary is looked up both directly and through the row that moves to it.
    let mut addresses: Vec<_> = samples.iter().map(|&(_, address)| address).collect();
    let mut origins = Vec::new();
    for (index, version) in versions.iter().enumerate().rev() {
        map_to_sources(version.spans(), &mut origins);
        while index > 0
            && let Some((_, address)) = samples.pop_if(|sample| sample.0 == index)
        {
            origins.push(address);
        }
    }
    addresses.extend(origins);
    addresses
}

/// Chooses an address of `span`: an end, an aligned old or new offset or its predecessor, or any.
fn choose_span_address(span: &MappedSpan, random: &mut Random) -> Address {
    let length = span.last.0 - span.first.0;
    let uniform = random.random_range(0..=length);
    let mut round_from = |start: Address| {
        let low_bits = (1 << random.random_range(0..=(length + 1).ilog2())) - 1;
        let round =
            (start.0.wrapping_add(uniform) & !low_bits).saturating_sub(random.random_range(0..2));
        round.saturating_sub(start.0).min(length)
    };
    let choices =
        [0, length, round_from(span.first), round_from(span.to.unwrap_or(span.first)), uniform];
    Address(span.first.0 + choices[random.random_range(0..choices.len())])
}

/// Replaces each of `addresses` that is a destination in `spans` by its source.
fn map_to_sources(spans: &[MappedSpan], addresses: &mut Vec<Address>) {
    if addresses.is_empty() {
        return;
    }
    addresses.sort();
    addresses.dedup();
    let destinations = addresses.clone();
    for span in spans {
        let Some(to) = span.to else { continue };
        let start = destinations.partition_point(|&address| address < to);
        let distances = destinations[start..].iter().map(|address| address.0 - to.0);
        let within = distances.take_while(|&step| step <= span.last.0 - span.first.0);
        for (address, step) in addresses[start..].iter_mut().zip(within) {
            *address = Address(span.first.0 + step);
        }
    }
}
