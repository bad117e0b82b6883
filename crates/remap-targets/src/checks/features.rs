//! The features that a history can have. Tests require the generator to reach all of them.

use engine::check::CheckRun;
use itertools::Itertools;
use roaring::RoaringBitmap;

use super::ProbeConfig;
use crate::{
    history::{Form, FragmentId, Group, History, OldFragment, Version},
    subject::GroupInput,
};

/// A feature's name, and the predicate that detects it in a `T`.
pub type FeatureDetector<T> = (&'static str, fn(&T) -> bool);

/// The names of `features`.
pub fn list_names<T>(features: &[FeatureDetector<T>]) -> impl Iterator<Item = &'static str> {
    features.iter().map(|feature| feature.0)
}

/// Records each of `features` that any of `items` has.
pub fn record_matching<'a, T: 'a>(
    check_run: &mut CheckRun,
    features: &[FeatureDetector<T>],
    items: impl Iterator<Item = &'a T> + Clone,
) {
    for &(name, predicate) in features {
        if items.clone().any(predicate) {
            check_run.record_feature(name);
        }
    }
}

const U8_RANGE: usize = 1 << 8;
const U16_RANGE: usize = 1 << 16;

const OLD_FRAGMENT_FEATURES: &[FeatureDetector<OldFragment>] = &[
    ("old fragment without rows", |old| old.rows == 0),
    ("old fragment above 2^16 rows", |old| old.rows > 1 << 16),
    ("old fragment above 2^31 rows", |old| old.rows > 1 << 31),
    ("2^32 - 1 survivors in a fragment", |old| old.survivors.len() == u32::MAX),
    ("wholly deleted fragment", |old| old.rows > 0 && old.survivors.is_empty()),
    ("fragment with all rows surviving", |old| old.rows > 0 && old.survivors.len() == old.rows),
    ("fragment with a few holes", |old| {
        (1..4).contains(&(old.rows - old.survivors.len())) && old.rows > 8
    }),
    ("survivors in several runs", |old| old.survivors.runs().len() > 1),
    ("survivors in a stride", |old| {
        iter_gap_lengths(old).nth(8).is_some() && iter_gap_lengths(old).all_equal()
    }),
    ("survivors at random", |old| {
        iter_gap_lengths(old).nth(8).is_some() && !iter_gap_lengths(old).all_equal()
    }),
    ("survivors in over 2^16 runs", |old| old.survivors.runs().len() > U16_RANGE),
];

fn iter_gap_lengths(old: &OldFragment) -> impl Iterator<Item = u32> {
    old.survivors.runs().windows(2).map(|pair| pair[1].start - pair[0].end)
}

const GROUP_FEATURES: &[FeatureDetector<Group>] = &[
    ("merge", |group| group.old.len() > 1),
    ("even split", |group| group.new.len() > 1 && group.new.iter().map(|new| new.rows).all_equal()),
    ("uneven split", |group| !group.new.iter().map(|new| new.rows).all_equal()),
    ("empty new fragment", |group| group.new.iter().any(|new| new.rows == 0)),
    ("wholly deleted group", |group| !group.old.is_empty() && group.written_rows() == 0),
    ("group without old fragments", |group| group.old.is_empty()),
    ("old fragments out of id order", |group| !group.reads_in_id_order()),
    ("new fragments out of id order", |group| !group.new.is_sorted_by_key(|new| new.id)),
    ("over 2^8 old fragments in a group", |group| group.old.len() > U8_RANGE),
    ("over 2^16 old fragments in a group", |group| group.old.len() > U16_RANGE),
    ("over 2^8 new fragments in a group", |group| group.new.len() > U8_RANGE),
    ("over 2^16 new fragments in a group", |group| group.new.len() > U16_RANGE),
    ("over 2^32 rows in a group", |group| group.written_rows() > 1 << 32),
];

const VERSION_FEATURES: &[FeatureDetector<Version>] = &[
    (
        "version without groups",
        |version| matches!(version, Version::Rewrite { groups, .. } if groups.is_empty()),
    ),
    ("several groups", |version| version.groups().len() > 1),
    ("groups out of id order", |version| {
        !version
            .groups()
            .iter()
            .filter_map(|group| group.old.first())
            .is_sorted_by_key(|old| old.id)
    }),
    ("over 2^8 groups", |version| version.groups().len() > U8_RANGE),
    ("over 2^16 groups", |version| version.groups().len() > U16_RANGE),
];

const HISTORY_FEATURES: &[FeatureDetector<History>] = &[
    ("dense ids", |history| get_id_distances(history).is_some_and(|steps| steps == [1; 3])),
    ("strided ids", |history| {
        get_id_distances(history)
            .is_some_and(|[a, b, c]| a > 1 && a.is_power_of_two() && a == b && b == c)
    }),
    ("sparse ids", |history| {
        get_id_distances(history)
            .is_some_and(|steps| steps.iter().all(|&step| step > 1 << 16 && step % 2 == 1))
    }),
    ("id above 2^16", |history| history.layouts().any(|(id, _)| id.0 >= 1 << 16)),
    ("id 2^32 - 1", |history| history.layouts().any(|(id, _)| id == FragmentId::TOMBSTONE)),
    ("reused id", History::reuses_ids),
];

/// Returns the distances between the first four old fragment ids, if there are that many.
fn get_id_distances(history: &History) -> Option<[u32; 3]> {
    let [a, b, c, d] = history.old_fragments().map(|old| old.id.0).next_array()?;
    Some([a.abs_diff(b), b.abs_diff(c), c.abs_diff(d)])
}

/// Features that need more than one version.
pub const CHAIN_FEATURES: &[FeatureDetector<History>] = &[
    ("several versions", |history| history.0.len() > 1),
    ("over 2^8 versions", |history| history.0.len() > U8_RANGE),
    ("over 2^16 versions", |history| history.0.len() > U16_RANGE),
    ("row moved again", |history| history.0.len() > 1 && history.moves_rows_again()),
    ("row count changed between versions", |history| {
        history.0.len() > 1 && !history.row_counts_agree()
    }),
];

const PROBE_FEATURES: &[FeatureDetector<ProbeConfig>] = &[
    ("batch over 2^8", |probing| {
        probing.pinned_batch.len().max(probing.batch_length as usize) > U8_RANGE
    }),
    ("batch over 2^16", |probing| {
        probing.pinned_batch.len().max(probing.batch_length as usize) > U16_RANGE
    }),
];

/// How Lance stores a fragment's survivors in order to rank them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RankEncoding {
    /// The bitmap itself.
    Roaring,
    /// A sorted list.
    Sparse,
    /// Words with prefix counts.
    Dense,
}

impl RankEncoding {
    /// The size in bytes of `survivors` as a sorted list.
    pub fn compute_sparse_size(survivors: &RoaringBitmap) -> u64 {
        4 * survivors.len()
    }

    /// The size in bytes of `row_count` bits as 64-bit words, each with a 32-bit prefix count.
    pub fn compute_dense_size(row_count: u32) -> u64 {
        12 * u64::from(row_count).div_ceil(64)
    }

    /// Predicts Lance's choice for `survivors`: the smallest encoding, with a bias against Roaring.
    pub fn predict_choice(survivors: &RoaringBitmap, row_count: u32) -> Self {
        let (sparse, dense) =
            (Self::compute_sparse_size(survivors), Self::compute_dense_size(row_count));
        match 4 * survivors.serialized_size() as u64 {
            roaring if roaring < sparse.min(dense) => Self::Roaring,
            _ if sparse <= dense => Self::Sparse,
            _ => Self::Dense,
        }
    }
}

/// The representation of a fragment's survivors.
struct SurvivorStorage {
    encoding: RankEncoding,
    containers: roaring::bitmap::Statistics,
}

impl SurvivorStorage {
    fn is_large(&self) -> bool {
        self.containers.cardinality > U16_RANGE as u64
    }
}

const STORAGE_FEATURES: &[FeatureDetector<SurvivorStorage>] = &[
    ("array container", |storage| storage.containers.n_array_containers > 0),
    ("bitmap container", |storage| storage.containers.n_bitset_containers > 0),
    ("run container", |storage| storage.containers.n_run_containers > 0),
    ("small Roaring rank", |storage| {
        storage.encoding == RankEncoding::Roaring && !storage.is_large()
    }),
    ("large Roaring rank", |storage| {
        storage.encoding == RankEncoding::Roaring && storage.is_large()
    }),
    ("small sparse rank", |storage| {
        storage.encoding == RankEncoding::Sparse && !storage.is_large()
    }),
    ("large sparse rank", |storage| storage.encoding == RankEncoding::Sparse && storage.is_large()),
    ("small dense rank", |storage| storage.encoding == RankEncoding::Dense && !storage.is_large()),
    ("large dense rank", |storage| storage.encoding == RankEncoding::Dense && storage.is_large()),
];

/// Lists the features that a single version can have.
pub fn list_layout_features() -> impl Iterator<Item = &'static str> {
    itertools::chain!(
        list_names(OLD_FRAGMENT_FEATURES),
        list_names(GROUP_FEATURES),
        list_names(VERSION_FEATURES),
        list_names(HISTORY_FEATURES),
        list_names(STORAGE_FEATURES),
        list_names(PROBE_FEATURES),
    )
}

/// Records the features of [`list_layout_features`] that a case has.
pub fn record_layout_features(
    check_run: &mut CheckRun,
    history: &History,
    groups: &[Vec<GroupInput>],
    probing: &ProbeConfig,
) {
    record_matching(
        check_run,
        OLD_FRAGMENT_FEATURES,
        history.old_fragments().collect_vec().into_iter(),
    );
    record_matching(check_run, GROUP_FEATURES, history.groups());
    record_matching(check_run, VERSION_FEATURES, history.0.iter());
    record_matching(check_run, HISTORY_FEATURES, [history].into_iter());
    record_matching(check_run, PROBE_FEATURES, [probing].into_iter());
    let compact =
        history.0.iter().zip(groups).filter(|(version, _)| version.form() != Form::Direct);
    let groups =
        compact.flat_map(|(version, groups)| groups.iter().map(move |group| (version, group)));
    let mut storage = Vec::new();
    // Later groups repeat the recipes of the first ones.
    for (version, group) in groups.filter(|(_, group)| !group.old.is_empty()).take(U8_RANGE) {
        let mut layout = group.old.iter().sorted_unstable();
        for (id, survivors) in group.survivors.bitmaps() {
            let rows = match version.form() {
                Form::Compact => survivors.max().map(|last| last + 1),
                _ => layout.find(|old| old.0 == id).map(|old| old.1),
            };
            let encoding = RankEncoding::predict_choice(survivors, rows.unwrap_or(0));
            storage.push(SurvivorStorage { encoding, containers: survivors.statistics() });
        }
    }
    record_matching(check_run, STORAGE_FEATURES, storage.iter());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        history::recipe::{Budget, HistoryRecipe, decode},
        subject::{Input, Lance, Subject},
    };

    #[test]
    fn predicted_rank_encoding_matches_lance() {
        let mut encodings = Vec::new();
        for seed in 0..3000u64 {
            let (recipe, draw) = decode::<HistoryRecipe<1>>(&seed.to_le_bytes());
            let history = recipe.resolve(Budget::drawn(draw));
            let Some(old) = history.old_fragments().next().filter(|old| old.rows < 1 << 18) else {
                continue;
            };
            let new = vec![crate::history::NewFragment { id: old.id, rows: old.survivors.len() }];
            let group = GroupInput::from(&Group { old: vec![old.clone()], new });
            let remap = Lance::build(&Input::CompactWithLayout(&[group])).unwrap();
            let encoding = RankEncoding::predict_choice(&old.bitmap(), old.rows);
            assert!(
                format!("{remap:?}").contains(&format!("rewritten_offsets: {encoding:?}(")),
                "{old:?}"
            );
            encodings.push(encoding);
        }
        assert!(
            [RankEncoding::Roaring, RankEncoding::Sparse, RankEncoding::Dense]
                .iter()
                .all(|r| encodings.contains(r))
        );
    }
}
