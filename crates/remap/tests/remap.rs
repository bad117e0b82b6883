//! Edge cases that the fuzz targets do not generate, and the memory use of long chains.

use lance_core::{
    deepsize::DeepSizeOf,
    utils::row_addr_remap::{GroupInput, GroupInputWithLayout, RowAddrRemap},
};
use remap::{Error, Group, Lookup, Remap};
use roaring::{RoaringBitmap, RoaringTreemap};

#[test]
fn invalid_groups_return_the_matching_error() {
    let get_error = |survivors: &[u64], old: &[(u32, u32)], rows| {
        let survivors = &survivors.iter().collect();
        Remap::compact_with_layout([Group { survivors, old, new: &[(9, rows)] }]).unwrap_err()
    };
    assert_eq!(
        get_error(&[0], &[(0, 1), (0, 1)], 1),
        Error::RepeatedFragment { group: 0, fragment: 0 }
    );
    assert_eq!(
        get_error(&[4], &[(0, 4)], 1),
        Error::SurvivorPastEnd { group: 0, fragment: 0, offset: 4, rows: 4 }
    );
    assert_eq!(
        get_error(&[3 << 32], &[(0, 1)], 1),
        Error::UnlistedFragment { group: 0, fragment: 3 }
    );
    assert_eq!(
        get_error(&[0], &[(0, 1)], 2),
        Error::RowCountsDiffer { group: 0, surviving: 1, written: 2 }
    );
}

/// No row count allows this offset, so only `compact` accepts it.
#[test]
fn maximum_offset_can_survive() {
    for first in [0, 1, u32::MAX - 5, u32::MAX] {
        let mut bitmap = RoaringBitmap::new();
        bitmap.insert_range(first..);
        let survivors = RoaringTreemap::from_bitmaps([(0, bitmap)]);
        let new = vec![(1, 1), (2, u32::MAX - first)];
        let ours = Remap::compact([Group { survivors: &survivors, old: &[0], new: &new }]).unwrap();
        let group = GroupInput {
            rewritten_old_row_addrs: survivors,
            old_frag_ids: vec![0],
            new_frags: new,
        };
        let lance = RowAddrRemap::compact([group]).unwrap();
        for offset in [0, 1, first, u32::MAX - 1, u32::MAX].map(u64::from) {
            let expected = lance.get(offset).expect("every offset of an old fragment is affected");
            assert_eq!(ours.get(offset), expected.map_or(Lookup::Deleted, Lookup::Moved));
        }
    }
}

#[test]
fn fragment_sets_ignore_insertion_order() {
    let ascending = Vec::from_iter((0..500).map(|index| index << 20));
    let descending = Vec::from_iter(ascending.iter().rev().copied());
    let expected = RoaringBitmap::from_iter(&ascending);
    for old in [&ascending, &descending] {
        let compact =
            Remap::compact([Group { survivors: &RoaringTreemap::new(), old, new: &[] }]).unwrap();
        assert_eq!(compact.fully_deleted_fragments().as_ref(), Some(&expected));
        assert_eq!(compact.affected_fragments(), expected);
        let direct = Remap::direct(old.iter().map(|&id| (u64::from(id) << 32, None)));
        assert_eq!(direct.affected_fragments(), expected);
    }
}

/// Copying the last version's split into every earlier one would take 1,000 times the memory.
#[test]
fn long_chain_into_a_wide_split_has_linear_size() {
    const VERSION_COUNT: u32 = 1000;
    let build_version = |id: u32| {
        let survivors = RoaringTreemap::from_iter(
            (0..u64::from(VERSION_COUNT)).map(|row| u64::from(id) << 32 | row),
        );
        let split = Vec::from_iter((0..VERSION_COUNT).map(|index| (2 * VERSION_COUNT + index, 1)));
        let new = if id < VERSION_COUNT { &[(id + 1, VERSION_COUNT)][..] } else { &split };
        Remap::compact([Group { survivors: &survivors, old: &[id], new }]).unwrap()
    };
    let remap = Remap::chained((0..=VERSION_COUNT).map(build_version));
    assert_eq!(remap.get(7).applied_to(7), Some(u64::from(2 * VERSION_COUNT + 7) << 32));
    assert!(remap.deep_size_of() < 200 * VERSION_COUNT as usize, "{}", remap.deep_size_of());
}

/// Each of 26 versions deletes one row of a fragment, so that each is stored as a list.
#[test]
fn chain_of_lists_is_composed_only_after_many_lookups() {
    const ROW_COUNT: u32 = 1 << 20;
    let build_version = |id: u32| {
        let start = u64::from(id) << 32;
        let mut survivors = RoaringTreemap::new();
        survivors.insert_range(start..start + u64::from(ROW_COUNT - id));
        survivors.remove(start + 5);
        survivors.optimize();
        let (old, new) = (&[(id, ROW_COUNT - id)], &[(id + 1, ROW_COUNT - id - 1)]);
        Remap::compact_with_layout([Group { survivors: &survivors, old, new }]).unwrap()
    };
    let remap = Remap::chained((0..26).map(build_version));
    let look_up_and_get_size = |rows: u64| {
        for row in 0..rows {
            let expected = match row {
                ..5 => Some(26 << 32 | row),
                5..31 => None,
                _ => Some(26 << 32 | (row - 26)),
            };
            assert_eq!(remap.get(row).applied_to(row), expected);
        }
        remap.deep_size_of()
    };
    let (initial_size, bitmap) = (look_up_and_get_size(0), ROW_COUNT as usize / 6);
    assert_eq!(look_up_and_get_size(100), initial_size);
    let added = look_up_and_get_size(ROW_COUNT.into()) - initial_size;
    assert!((bitmap..2 * bitmap).contains(&added), "{added}");
}

#[test]
fn gaps_between_serialized_runs_are_read_at_any_width_and_offset() {
    const CONTAINER_ROWS: u32 = 1 << 16;
    let single_gaps = |rows: u32| (500..rows).step_by(997).map(|gap| gap..gap + 1);
    // Roaring's format changes at four containers, and its flags take a second byte at nine.
    for rows in [1, 3, 4, 9].map(|containers| containers * CONTAINER_ROWS) {
        let edges = [
            0..1,
            0..3,
            700..702,
            CONTAINER_ROWS - 1..CONTAINER_ROWS,
            CONTAINER_ROWS - 2..CONTAINER_ROWS + 2,
        ];
        for edge in edges {
            let mut bitmap = RoaringBitmap::new();
            bitmap.insert_range(0..rows);
            single_gaps(rows).chain([edge]).for_each(|gap| _ = bitmap.remove_range(gap));
            bitmap.optimize();
            let survivors = &RoaringTreemap::from_bitmaps([(0, bitmap.clone())]);
            let group = Group { survivors, old: &[(0, rows)], new: &[(1, bitmap.len() as u32)] };
            let remap = Remap::compact_with_layout([group]).unwrap();
            let mut next_address = (1_u64 << 32)..;
            for row in 0..rows {
                let expected = bitmap.contains(row).then(|| next_address.next().unwrap());
                assert_eq!(remap.get(row.into()).applied_to(row.into()), expected, "row {row}");
            }
        }
    }
}

const fn make_address(fragment: u32, offset: u32) -> u64 {
    (fragment as u64) << 32 | offset as u64
}

/// Asserts the result of every lookup method for each address in `expected`.
fn assert_lookups(remap: &Remap, expected: &[(u64, Lookup)]) {
    let mut batch = Vec::from_iter(expected.iter().map(|&(address, _)| Some(address)));
    remap.remap_in_place(&mut batch);
    for (&(address, lookup), in_batch) in expected.iter().zip(&batch) {
        assert_eq!(remap.get(address), lookup, "address {address:#x}");
        assert_eq!(*in_batch, lookup.applied_to(address), "address {address:#x}");
    }
    let mut set = RoaringTreemap::from_iter(expected.iter().map(|&(address, _)| address));
    set.optimize();
    let remapped = RoaringTreemap::from_bitmaps(remap.remap_set(set.bitmaps()));
    assert_eq!(remapped, batch.into_iter().flatten().collect());
}

/// Returns `ids` in a set that is composed into nodes, and in one that is too large for that.
fn build_removed_sets(ids: &[u32]) -> [RoaringBitmap; 2] {
    let small = RoaringBitmap::from_iter(ids);
    let mut large = small.clone();
    large.insert_range(1 << 31..);
    [small, large]
}

#[test]
fn removal_applies_before_the_mapping() {
    for removed in build_removed_sets(&[0, 2, 7]) {
        // Row 0 of fragment 0 and row 1 of fragment 1 move to fragment 2.
        let survivors = &[make_address(0, 0), make_address(1, 1)].into();
        let group = Group { survivors, old: &[(0, 1), (1, 2)], new: &[(2, 2)] };
        let mapping = Remap::compact_with_layout([group]).unwrap();
        let remap = Remap::with_removed_fragments(mapping, removed.clone());
        assert_lookups(
            &remap,
            &[
                (make_address(0, 0), Lookup::Deleted),
                (make_address(0, u32::MAX), Lookup::Deleted),
                (make_address(1, 0), Lookup::Deleted),
                (make_address(1, 1), Lookup::Moved(make_address(2, 1))),
                (make_address(1, 2), Lookup::Unaffected),
                (make_address(2, 1), Lookup::Deleted),
                (make_address(3, 0), Lookup::Unaffected),
                (make_address(7, 9), Lookup::Deleted),
            ],
        );
        assert_eq!(remap.affected_fragments(), removed | RoaringBitmap::from([1]));
        assert_eq!(remap.fully_deleted_fragments(), None);
        assert!(remap.deep_size_of() < 1 << 20, "{}", remap.deep_size_of());
    }
}

#[test]
fn removal_in_a_chain_deletes_rows_that_earlier_versions_moved() {
    for removed in build_removed_sets(&[1]) {
        let group = Group { survivors: &[0, 1].into(), old: &[(0, 2)], new: &[(1, 1), (2, 1)] };
        let direct = Remap::direct([(make_address(2, 0), Some(make_address(1, 5)))]);
        let remap = Remap::chained([
            Remap::compact_with_layout([group]).unwrap(),
            Remap::with_removed_fragments(direct, removed),
        ]);
        assert_lookups(&remap, &[(0, Lookup::Deleted), (1, Lookup::Moved(make_address(1, 5)))]);
    }
}

#[test]
fn removed_fragments_count_as_fully_deleted() {
    for removed in build_removed_sets(&[4]) {
        let remap = Remap::with_removed_fragments(Remap::default(), removed.clone());
        assert!(!remap.is_empty());
        assert_eq!(remap.fully_deleted_fragments(), Some(removed));
    }
    assert!(Remap::with_removed_fragments(Remap::default(), RoaringBitmap::new()).is_empty());
}

/// The row counts cross the limit of a packed node, and the splits give a node one to four extents.
#[test]
fn many_small_fragments_match_lance() {
    const FRAGMENT_COUNT: u32 = 1200;
    const NEW_FRAGMENT_ROWS: u32 = 150;
    let old = Vec::from_iter((0..FRAGMENT_COUNT).map(|id| (id, id % 400)));
    let mut survivors = RoaringTreemap::new();
    for &(id, row_count) in &old {
        let period = [u32::MAX, 7, 2][(id / 400) as usize];
        let offsets = (0..row_count).filter(|offset| offset % period != period - 1);
        survivors.extend(offsets.map(|offset| make_address(id, offset)));
    }
    let total = survivors.len() as u32;
    let starts = (0..total).step_by(NEW_FRAGMENT_ROWS as usize);
    let new = Vec::from_iter(
        (FRAGMENT_COUNT..).zip(starts.map(|start| NEW_FRAGMENT_ROWS.min(total - start))),
    );
    let ours = Remap::compact_with_layout([Group { survivors: &survivors, old: &old, new: &new }]);
    let group = GroupInputWithLayout {
        rewritten_old_row_addrs: survivors,
        old_frags: old.clone(),
        new_frags: new,
    };
    let lance = RowAddrRemap::compact_with_layout([group]).unwrap();

    let mut expected = Vec::new();
    for (id, row_count) in old {
        for address in (0..=row_count).map(|offset| make_address(id, offset)) {
            let lookup = match lance.get(address) {
                None => Lookup::Unaffected,
                Some(to) => to.map_or(Lookup::Deleted, Lookup::Moved),
            };
            expected.push((address, lookup));
        }
    }
    assert_lookups(&ours.unwrap(), &expected);
}

#[test]
fn each_of_many_small_fragments_takes_one_cache_line() {
    const FRAGMENT_COUNT: u32 = 2000;
    let old = Vec::from_iter((0..FRAGMENT_COUNT).map(|id| (id, 100)));
    let survivors = &(0..FRAGMENT_COUNT).map(|id| make_address(id, 99)).collect();
    let new = &[(FRAGMENT_COUNT, FRAGMENT_COUNT)];
    let remap = Remap::compact_with_layout([Group { survivors, old: &old, new }]).unwrap();
    let bytes_per_fragment = remap.deep_size_of() / FRAGMENT_COUNT as usize;
    assert_eq!(bytes_per_fragment, 64 + size_of::<u32>());
}
