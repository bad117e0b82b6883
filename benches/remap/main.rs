//! Compares our remap with Lance's. `cargo bench -- WORD` runs the workloads whose name contains WORD.
//! Several words are separated by `|`.
//!
//! The implementations run in alternation, and each figure is the minimum CPU time over its rounds, which
//! is the round that other load disturbed least.

mod workloads;

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use comfy_table::{Table, presets};
use cpu_time::ThreadTime;
use itertools::Itertools;
use lance_core::utils::row_addr_remap::{GroupInputWithLayout, RowAddrRemap};
use remap::{Group, Remap};
use remap_targets::{
    allocation::{COUNTING_ALLOCATOR, CountingAllocator, measure_allocation},
    subject::GroupInput,
};
use workloads::RemapWorkload;

#[global_allocator]
static ALLOCATOR: CountingAllocator = COUNTING_ALLOCATOR;

const MAX_ADDRESS_COUNT: usize = 1 << 20;
/// Fewer addresses are looked up if they would move more than this many times in total.
const MAX_MOVE_COUNT: usize = 1 << 23;
/// Addresses are remapped as an index does it: one page at a time, copied from their storage.
const BATCH_SIZE: usize = 4096;
const MIN_ROUNDS: usize = 2;
const MAX_ROUNDS: usize = 7;
/// After [`MIN_ROUNDS`], no round starts later than this.
const LOOKUP_TIME_BUDGET: Duration = Duration::from_secs(3);
const BUILD_TIME_BUDGET: Duration = Duration::from_millis(500);
/// Direct maps are built only up to this many versions and old rows.
const MAX_DIRECT_VERSIONS: usize = 31;
const MAX_DIRECT_ROWS: u64 = 10_000_000;

/// The remaps of one workload.
struct BuiltRemaps {
    lance: RowAddrRemap,
    lance_direct: Option<RowAddrRemap>,
    ours: Remap,
}

/// The minimum seconds that each method takes over all addresses.
struct LookupTimes {
    lance_single: f64,
    lance_batch: f64,
    lance_direct: f64,
    our_single: f64,
    our_batch: f64,
}

fn measure_seconds<T>(action: impl FnOnce() -> T) -> f64 {
    let start = ThreadTime::now();
    // The result is dropped after the clock is read.
    let _result = black_box(action());
    start.elapsed().as_secs_f64()
}

/// Lance consumes its input, so each build gets a copy that is made before the clock starts.
fn clone_lance_input(workload: &RemapWorkload) -> Vec<Vec<GroupInputWithLayout>> {
    let convert = |group: &GroupInput| GroupInputWithLayout {
        rewritten_old_row_addrs: group.survivors.clone(),
        old_frags: group.old.clone(),
        new_frags: group.new.clone(),
    };
    workload.versions.iter().map(|groups| groups.iter().map(convert).collect()).collect()
}

fn build_lance(input: Vec<Vec<GroupInputWithLayout>>) -> RowAddrRemap {
    RowAddrRemap::chained(
        input.into_iter().map(|groups| RowAddrRemap::compact_with_layout(groups).unwrap()),
    )
}

fn build_ours(workload: &RemapWorkload) -> Remap {
    Remap::chained(workload.versions.iter().map(|groups| {
        let groups = groups.iter().map(|group| Group {
            survivors: &group.survivors,
            old: &group.old,
            new: &group.new,
        });
        Remap::compact_with_layout(groups).unwrap()
    }))
}

/// Builds one map per version, as in Lance's materialized index.
fn build_direct(workload: &RemapWorkload) -> Option<RowAddrRemap> {
    let old_fragments = workload.versions.iter().flatten().flat_map(|group| &group.old);
    if old_fragments.map(|&(_, rows)| u64::from(rows)).sum::<u64>() > MAX_DIRECT_ROWS
        || workload.versions.len() > MAX_DIRECT_VERSIONS
    {
        return None;
    }
    let mut versions = Vec::new();
    for groups in clone_lance_input(workload) {
        let old_fragments = Vec::from_iter(groups.iter().flat_map(|group| group.old_frags.clone()));
        let compact = build_lance(vec![groups]);
        let addresses = old_fragments.into_iter().flat_map(|(id, rows)| {
            (0..rows).map(move |offset| u64::from(id) << 32 | u64::from(offset))
        });
        let entries = addresses.map(|address| (address, compact.get(address).flatten()));
        versions.push(RowAddrRemap::direct(entries.collect()));
    }
    Some(RowAddrRemap::chained(versions))
}

/// Returns our minimum build time divided by Lance's.
fn measure_build_ratio(workload: &RemapWorkload) -> f64 {
    let (mut lance_seconds, mut our_seconds) = (f64::MAX, f64::MAX);
    let start = Instant::now();
    while start.elapsed() < BUILD_TIME_BUDGET {
        let input = clone_lance_input(workload);
        lance_seconds = lance_seconds.min(measure_seconds(|| build_lance(input)));
        our_seconds = our_seconds.min(measure_seconds(|| build_ours(workload)));
    }
    our_seconds / lance_seconds
}

/// Remaps all `addresses`, lowers `min_seconds` to the time taken, and returns a checksum of the results.
fn time_round(addresses: &[u64], min_seconds: &mut f64, remap: &dyn Fn(&mut [Option<u64>])) -> u64 {
    let (mut batch, mut seconds, mut checksum) = (Vec::new(), 0.0, 0u64);
    for page in addresses.chunks(BATCH_SIZE) {
        batch.clear();
        batch.extend(page.iter().copied().map(Some));
        seconds += measure_seconds(|| remap(&mut batch));
        for entry in &batch {
            checksum = checksum.rotate_left(1) ^ entry.unwrap_or(u64::MAX);
        }
    }
    *min_seconds = min_seconds.min(seconds);
    checksum
}

fn remap_each(batch: &mut [Option<u64>], get: impl Fn(u64) -> Option<u64>) {
    batch.iter_mut().for_each(|entry| *entry = entry.and_then(&get));
}

fn measure_lookups(remaps: &BuiltRemaps, addresses: &[u64]) -> LookupTimes {
    let BuiltRemaps { lance, lance_direct, ours } = remaps;
    let mut times = LookupTimes {
        lance_single: f64::INFINITY,
        lance_batch: f64::INFINITY,
        lance_direct: f64::INFINITY,
        our_single: f64::INFINITY,
        our_batch: f64::INFINITY,
    };
    let start = Instant::now();
    for round in 0..MAX_ROUNDS {
        if round >= MIN_ROUNDS && start.elapsed() >= LOOKUP_TIME_BUDGET {
            break;
        }
        let mut checksums = vec![
            time_round(addresses, &mut times.lance_single, &|batch| {
                remap_each(batch, |address| lance.get(address).unwrap_or(Some(address)))
            }),
            time_round(addresses, &mut times.lance_batch, &|batch| lance.remap_in_place(batch)),
            time_round(addresses, &mut times.our_single, &|batch| {
                remap_each(batch, |address| ours.get(address).applied_to(address))
            }),
            time_round(addresses, &mut times.our_batch, &|batch| ours.remap_in_place(batch)),
        ];
        if let Some(direct) = lance_direct {
            checksums.push(time_round(addresses, &mut times.lance_direct, &|batch| {
                direct.remap_in_place(batch)
            }));
        }
        assert!(checksums.iter().all_equal(), "the remaps return different results");
    }
    times
}

impl LookupTimes {
    fn format_cells(&self, address_count: usize) -> [String; 5] {
        let format_nanoseconds = |seconds: f64| match seconds.is_finite() {
            true => format!("{:.1}", seconds * 1e9 / address_count as f64),
            false => String::new(),
        };
        let format_ratio = |ratio: f64| format!("{ratio:.*}x", if ratio < 3.0 { 2 } else { 1 });
        let lance_best = self.lance_single.min(self.lance_batch);
        [
            format_nanoseconds(lance_best),
            format_nanoseconds(self.lance_direct),
            format_nanoseconds(self.our_batch),
            format_ratio(lance_best / self.our_batch),
            format_ratio(self.lance_single / self.our_single),
        ]
    }
}

fn main() {
    let filter =
        std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN).set_header([
        "Workload",
        "Order",
        "Lance ns",
        "Direct ns",
        "Ours ns",
        "Batch speed-up",
        "Single speed-up",
        "Memory",
        "Build time",
    ]);
    for (name, generate) in workloads::list_workloads() {
        if !filter.split('|').any(|word| name.contains(word)) {
            continue;
        }
        eprintln!("{name}");
        let workload = generate();
        let (lance, lance_bytes) = measure_allocation(|| build_lance(clone_lance_input(&workload)));
        let (ours, our_bytes) = measure_allocation(|| build_ours(&workload));
        let remaps = BuiltRemaps { lance, lance_direct: build_direct(&workload), ours };
        let mut addresses =
            workload.sample_addresses(MAX_ADDRESS_COUNT.min(MAX_MOVE_COUNT / workload.move_count));
        // Our remap grows when it composes a node lazily.
        let (random_times, grown_bytes) =
            measure_allocation(|| measure_lookups(&remaps, &addresses));
        let mut row = vec![name.clone(), "random".to_owned()];
        row.extend(random_times.format_cells(addresses.len()));
        let memory_ratio = (our_bytes + grown_bytes) as f64 / lance_bytes as f64;
        row.extend(
            [memory_ratio, measure_build_ratio(&workload)].map(|ratio| format!("{ratio:.2}x")),
        );
        table.add_row(row);

        addresses.sort_unstable();
        let mut row = vec![name, "sorted".to_owned()];
        row.extend(measure_lookups(&remaps, &addresses).format_cells(addresses.len()));
        table.add_row(row);
    }
    println!("{table}");
}
