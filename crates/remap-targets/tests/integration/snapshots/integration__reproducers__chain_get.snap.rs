/// A single lookup gives the model's result.
/// Found by remap-fuzz, target `chain`, with Lance 15.0.0.
#[test]
#[allow(unused)]
fn chain_get() {
    use lance_core::utils::row_addr_remap::*;
    let row_addr = |fragment: u64, offset: u64| fragment << 32 | offset;
    // Each tuple is a fragment id, its runs of rewritten rows, and whether to use run containers.
    let row_set = |fragments: &[(u32, &[std::ops::RangeInclusive<u32>], bool)]| {
        roaring::RoaringTreemap::from_bitmaps(fragments.iter().map(|&(id, runs, run_compressed)| {
            let mut bitmap = roaring::RoaringBitmap::new();
            for run in runs {
                bitmap.insert_range(run.clone());
            }
            if run_compressed { bitmap.optimize() } else { bitmap.remove_run_compression() };
            (id, bitmap)
        }))
    };

    let remap = RowAddrRemap::chained([
        RowAddrRemap::compact_with_layout([
            GroupInputWithLayout {
                rewritten_old_row_addrs: row_set(&[(0, &[0..=1], false)]),
                old_frags: vec![(0, 2)],
                new_frags: vec![(1, 1), (2, 1)],
            },
        ]).unwrap(),
    ]);
    assert_eq!(remap.get(row_addr(0, 1)), Some(Some(row_addr(2, 0))));
}
