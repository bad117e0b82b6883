//! Chooses the queries that follow an operation, and computes their results from the model.

use std::ops::Range;

use itertools::Itertools;
use rand::{
    RngExt,
    seq::{IndexedRandom, SliceRandom},
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    driver::{FragmentQuery, Query, RowSelection, SequenceSource},
    model::{LARGE_ROW_COUNT, LineageModel, ModelFragment},
    wire,
};
use crate::{
    checks::QueryCheck,
    history::{FragmentId, recipe::Random},
};

pub const EMPTY_SEGMENT_TAG: &str = "segment without ids";
const BLOCK_END_TAG: &str = "id just below a multiple of 2^33";
pub const PAST_END_TAG: &str = "start past the end";

/// The number of arguments of a query that takes linear time for each.
const SAMPLE_SIZE: usize = 24;
/// `Display` prints this many ids from each end of a sequence.
const DISPLAYED_ID_COUNT: usize = 11;
/// The distances from an id to the ids near it that are also looked up.
const NEAR_MISS_DISTANCES: [u64; 3] = [1, 1 << 16, 1 << 32];
/// Lance looks up this many ids together.
const LOOKUP_LANE_COUNT: usize = 32;

type RowIdCheck = QueryCheck<Query>;

fn list_near_misses(id: u64) -> impl Iterator<Item = u64> {
    NEAR_MISS_DISTANCES.into_iter().flat_map(move |it| [id.wrapping_add(it), id.wrapping_sub(it)])
}

/// Builds the queries of one fragment.
struct FragmentQueries<'a> {
    fragment: &'a ModelFragment,
    index: usize,
    ids: Vec<u64>,
    random: &'a mut Random,
    checks: Vec<RowIdCheck>,
}

/// Lists the queries of the fragment at `index`.
pub fn list_fragment_checks(
    model: &LineageModel,
    index: usize,
    random: &mut Random,
) -> Vec<RowIdCheck> {
    let fragment = &model.fragments[index];
    let ids = fragment.list_ids();
    let mut queries = FragmentQueries { fragment, index, ids, random, checks: Vec::new() };
    queries.add_sequence_checks();
    queries.add_offset_checks();
    queries.add_id_checks(model.version);
    queries.add_mask_check();
    queries.add_scan_checks();
    queries.add_rejection_checks();
    queries.checks
}

impl FragmentQueries<'_> {
    fn add_check(
        &mut self,
        name: &'static str,
        query: FragmentQuery,
        values: impl IntoIterator<Item = impl Into<Option<u64>>>,
    ) -> &mut RowIdCheck {
        let check = QueryCheck::expect_values(name, Query::InFragment(self.index, query), values);
        self.checks.push_mut(check)
    }

    fn add_rejection(&mut self, name: &'static str, query: FragmentQuery) -> &mut RowIdCheck {
        self.checks
            .push_mut(QueryCheck::expect_rejection(name, Query::InFragment(self.index, query)))
    }

    /// Samples offsets below `end`, with repetitions. Some are consecutive.
    fn sample_offsets(&mut self, end: usize) -> Vec<usize> {
        let mut offsets = Vec::new();
        while end > 0 && offsets.len() < SAMPLE_SIZE.min(2 * end) {
            let start = [0, end - 1].get(self.random.random_range(0..16)).copied();
            let start = start.unwrap_or_else(|| self.random.random_range(0..end));
            offsets.extend((start..end).take(self.random.random_range(1..4)));
        }
        offsets
    }

    fn choose_range(&mut self, rows: Range<usize>) -> Range<usize> {
        let start = self.random.random_range(rows.start..=rows.end);
        start..self.random.random_range(start..=rows.end)
    }

    /// Returns a selection with the offsets that it selects.
    fn choose_selection(&mut self) -> (RowSelection, Vec<usize>) {
        let row_count = self.ids.len();
        let Range { start, end } = self.choose_range(0..row_count);
        match self.random.random_range(0..7) {
            0 => (RowSelection::AllRows, (0..row_count).collect()),
            1 => (RowSelection::RowsBefore(end), (0..end).collect()),
            2 => (RowSelection::RowsFrom(start), (start..row_count).collect()),
            3 => (RowSelection::RowRange(start..end), (start..end).collect()),
            4 => {
                let mut ranges =
                    [self.choose_range(0..start), start..end, self.choose_range(end..row_count)];
                if self.random.random() {
                    ranges.shuffle(self.random);
                }
                let wide_ranges = ranges.iter().map(|range| range.start as u64..range.end as u64);
                (
                    RowSelection::RowRanges(wide_ranges.collect()),
                    ranges.into_iter().flatten().collect(),
                )
            }
            choice => {
                let mut offsets = self.sample_offsets(row_count);
                if choice == 5 {
                    offsets.sort_unstable();
                }
                (RowSelection::RowIndices(offsets.iter().map(|&it| it as u32).collect()), offsets)
            }
        }
    }

    fn add_sequence_checks(&mut self) {
        let (ids, rows) = (self.ids.clone(), &self.fragment.rows);
        let row_count = ids.len() as u64;
        let sorted = ids.iter().copied().sorted_unstable().collect_vec();
        let bounds = [Some(row_count), sorted.first().copied(), sorted.last().copied()];
        self.add_check("bounds", FragmentQuery::Bounds, bounds);
        let empty_segment_tag = self.fragment.may_have_empty_segment.then_some(EMPTY_SEGMENT_TAG);
        let is_empty = u64::from(ids.is_empty());
        self.add_check("is_empty", FragmentQuery::IsEmpty, [is_empty])
            .tags
            .extend(empty_segment_tag);
        self.add_check("iter", FragmentQuery::Iterate, ids.iter().chain(ids.iter().rev()).copied());
        self.add_check("set conversion", FragmentQuery::ToSets, sorted.repeat(2));

        let (head, tail) = ids.split_at(ids.len().min(DISPLAYED_ID_COUNT));
        let text = head.iter().chain(tail.iter().tail(DISPLAYED_ID_COUNT)).join("");
        let digits = text.bytes().map(|digit| u64::from(digit - b'0'));
        self.add_check("display", FragmentQuery::DisplayDigits, digits);

        let created = rows.iter().map(|row| row.created_version);
        let updated = rows.iter().map(|row| row.updated_version);
        let versions = [row_count, row_count, is_empty].into_iter().chain(created).chain(updated);
        self.add_check("versions", FragmentQuery::Versions, versions);

        let offset = self.random.random_range(0..=ids.len()) >> self.random.random_range(0..4);
        self.add_check("segment slice", FragmentQuery::SplitSegments(offset), ids.clone());
        let distance: u64 =
            [1, 2, 9, 1 << 15, 1 << 16, 1 << 31, 1 << 32][self.random.random_range(0..7)];
        if sorted.last().is_none_or(|highest| highest.checked_add(distance + 1).is_some()) {
            self.add_check("with_new_high", FragmentQuery::AppendHighest { distance }, ids);
        }
    }

    fn add_offset_checks(&mut self) {
        let mut offsets = self.sample_offsets(self.ids.len() + 2);
        let ids =
            offsets.iter().flat_map(|&offset| [self.ids.get(offset).copied(); 2]).collect_vec();
        self.add_check("get", FragmentQuery::Get(offsets.clone()), ids);
        offsets.sort_unstable();
        let ids = offsets.iter().filter_map(|&offset| self.ids.get(offset).copied()).collect_vec();
        self.add_check("select", FragmentQuery::Select(offsets), ids);
        let (selection, offsets) = self.choose_selection();
        let ids = offsets.iter().map(|&offset| self.ids[offset]).collect_vec();
        self.add_check("select_row_ids", FragmentQuery::Read(selection), ids);
    }

    fn add_id_checks(&mut self, table_version: u64) {
        let ModelFragment { id: fragment_id, rows, .. } = self.fragment;
        let sample = self.sample_offsets(rows.len());
        let mut ids = sample.iter().map(|&offset| rows[offset].id).collect_vec();
        let near_misses = ids.iter().take(3).flat_map(|&id| list_near_misses(id)).collect_vec();
        ids.extend(near_misses.into_iter().chain([0, u64::MAX]));
        let offsets = ids.iter().map(|id| self.ids.iter().position(|it| it == id)).collect_vec();

        let to_position =
            |offset: &Option<usize>| [offset.map(|it| it as u64), Some(offset.is_some().into())];
        self.add_check(
            "position",
            FragmentQuery::Position(ids.clone()),
            offsets.iter().flat_map(to_position),
        );
        let addresses = offsets.iter().map(|offset| {
            let live_offset = offset.filter(|&offset| !rows[offset].is_deleted)?;
            Some(FragmentId(*fragment_id).at(live_offset as u32).0)
        });
        self.add_check("fragment lookup", FragmentQuery::Resolve(ids.clone()), addresses);

        let threshold = self.random.random_range(0..=table_version);
        let versions =
            offsets.iter().map(|offset| offset.map(|offset| rows[offset].updated_version));
        let recent_ids =
            rows.iter().filter(|row| row.updated_version > threshold).map(|row| Some(row.id));
        self.add_check(
            "version by id",
            FragmentQuery::UpdateVersions { ids, threshold },
            versions.chain(recent_ids),
        );
    }

    fn add_mask_check(&mut self) {
        let sixteenths = [1, 8, 15, 16][self.random.random_range(0..4)];
        let mut ids = self.ids.clone();
        ids.retain(|_| self.random.random_ratio(sixteenths, 16));
        let near_misses = ids.iter().take(3).flat_map(|&id| list_near_misses(id)).collect_vec();
        ids.extend(near_misses);
        let block_id = self.ids.choose(self.random).filter(|_| self.random.random_ratio(1, 8));
        let id_blocks = Vec::from_iter(block_id.map(|id| (id >> 32) as u32));
        let is_block_list = self.random.random_ratio(1, 3);

        let listed_ids = FxHashSet::from_iter(ids.iter().copied());
        let is_listed =
            |id: &u64| listed_ids.contains(id) || id_blocks.contains(&((id >> 32) as u32));
        let offsets = self.ids.iter().positions(|id| is_listed(id) != is_block_list).collect_vec();
        let selects_block_end =
            offsets.iter().any(|&offset| self.ids[offset].trailing_ones() >= 33);
        let query = FragmentQuery::MaskOffsets { ids, id_blocks, is_block_list };
        let check =
            self.add_check("mask_to_offset_ranges", query, offsets.into_iter().map(|it| it as u64));
        check.tags.extend(selects_block_end.then_some(BLOCK_END_TAG));
    }

    fn add_scan_checks(&mut self) {
        let (selection, offsets) = self.choose_selection();
        let max_size = 1 + offsets.len() / self.random.random_range(1..8);
        // Lance reads ahead only while the batches have equal sizes.
        let min_size = if self.random.random() { max_size } else { 1 };
        let (mut batch_sizes, mut remaining_count) = (Vec::new(), offsets.len());
        while remaining_count > 0 {
            let size = self.random.random_range(min_size..=max_size).min(remaining_count);
            batch_sizes.push(size as u32);
            remaining_count -= size;
        }
        let rows =
            offsets.iter().map(|&offset| self.fragment.rows[offset]).filter(|row| !row.is_deleted);
        let values =
            rows.flat_map(|row| [row.id, row.updated_version, row.created_version]).collect_vec();
        self.add_check("scan", FragmentQuery::Scan(selection, batch_sizes), values);
    }

    fn add_rejection_checks(&mut self) {
        let row_count = self.ids.len();
        let selection = match self.random.random_range(0..6) {
            0 => RowSelection::RowsBefore(row_count + 1),
            1 => RowSelection::RowsFrom(row_count + 1),
            2 => RowSelection::RowRange(0..row_count + 1),
            3 => RowSelection::RowRanges(vec![0..0, 0..row_count as u64 + 1]),
            4 => RowSelection::RowIndices(vec![0, row_count as u32]),
            _ => RowSelection::RowIndices(vec![row_count as u32 + 1, 0]),
        };
        let past_end_tag = matches!(selection, RowSelection::RowsFrom(_)).then_some(PAST_END_TAG);
        self.add_rejection("rows out of bounds", FragmentQuery::Read(selection))
            .tags
            .extend(past_end_tag);

        let Some(row) = self.fragment.rows.choose(self.random) else { return };
        let size = if self.random.random() { row_count + 1 } else { row_count - 1 };
        let query =
            FragmentQuery::Rechunk { sizes: vec![size as u64], of_versions: self.random.random() };
        self.add_rejection("wrong chunk sizes", query);
        self.add_rejection(
            "new high that is not higher",
            FragmentQuery::AppendHighest { distance: 0 },
        );
        if !row.is_deleted {
            self.add_rejection("id in two segments", FragmentQuery::ResolveDuplicated(row.id));
        }
        let mut ids = self.ids.iter().copied().take(SAMPLE_SIZE).collect_vec();
        let index = self.random.random_range(0..ids.len());
        let position =
            if self.random.random() { index } else { self.random.random_range(0..=ids.len()) };
        ids.insert(position, ids[index]);
        let query = Query::Build(SequenceSource::FromIter(ids));
        self.checks.push(QueryCheck::expect_rejection("duplicate id", query));
    }
}

/// Returns the check that a corrupt sequence is rejected.
pub fn create_decoding_check(random: &mut Random) -> RowIdCheck {
    let (name, bytes) = wire::encode_defect(random);
    QueryCheck::expect_rejection(name, Query::Build(SequenceSource::Encoded(bytes)))
}

/// Lists the queries of the index. They look up every id that a fragment other than a large one has
/// ever had.
pub fn list_index_checks(model: &LineageModel, random: &mut Random) -> Vec<RowIdCheck> {
    let mut addresses = FxHashMap::default();
    let (mut live_addresses, mut positions, mut live_count) = (Vec::new(), Vec::new(), 0);
    for fragment in &model.fragments {
        for (offset, row) in (0..).zip(&fragment.rows).filter(|(_, row)| !row.is_deleted) {
            let address = FragmentId(fragment.id).at(offset).0;
            addresses.insert(row.id, address);
            live_addresses.push(address);
            positions.push(live_count);
            live_count += 1;
        }
        live_count += fragment.large_ids.as_ref().map_or(0, |_| LARGE_ROW_COUNT - 1);
    }
    let large_fragments = model.fragments.iter().filter(|it| it.large_ids.is_some()).collect_vec();
    let get_address = |id: &u64| {
        let in_large_fragment = large_fragments.iter().find_map(|fragment| {
            let ids = fragment.large_ids.as_ref().filter(|ids| ids.start < *id && *id < ids.end)?;
            Some(FragmentId(fragment.id).at((id - ids.start) as u32).0)
        });
        addresses.get(id).copied().or(in_large_fragment)
    };

    let mut ids = model.used_ids.iter().copied().collect_vec();
    let large_ends = model.large_ranges.iter().flat_map(|range| [range.start, range.end]);
    let sample = ids.sample(random, SAMPLE_SIZE / 3).copied().chain(large_ends).collect_vec();
    ids.extend(sample.into_iter().flat_map(|id| list_near_misses(id).chain([id])));
    ids.extend([0, u64::MAX]);
    ids.shuffle(random);
    let short_batch = &ids[..random.random_range(0..=ids.len().min(2 * LOOKUP_LANE_COUNT + 1))];
    let mut checks = vec![QueryCheck::expect_values(
        "index get",
        Query::Lookup(ids.clone()),
        ids.iter().map(get_address),
    )];
    for batch in [&ids, short_batch] {
        let query = Query::LookupMany(batch.to_vec());
        checks.push(QueryCheck::expect_values(
            "index get_many",
            query,
            batch.iter().map(get_address),
        ));
    }

    let sample = live_addresses.into_iter().zip(positions).collect_vec();
    let (sampled_addresses, positions): (_, Vec<_>) =
        sample.sample(random, SAMPLE_SIZE).copied().unzip();
    checks.push(QueryCheck::expect_values(
        "row offset",
        Query::RowOffsets(sampled_addresses),
        positions,
    ));
    let fragment_ids = model.fragments.iter().map(|fragment| fragment.id).collect_vec();
    let query = Query::Reuse { retained_ids: fragment_ids, added: Vec::new() };
    checks.push(QueryCheck::expect_values("reuse of an unchanged index", query, [1]));
    checks.push(QueryCheck::expect_values("combination of no index", Query::Combine(0), [1]));
    checks.push(QueryCheck::expect_values("spilled versions", Query::SpilledMarkers, [1, 1]));
    checks.extend(choose_index_rejection(model, random));
    checks
}

fn choose_index_rejection(model: &LineageModel, random: &mut Random) -> Option<RowIdCheck> {
    let fragment = random.random_range(0..model.fragments.len().max(1));
    let ModelFragment { id, rows, .. } = model.fragments.get(fragment)?;
    let unused_id = model.fragments.last()?.id + 1;
    let (name, query) = match random.random_range(0..8) {
        0 => (
            "duplicate retained id",
            Query::Reuse { retained_ids: vec![*id; 2], added: Vec::new() },
        ),
        1 => (
            "unknown retained id",
            Query::Reuse { retained_ids: vec![unused_id], added: Vec::new() },
        ),
        2 => (
            "retained fragment added",
            Query::Reuse { retained_ids: vec![*id], added: vec![fragment] },
        ),
        3 => ("fragment in two indexes", Query::Combine(2)),
        4 => ("unknown fragment", Query::RowOffsets(vec![FragmentId(unused_id).at(0).0])),
        _ => {
            let row = rows.choose(random).filter(|row| !row.is_deleted)?;
            let ids = vec![row.id; if random.random() { 1 } else { LOOKUP_LANE_COUNT }];
            ("id in two fragments", Query::LookupDuplicated { fragment, ids })
        }
    };
    Some(QueryCheck::expect_rejection(name, query))
}
