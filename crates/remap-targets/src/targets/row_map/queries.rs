//! Chooses the queries of a row map, and computes their results from the destination of each row.

use itertools::Itertools;
use rand::{
    RngExt,
    seq::{IndexedRandom, SliceRandom},
};

use super::driver::{FileDefect, Query, RowMapSetup};
use crate::{
    checks::QueryCheck,
    history::{FragmentId, recipe::Random},
};

/// Lance reads at most this many blocks at a time, and caches them as one chunk.
pub const CHUNK_BLOCK_COUNT: u64 = 32;
const SAMPLE_SIZE: usize = 12;
const TOMBSTONE_ID: u64 = u32::MAX as u64;
const MAX_ROW_COUNT: u64 = u32::MAX as u64;

struct SourceRow {
    old_address: u64,
    /// The label and the offset in the destination, unless the row is deleted.
    destination: Option<(u16, u32)>,
}

fn list_source_rows(setup: &RowMapSetup) -> Vec<SourceRow> {
    let addresses = setup.sources.iter().flat_map(|&(id, row_count, _)| {
        (0..row_count as u32).map(move |offset| FragmentId(id as u32).at(offset).0)
    });
    let mut next_offsets = vec![0..; setup.destinations.len()];
    let mut assign_offset = |label: u16| Some((label, next_offsets[usize::from(label)].next()?));
    let to_row = |(old_address, label): (u64, &Option<u16>)| SourceRow {
        old_address,
        destination: label.and_then(&mut assign_offset),
    };
    addresses.zip(&setup.labels).map(to_row).collect()
}

/// Lists the start and end row of each read that a request for `rows` needs. Without a cache, that is
/// each run of adjacent blocks, and otherwise each chunk.
fn list_expected_reads(setup: &RowMapSetup, rows: &[u64]) -> Vec<u64> {
    let block_rows = u64::from(setup.block_rows);
    let blocks = rows.iter().map(|row| row / block_rows).sorted().dedup().collect_vec();
    let mut block_ranges = Vec::new();
    if setup.cache_capacity.is_some() {
        let chunks = blocks.iter().map(|block| block / CHUNK_BLOCK_COUNT).dedup();
        block_ranges
            .extend(chunks.map(|chunk| [chunk, chunk + 1].map(|it| it * CHUNK_BLOCK_COUNT)));
    } else {
        for run in blocks.chunk_by(|&block, &next| next == block + 1) {
            let reads = run.chunks(CHUNK_BLOCK_COUNT as usize);
            block_ranges.extend(reads.map(|read| [read[0], read[0] + read.len() as u64]));
        }
    }
    let boundaries = block_ranges.into_iter().flatten();
    boundaries.map(|block| (block * block_rows).min(setup.labels.len() as u64)).collect()
}

pub fn list_checks(setup: &RowMapSetup, random: &mut Random) -> Vec<QueryCheck<Query>> {
    let source_rows = list_source_rows(setup);
    let row_count = source_rows.len() as u64;
    let get_destination = |row: &u64| {
        let (label, offset) = source_rows[*row as usize].destination.unzip();
        [label.map(u64::from), offset.map(u64::from)]
    };
    let get_new_address = |row: &u64| {
        let (label, offset) = source_rows[*row as usize].destination?;
        Some(FragmentId(setup.destinations[usize::from(label)].0 as u32).at(offset).0)
    };
    let list_addresses =
        |rows: &[u64]| rows.iter().map(|&row| source_rows[row as usize].old_address).collect();

    let mut all_rows = (0..row_count).collect_vec();
    all_rows.shuffle(random);
    let sample_size = random.random_range(0..=SAMPLE_SIZE);
    let sample = (0..sample_size).filter_map(|_| all_rows.choose(random)).copied().collect_vec();
    let start = random.random_range(0..=row_count);
    let range = start..random.random_range(start..=row_count);
    let range_and_sample = range.clone().chain(sample.clone()).collect_vec();
    let swept = range.clone().flat_map(|row| [Some(row)].into_iter().chain(get_destination(&row)));

    let mut checks = vec![
        QueryCheck::expect_values(
            "translate",
            Query::Translate(sample.clone()),
            sample.iter().flat_map(get_destination),
        ),
        QueryCheck::expect_values("sweep", Query::Sweep(range), swept),
    ];
    for rows in [&all_rows, &sample] {
        let query = Query::TranslateMany(rows.clone());
        checks.push(QueryCheck::expect_values(
            "translate_many",
            query,
            rows.iter().flat_map(get_destination),
        ));
        let new_addresses = rows.iter().chain(rows.first()).map(get_new_address);
        checks.push(QueryCheck::expect_values(
            "remap_row_ids",
            Query::Remap(list_addresses(rows)),
            new_addresses,
        ));
    }
    if !setup.is_lance_file {
        let query = Query::ListReads(list_addresses(&range_and_sample));
        checks.push(QueryCheck::expect_values(
            "reads",
            query,
            list_expected_reads(setup, &range_and_sample),
        ));
    }
    checks.push(choose_rejection(setup, random));
    checks.push(choose_layout_check(setup, random));
    checks
}

fn choose_rejection(setup: &RowMapSetup, random: &mut Random) -> QueryCheck<Query> {
    use FileDefect::*;
    let row_count = setup.labels.len() as u64;
    let (last_id, last_row_count, _) = setup.sources[setup.sources.len() - 1];
    let (name, query) = match random.random_range(0..8) {
        0 => ("row past the end", Query::Translate(vec![row_count])),
        1 => ("row past the end", Query::TranslateMany(vec![row_count])),
        2 => ("row past the end", Query::Sweep(0..row_count + 1)),
        3 => ("address past the end", Query::Remap(vec![last_id << 32 | last_row_count])),
        4 => ("unknown fragment", Query::Remap(vec![(last_id + 1) << 32])),
        _ => {
            let defects = [
                ExtraColumn,
                WrongColumnName,
                WrongColumnType,
                NonNullableColumn,
                MissingCounts,
                WrongRowCount,
            ];
            ("corrupt file", Query::Open(defects[random.random_range(0..defects.len())]))
        }
    };
    QueryCheck::expect_rejection(name, query)
}

/// Changes the fragments of the mapping, to just within or just beyond what it accepts.
fn choose_layout_check(setup: &RowMapSetup, random: &mut Random) -> QueryCheck<Query> {
    let (mut sources, mut destinations) = (setup.sources.clone(), setup.destinations.clone());
    let excess = random.random_range(0..3);
    let (mut is_valid, mut addresses) = (excess == 0, Vec::new());
    match random.random_range(0..1024) {
        0 => destinations = (0..u64::from(u16::MAX) + excess).map(|id| (id, 0, 0)).collect(),
        1..100 => sources[0].0 = TOMBSTONE_ID - 1 + excess,
        100..200 => sources[0].1 = MAX_ROW_COUNT + excess,
        200..300 => sources[0].2 = sources[0].1 + excess,
        300..400 => destinations[0].0 = TOMBSTONE_ID - 1 + excess,
        400..500 => destinations[0].1 = MAX_ROW_COUNT + excess,
        500..600 => destinations[0].2 = excess,
        600..700 => sources.extend(vec![sources[0]; excess as usize]),
        700..800 => destinations.extend(vec![destinations[0]; excess as usize]),
        // The others disagree with the file, which is opened for the first address.
        choice => {
            match choice % 3 {
                0 => sources[0].1 += 1,
                1 => destinations[0].1 += 1,
                _ => destinations.push((TOMBSTONE_ID - 1, 0, 0)),
            }
            (is_valid, addresses) = (false, vec![sources[0].0 << 32]);
        }
    }
    let query = Query::RemapWith { sources, destinations, addresses };
    match is_valid {
        true => QueryCheck::expect_values("fragments at the limits", query, Vec::<u64>::new()),
        false => QueryCheck::expect_rejection("invalid fragments", query),
    }
}
