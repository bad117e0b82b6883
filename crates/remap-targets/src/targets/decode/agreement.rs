//! Invariants of any accepted history, which hold regardless of its model.

use engine::check::{CheckResult, PanicContext, expect_ok};
use itertools::Itertools;

use super::{DecodeCase, LEDGER_VERSIONS};
use crate::{
    checks::{
        ProbeConfig,
        invariants::{check_decoders_agree, check_distinct_addresses},
    },
    codegen,
    history::{Address, History, Outcome},
    model::HistoryModel,
    targets::frag_reuse::driver::{self, ReuseIndex},
};

const DUPLICATE_WRITE_TAG: &str = "fragment written twice by one version";
const READ_BEFORE_WRITE_TAG: &str =
    "row ends in a fragment that is read no later than it is written";

/// Checking a version on its own costs another decoding, so only the first ones are checked.
const MAX_CHECKED_VERSIONS: usize = 8;
const MAX_LOOKUPS: u32 = 1 << 9;

pub fn select_addresses(history: &History, model: &HistoryModel) -> Vec<Address> {
    let probing = ProbeConfig { max_lookups: MAX_LOOKUPS, ..ProbeConfig::default() };
    let (addresses, _) = probing.select_addresses(history, model);
    addresses
}

pub fn remap_addresses(index: &ReuseIndex, addresses: &[Address]) -> Vec<Option<Address>> {
    let batch = addresses.iter().map(|address| Some(address.0)).collect_vec();
    driver::remap_batch(index, "remap_row_id", &batch)
        .into_iter()
        .map(|to| to.map(Address))
        .collect()
}

/// Rows that one version moves. They are live at the same time, unlike rows of different versions.
struct MovedRows {
    version_index: usize,
    addresses: Vec<Address>,
    has_duplicate_new_fragment: bool,
}

fn list_moved_rows(history: &History) -> Vec<MovedRows> {
    let mut moved_rows = Vec::new();
    for (version_index, version) in history.0.iter().enumerate().take(MAX_CHECKED_VERSIONS) {
        let single = History(vec![version.clone()]);
        let model = HistoryModel::new(&single);
        let mut addresses = select_addresses(&single, &model);
        addresses.retain(|&address| matches!(model.get(address), Outcome::Moved(_)));
        let mut new_ids = single.new_fragments().filter(|new| new.rows > 0).map(|new| new.id);
        let has_duplicate_new_fragment = !new_ids.all_unique();
        moved_rows.push(MovedRows { version_index, addresses, has_duplicate_new_fragment });
    }
    moved_rows
}

impl DecodeCase {
    /// Checks that no version moves two rows to the same address.
    pub(super) fn check_distinct_destinations(
        &self,
        history: &History,
        context: &mut PanicContext,
    ) -> CheckResult {
        let mut versions = list_moved_rows(history);
        // Versions that trigger a known bug come last, so that they hide no other bug.
        versions.sort_by_key(|moved| moved.has_duplicate_new_fragment);
        for moved in versions {
            context.tags =
                Vec::from_iter(moved.has_duplicate_new_fragment.then_some(DUPLICATE_WRITE_TAG));
            let index =
                expect_ok(driver::build_single_version_index(&self.bytes, moved.version_index))?;
            let moves = moved.addresses.iter().zip(remap_addresses(&index, &moved.addresses));
            check_distinct_addresses(moves.filter_map(|(from, to)| Some((from, to?))))?;
        }
        Ok(())
    }

    /// Checks that each ledger that accepts the bytes translates every row as the index does.
    pub(super) fn check_ledgers_match_index(
        &self,
        history: &History,
        context: &mut PanicContext,
    ) -> CheckResult {
        let decode = |version| driver::decode_ledger(&driver::store_inline(&self.bytes, version));
        // Version 0 rejects tagged transitions, which the index does not read.
        let ledgers = LEDGER_VERSIONS.into_iter().map_while(|version| decode(version).ok());
        let ledgers = ledgers.collect_vec();
        if ledgers.is_empty() {
            return Ok(());
        }
        let addresses = select_addresses(history, &HistoryModel::new(history));
        let index = expect_ok(driver::build_compact_index(&self.bytes))?;
        let moves = addresses.iter().copied().zip(remap_addresses(&index, &addresses));
        let old_ids: roaring::RoaringBitmap = history.old_fragments().map(|old| old.id.0).collect();
        let is_read_too_early = |from: Address, to: Option<Address>| {
            to.is_some_and(|to| to != from && old_ids.contains(to.fragment().0))
        };
        // Rows that trigger a known bug come last, so that they hide no other bug.
        for (from, to) in moves.sorted_by_key(|&(from, to)| is_read_too_early(from, to)) {
            context.tags =
                Vec::from_iter(is_read_too_early(from, to).then_some(READ_BEFORE_WRITE_TAG));
            for ledger in &ledgers {
                check_decoders_agree(
                    from,
                    to,
                    driver::translate_address(ledger, from.0).map(Address),
                )?;
            }
        }
        Ok(())
    }
}

/// Renders the assertions of [`DecodeCase::check_distinct_destinations`].
pub fn render_distinct_destinations_test(history: &History) -> String {
    let render_version = |MovedRows { version_index, addresses, .. }| {
        let batch = codegen::render_entries(addresses.iter().map(|address| Some(address.0)));
        format!(
            "if let Ok(index) = build_single_version_index(bytes, {version_index}) {{\n    \
             let destinations = Vec::from_iter(remap_batch(&index, \"remap_row_id\", &{batch}).into_iter().flatten());\n    \
             assert_eq!(RoaringTreemap::from_iter(&destinations).len(), destinations.len() as u64, \"{{destinations:x?}}\");\n}}"
        )
    };
    list_moved_rows(history).into_iter().map(render_version).join("\n")
}

/// Renders the assertion of [`DecodeCase::check_ledgers_match_index`] for the expression `address`.
pub fn render_ledger_match_test(address: &str) -> String {
    format!(
        "for version in {LEDGER_VERSIONS:?} {{\n    \
         let (Ok(index), Ok(ledger)) = (build_compact_index(bytes), decode_ledger(&store_inline(bytes, version))) else {{ return }};\n    \
         assert_eq!(remap_batch(&index, \"remap_row_id\", &[Some({address})]), [translate_address(&ledger, {address})]);\n}}"
    )
}
