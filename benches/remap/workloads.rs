//! The histories that the benchmark builds, and the addresses that it looks up.

use rand::{RngExt, SeedableRng};
use remap_targets::{history::recipe::Random, subject::GroupInput};
use roaring::{RoaringBitmap, RoaringTreemap};

const MILLION: u32 = 1_000_000;

pub struct RemapWorkload {
    pub versions: Vec<Vec<GroupInput>>,
    /// The id and row count of each fragment whose rows are looked up.
    pub queried_fragments: Vec<(u32, u32)>,
    /// The maximum number of versions that move one row.
    pub move_count: usize,
}

/// A workload's name and generator. Workloads are generated one at a time, to bound memory.
type NamedWorkload = (String, Box<dyn Fn() -> RemapWorkload>);

/// The parameters of a synthetic table and its compactions.
#[derive(Clone, Copy)]
struct WorkloadShape {
    fragment_count: u32,
    rows_per_fragment: u32,
    version_count: usize,
    /// Whether each version rewrites the whole table, or only its share of the original fragments.
    rewrites_all: bool,
    /// Returns the fraction of rows that a version deletes, given whether it is the last version.
    deleted_fraction: fn(bool) -> f64,
    /// Whether survivors are stored as runs where that is smaller, as after a binary copy.
    run_compressed: bool,
    /// Returns the id of the `n`th fragment.
    get_id: fn(u32) -> u32,
}

const SINGLE_VERSION: WorkloadShape = WorkloadShape {
    fragment_count: 100,
    rows_per_fragment: MILLION,
    version_count: 1,
    rewrites_all: true,
    deleted_fraction: |_| 0.1,
    run_compressed: false,
    get_id: |n| n,
};
const LONG_CHAIN: WorkloadShape = WorkloadShape {
    fragment_count: 20,
    version_count: 26,
    deleted_fraction: |_| 0.004,
    ..SINGLE_VERSION
};
const MOVED_ONCE: WorkloadShape =
    WorkloadShape { rows_per_fragment: 100_000, rewrites_all: false, ..SINGLE_VERSION };
const MANY_FRAGMENTS: WorkloadShape =
    WorkloadShape { fragment_count: 100_000, rows_per_fragment: 100, ..SINGLE_VERSION };

pub fn list_workloads() -> Vec<NamedWorkload> {
    let shapes = [
        ("one version, 100M rows", SINGLE_VERSION),
        (
            "26 versions, moved once, 500M rows",
            WorkloadShape {
                fragment_count: 520,
                rows_per_fragment: 961_539,
                version_count: 26,
                rewrites_all: false,
                ..SINGLE_VERSION
            },
        ),
        ("26 versions, moved in all, 20M rows", LONG_CHAIN),
        ("one version, 10M rows", WorkloadShape { fragment_count: 10, ..SINGLE_VERSION }),
        ("tiny", WorkloadShape { fragment_count: 2, rows_per_fragment: 10, ..SINGLE_VERSION }),
        (
            "tiny chain",
            WorkloadShape {
                fragment_count: 3,
                rows_per_fragment: 30,
                version_count: 3,
                ..SINGLE_VERSION
            },
        ),
        ("100,000 fragments, dense ids", MANY_FRAGMENTS),
        ("100,000 fragments, strided ids", WorkloadShape { get_id: |n| n << 14, ..MANY_FRAGMENTS }),
        (
            "100,000 fragments, sparse ids",
            WorkloadShape {
                get_id: |n| n.wrapping_mul(0x2545_f491).rotate_left(13),
                ..MANY_FRAGMENTS
            },
        ),
        ("no deletions", WorkloadShape { deleted_fraction: |_| 0.0, ..SINGLE_VERSION }),
        (
            "no deletions, as runs",
            WorkloadShape { deleted_fraction: |_| 0.0, run_compressed: true, ..SINGLE_VERSION },
        ),
        (
            "0.1% deleted, as runs",
            WorkloadShape { deleted_fraction: |_| 0.001, run_compressed: true, ..SINGLE_VERSION },
        ),
        ("50% deleted", WorkloadShape { deleted_fraction: |_| 0.5, ..SINGLE_VERSION }),
        ("99% deleted", WorkloadShape { deleted_fraction: |_| 0.99, ..SINGLE_VERSION }),
        ("26 versions, no deletions", WorkloadShape { deleted_fraction: |_| 0.0, ..LONG_CHAIN }),
        (
            "26 versions, only the last deletes",
            WorkloadShape {
                deleted_fraction: |last| if last { 0.1 } else { 0.0 },
                run_compressed: true,
                ..LONG_CHAIN
            },
        ),
        (
            "64 versions, moved once",
            WorkloadShape { fragment_count: 256, version_count: 64, ..MOVED_ONCE },
        ),
        (
            "1,000 versions, moved once",
            WorkloadShape {
                fragment_count: 4000,
                rows_per_fragment: 10_000,
                version_count: 1000,
                ..MOVED_ONCE
            },
        ),
        (
            "1,000 versions, moved once, small fragments",
            WorkloadShape {
                fragment_count: 4000,
                rows_per_fragment: 100,
                version_count: 1000,
                ..MOVED_ONCE
            },
        ),
        (
            "64 versions, moved in all",
            WorkloadShape { rows_per_fragment: 50_000, version_count: 64, ..LONG_CHAIN },
        ),
        (
            "1,000 versions, moved in all",
            WorkloadShape {
                fragment_count: 8,
                rows_per_fragment: 10_000,
                version_count: 1000,
                deleted_fraction: |_| 0.0005,
                ..LONG_CHAIN
            },
        ),
        (
            "1,000 versions, moved in all, as runs",
            WorkloadShape {
                fragment_count: 8,
                rows_per_fragment: 10_000,
                version_count: 1000,
                deleted_fraction: |_| 0.0005,
                run_compressed: true,
                ..LONG_CHAIN
            },
        ),
    ];
    let generated =
        shapes.map(|(name, shape)| (name.to_owned(), Box::new(move || shape.generate()) as _));
    let untouched = || RemapWorkload {
        queried_fragments: Vec::from_iter((1000..1100).map(|id| (id, MILLION))),
        ..WorkloadShape { fragment_count: 10, ..SINGLE_VERSION }.generate()
    };
    let mut workloads: Vec<NamedWorkload> = Vec::from(generated);
    workloads.push(("untouched addresses".to_owned(), Box::new(untouched)));
    #[cfg(feature = "table")]
    workloads.extend(real::list_workloads());
    workloads
}

impl WorkloadShape {
    fn generate(self) -> RemapWorkload {
        let random = &mut Random::seed_from_u64(26);
        let mut ids = (0..).map(self.get_id);
        let queried_fragments = Vec::from_iter(
            ids.by_ref().take(self.fragment_count as usize).map(|id| (id, self.rows_per_fragment)),
        );
        let (mut live, mut versions) = (queried_fragments.clone(), Vec::new());
        for version in 1..=self.version_count {
            let rewritten_count = if self.rewrites_all {
                live.len()
            } else {
                queried_fragments.len() / self.version_count
            };
            let read = Vec::from_iter(live.drain(..rewritten_count));
            let deleted_fraction = (self.deleted_fraction)(version == self.version_count);
            // Groups of several sizes, so that fragments are both merged and split.
            let groups = Vec::from_iter(read.chunks(4 + version % 3).map(|old| {
                let survivors = old.iter().map(|&(id, rows)| {
                    (id, self.generate_survivors(rows, deleted_fraction, random))
                });
                let survivors =
                    RoaringTreemap::from_bitmaps(survivors.filter(|(_, rows)| !rows.is_empty()));
                let (total, parts) =
                    (survivors.len(), survivors.len().div_ceil(self.rows_per_fragment.into()));
                let new = (0..parts)
                    .map(|part| (total * (part + 1) / parts - total * part / parts) as u32);
                GroupInput {
                    survivors,
                    old: old.to_vec(),
                    new: new.map(|rows| (ids.next().unwrap(), rows)).collect(),
                }
            }));
            live.extend(groups.iter().flat_map(|group| &group.new));
            versions.push(groups);
        }
        let move_count = if self.rewrites_all { self.version_count } else { 1 };
        RemapWorkload { versions, queried_fragments, move_count }
    }

    fn generate_survivors(
        self,
        rows: u32,
        deleted_fraction: f64,
        random: &mut Random,
    ) -> RoaringBitmap {
        let mut bytes = vec![0u8; rows.div_ceil(8) as usize];
        for row in 0..rows as usize {
            bytes[row / 8] |= u8::from(random.random::<f64>() >= deleted_fraction) << (row % 8);
        }
        let mut bitmap = RoaringBitmap::from_lsb0_bytes(0, &bytes);
        _ = if self.run_compressed { bitmap.optimize() } else { bitmap.remove_run_compression() };
        bitmap
    }
}

impl RemapWorkload {
    /// Returns `count` uniformly random addresses.
    pub fn sample_addresses(&self, count: usize) -> Vec<u64> {
        let random = &mut Random::seed_from_u64(7);
        let mut sample_address = || {
            let (id, rows) =
                self.queried_fragments[random.random_range(0..self.queried_fragments.len())];
            u64::from(id) << 32 | u64::from(random.random_range(0..rows))
        };
        (0..count).map(|_| sample_address()).collect()
    }
}

#[cfg(feature = "table")]
mod real {
    use lance_table::format::pb::fragment_reuse_index_details::InlineContent;
    use prost::Message;

    use super::*;

    /// Lists the histories that pylance wrote.
    pub fn list_workloads() -> Vec<NamedWorkload> {
        let mut workloads: Vec<NamedWorkload> = Vec::new();
        for entry in walkdir::WalkDir::new("corpus/decode").sort_by_file_name() {
            let path = entry.unwrap().into_path();
            let file_name = path.file_name().unwrap().to_string_lossy().into_owned();
            if let Some(stem) = file_name.strip_suffix(".binpb")
                && let Some(name) = stem.strip_prefix("real-")
            {
                let load = move || decode_workload(&std::fs::read(&path).unwrap());
                workloads.push((format!("real: {name}"), Box::new(load)));
            }
        }
        workloads
    }

    fn decode_workload(bytes: &[u8]) -> RemapWorkload {
        let details = InlineContent::decode(bytes).unwrap().try_into().unwrap();
        let history = remap_targets::subject::recorded_history(&details).unwrap();
        let versions =
            history.0.iter().map(|version| version.groups().iter().map(GroupInput::from).collect());
        RemapWorkload {
            versions: versions.collect(),
            move_count: history.0.len(),
            queried_fragments: history.old_fragments().map(|old| (old.id.0, old.rows)).collect(),
        }
    }
}
