//! The queries of one case, and their expected results.

use rand::{RngExt, SeedableRng, seq::SliceRandom};

use super::ProbeConfig;
use crate::{
    history::{Address, History, Outcome, Version, recipe::Random},
    model::HistoryModel,
};

/// A direct map's entries, as raw addresses.
pub type DirectEntries = Vec<(u64, Option<u64>)>;

/// The lookups of one history. They do not depend on the forms of its versions.
pub struct QuerySet {
    /// The addresses for single lookups: first the pinned ones, then the others in ascending order.
    pub addresses: Vec<Address>,
    /// Whether `addresses` omits some rows of the history.
    pub is_sampled: bool,
    /// The inputs of the bulk methods.
    pub batches: Vec<QueryBatch>,
}

/// A batch to remap.
pub struct QueryBatch {
    /// The raw addresses. `None` is a row that is already deleted.
    pub entries: Vec<Option<u64>>,
    /// The index of each entry in [`QuerySet::addresses`].
    address_indices: Vec<u32>,
}

/// With more versions, one batch takes milliseconds, so only the sorted order is used.
const MAX_VERSIONS_WITH_ALL_ORDERS: usize = 1 << 15;
/// The index of an entry that is already deleted.
const DELETED_INDEX: u32 = u32::MAX;

/// The model's results for a [`QuerySet`].
pub struct ExpectedResults {
    /// The outcome of each address.
    pub outcomes: Vec<Outcome>,
    /// For each direct version, its entries for the rows that the queries reach.
    pub direct_maps: Vec<DirectEntries>,
}

impl QuerySet {
    /// Builds the queries that `probing` selects for `history`.
    pub fn new(history: &History, model: &HistoryModel, probing: &ProbeConfig) -> Self {
        let (ascending, is_sampled) = probing.select_addresses(history, model);
        let mut addresses = probing.pinned_addresses.clone();
        let mut push_address = |address| {
            addresses.push(address);
            addresses.len() as u32 - 1
        };
        let pinned = probing
            .pinned_batch
            .iter()
            .map(|entry| entry.map_or(DELETED_INDEX, &mut push_address))
            .collect();
        let sorted: Vec<_> = ascending.into_iter().map(push_address).collect();
        let order_count =
            if history.0.len() > MAX_VERSIONS_WITH_ALL_ORDERS { 1 } else { usize::MAX };
        let orders = generate_orders(sorted, probing).into_iter().take(order_count);
        let get_entry = |&index: &u32| addresses.get(index as usize).map(|address| address.0);
        let build_batch = |address_indices: Vec<u32>| QueryBatch {
            entries: address_indices.iter().map(get_entry).collect(),
            address_indices,
        };
        let batches = std::iter::once(pinned).chain(orders).map(build_batch).collect();
        Self { addresses, is_sampled, batches }
    }

    /// Evaluates the queries on `model`, and builds a map for each version that `is_direct` accepts.
    pub fn compute_expected(
        &self,
        history: &History,
        model: &HistoryModel,
        is_direct: impl Fn(&Version) -> bool,
    ) -> ExpectedResults {
        let mut direct_maps = Vec::with_capacity(history.0.len());
        for (version, version_model) in history.0.iter().zip(model.versions()) {
            let mut entries = DirectEntries::from_iter(
                version.entries().iter().map(|&(from, to)| to_raw_entry(from, to)),
            );
            if is_direct(version) {
                // With the first row of each fragment, a sampled map affects the same fragments.
                let old_fragments = version.groups().iter().flat_map(|group| &group.old);
                for old in old_fragments.filter(|old| old.rows > 0) {
                    let first_row = old.id.at(0);
                    entries.push(to_raw_entry(
                        first_row,
                        version_model.get(first_row).applied_to(first_row),
                    ));
                }
            }
            direct_maps.push(entries);
        }
        let mut outcomes = Vec::with_capacity(self.addresses.len());
        for &address in &self.addresses {
            outcomes.push(model.trace_address(address, |index, current, outcome| {
                if outcome != Outcome::Unaffected && is_direct(&history.0[index]) {
                    direct_maps[index].push(to_raw_entry(current, outcome.applied_to(current)));
                }
            }));
        }
        for entries in &mut direct_maps {
            entries.sort();
            entries.dedup();
        }
        ExpectedResults { outcomes, direct_maps }
    }
}

fn to_raw_entry(from: Address, to: Option<Address>) -> (u64, Option<u64>) {
    (from.0, to.map(|to| to.0))
}

/// Arranges the `sorted` address indices into batches with different orders.
fn generate_orders(sorted: Vec<u32>, probing: &ProbeConfig) -> [Vec<u32>; 5] {
    let random = &mut Random::seed_from_u64(!probing.seed);
    let mut shuffled = sorted.clone();
    shuffled.shuffle(random);

    // Drawn from a narrow window, so that adjacent entries often share a fragment or are equal.
    let width = 1 + random.random_range(0..sorted.len()) / [1, 4, 16][random.random_range(0..3)];
    let window = &sorted[random.random_range(0..=sorted.len() - width)..][..width];
    let draw = |_| window[random.random_range(0..width)];
    let mut repeated: Vec<_> = (0..probing.batch_length).map(draw).collect();
    let mut ascending = repeated.clone();
    ascending.sort_unstable();
    if random.random_ratio(1, 8) {
        ascending.reverse();
    }
    let deleted_in_eight = [0, 1, 4][random.random_range(0..3)];
    for entry in repeated.iter_mut().chain(&mut ascending) {
        if random.random::<u8>() % 8 < deleted_in_eight {
            *entry = DELETED_INDEX;
        }
    }

    // Sorted except for one entry, to catch a fast path that checks only part of the order.
    let mut nearly_sorted = window[..width.min(64)].to_vec();
    nearly_sorted[random.random_range(0..width.min(64))] = shuffled[0];
    [sorted, shuffled, repeated, ascending, nearly_sorted]
}

impl QueryBatch {
    /// Yields the expected value of each entry, given the `outcomes` of the case's addresses.
    pub fn iter_expected(&self, outcomes: &[Outcome]) -> impl Iterator<Item = Option<u64>> {
        self.entries.iter().zip(&self.address_indices).map(|(entry, &index)| {
            let address = Address((*entry)?);
            Some(outcomes[index as usize].applied_to(address)?.0)
        })
    }
}
