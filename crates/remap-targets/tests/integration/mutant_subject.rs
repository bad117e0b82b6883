//! A subject that wraps Lance's remap and adds selected bugs, to test that the checks detect them.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use remap_targets::{
    history::{Address, Outcome},
    subject::{GroupInput, Input, Lance, Refusal, Subject},
};
use roaring::{RoaringBitmap, RoaringTreemap};

pub const REJECTS_EMPTY_NEW: u32 = 1 << 0;
pub const ACCEPTS_INVALID: u32 = 1 << 1;
/// The first row of a group's second new fragment is mapped one row too far.
pub const SPLIT_OFF_BY_ONE: u32 = 1 << 2;
/// Offsets in new fragments are truncated to 16 bits.
pub const TRUNCATES_OFFSET: u32 = 1 << 3;
pub const STALE_BATCH_CACHE: u32 = 1 << 4;
pub const OMITS_AFFECTED: u32 = 1 << 5;
pub const OVERREPORTS_DELETED: u32 = 1 << 6;
pub const NEVER_EMPTY: u32 = 1 << 7;
/// Returns wrong results if built from the same groups as the previous remap, in another order.
pub const DEPENDS_ON_GROUP_ORDER: u32 = 1 << 8;
pub const REPORTS_HALF_SIZE: u32 = 1 << 9;
pub const PANICS: u32 = 1 << 10;
pub const ABORTS: u32 = 1 << 11;
pub const LOOPS_FOREVER: u32 = 1 << 12;
pub const EXHAUSTS_MEMORY: u32 = 1 << 13;
pub const BLOCKS_FOREVER: u32 = 1 << 14;
pub const OMITS_FULLY_DELETED: u32 = 1 << 15;
/// Allocates one byte for each of the first million survivors.
pub const OVERALLOCATES: u32 = 1 << 16;
/// Returns "deleted" if the previous lookup of that address, in any remap, did.
pub const SHARES_CACHE: u32 = 1 << 17;
/// An inner chain applies its versions in reverse.
pub const REVERSES_INNER_CHAINS: u32 = 1 << 18;
/// An inner chain loses its last version.
pub const SHORTENS_INNER_CHAINS: u32 = 1 << 19;
/// The process aborts at its hundredth remap, a count that no single case reaches.
pub const ABORTS_AFTER_100_BUILDS: u32 = 1 << 20;
/// The process receives SIGKILL in a merge of three or more fragments.
pub const IS_KILLED: u32 = 1 << 21;
/// The second word of a column's validity bitmap repeats the first.
pub const REPEATS_BITMAP_WORD: u32 = 1 << 22;
/// A set keeps the addresses of deleted rows.
pub const SET_KEEPS_DELETED: u32 = 1 << 23;

/// The mutations of `MutantSubject<RUNTIME_SELECTED>`, for a program that selects them at startup.
pub static RUNTIME_MUTATIONS: AtomicU32 = AtomicU32::new(0);
pub const RUNTIME_SELECTED: u32 = 0;

/// `MUTATIONS` is a union of the flags above, or [`RUNTIME_SELECTED`].
pub struct MutantSubject<const MUTATIONS: u32> {
    correct: Lance,
    second_new_fragments: Vec<u32>,
    is_reordered: bool,
    excess_buffer: Vec<u8>,
}

fn is_active<const MUTATIONS: u32>(mutation: u32) -> bool {
    (if MUTATIONS == RUNTIME_SELECTED { RUNTIME_MUTATIONS.load(Relaxed) } else { MUTATIONS })
        & mutation
        != 0
}

fn collect_groups<'a>(input: &Input<'a>) -> Vec<&'a GroupInput> {
    match input {
        Input::Compact(groups) | Input::CompactWithLayout(groups) => groups.iter().collect(),
        Input::Direct(_) => Vec::new(),
        Input::Chained(inputs) => inputs.iter().flat_map(collect_groups).collect(),
        Input::WithRemovedFragments(inner, _) => collect_groups(inner),
    }
}

/// Returns `input` with `change` applied to each nested chain.
fn map_inner_chains<'a>(input: &Input<'a>, change: fn(&mut Vec<Input>)) -> Input<'a> {
    let Input::Chained(inputs) = input else { return input.clone() };
    let changed = |input| {
        let mut input = map_inner_chains(input, change);
        if let Input::Chained(inner) = &mut input {
            change(inner);
        }
        input
    };
    Input::Chained(inputs.iter().map(changed).collect())
}

impl<const MUTATIONS: u32> Subject for MutantSubject<MUTATIONS> {
    fn build(input: &Input) -> Result<Self, Refusal> {
        let (is_active, groups) = (is_active::<MUTATIONS>, collect_groups(input));
        if is_active(REJECTS_EMPTY_NEW)
            && groups.iter().flat_map(|group| &group.new).any(|new| new.1 == 0)
        {
            return Err("a new fragment is empty".into());
        }
        if groups.iter().any(|group| group.old.len() > 2) {
            assert!(!is_active(PANICS), "cannot merge {} fragments", groups.len());
            if is_active(ABORTS) {
                std::process::abort();
            }
            if is_active(IS_KILLED) {
                nix::sys::signal::raise(nix::sys::signal::SIGKILL).unwrap();
            }
            let mut leaked = Vec::new();
            while is_active(LOOPS_FOREVER | EXHAUSTS_MEMORY | BLOCKS_FOREVER) {
                leaked.extend(
                    is_active(EXHAUSTS_MEMORY).then(|| std::hint::black_box(vec![1u8; 1 << 20])),
                );
                is_active(BLOCKS_FOREVER).then(std::thread::park);
            }
        }
        static BUILD_COUNT: AtomicU32 = AtomicU32::new(0);
        if is_active(ABORTS_AFTER_100_BUILDS) && BUILD_COUNT.fetch_add(1, Relaxed) == 100 {
            std::process::abort();
        }
        let input = &if is_active(REVERSES_INNER_CHAINS) {
            map_inner_chains(input, |inner| inner.reverse())
        } else if is_active(SHORTENS_INNER_CHAINS) {
            map_inner_chains(input, |inner| drop(inner.pop()))
        } else {
            input.clone()
        };
        let correct = match Lance::build(input) {
            Err(_) if is_active(ACCEPTS_INVALID) => Lance::build(&Input::Direct(&[]))?,
            built => built?,
        };
        let second_new = groups.iter().filter_map(|group| Some(group.new.get(1)?.0));
        let second_new_fragments = second_new.filter(|_| is_active(SPLIT_OFF_BY_ONE)).collect();
        let is_reordered = is_active(DEPENDS_ON_GROUP_ORDER) && is_last_input_reordered(&groups);
        let survivors =
            || groups.iter().map(|group| group.survivors.len()).sum::<u64>().min(1 << 20);
        let excess_buffer =
            Vec::with_capacity(if is_active(OVERALLOCATES) { survivors() as usize } else { 0 });
        Ok(Self { correct, second_new_fragments, is_reordered, excess_buffer })
    }

    fn get(&self, address: Address) -> Outcome {
        thread_local!(static PREVIOUS: std::cell::Cell<Option<(Address, Outcome)>> = const { std::cell::Cell::new(None) });
        let correct = self.correct.get(address);
        let is_cached = is_active::<MUTATIONS>(SHARES_CACHE)
            && PREVIOUS.replace(Some((address, correct))) == Some((address, Outcome::Deleted));
        match correct {
            Outcome::Moved(_) if is_cached => Outcome::Deleted,
            Outcome::Moved(_) if self.is_reordered => Outcome::Deleted,
            Outcome::Moved(to)
                if to.offset() == 0 && self.second_new_fragments.contains(&to.fragment().0) =>
            {
                Outcome::Moved(to.fragment().at(1))
            }
            Outcome::Moved(to) if is_active::<MUTATIONS>(TRUNCATES_OFFSET) => {
                Outcome::Moved(to.fragment().at(to.offset() & 0xffff))
            }
            outcome => outcome,
        }
    }

    fn remap_in_place(&self, batch: &mut [Option<u64>]) {
        let before = batch.to_vec();
        self.correct.remap_in_place(batch);
        for index in 1..batch.len() {
            if is_active::<MUTATIONS>(STALE_BATCH_CACHE) && before[index].is_none() {
                batch[index] = batch[index - 1];
            }
        }
    }

    fn remap_column(&self, addresses: &mut [u64]) -> Option<Vec<u64>> {
        is_active::<MUTATIONS>(REPEATS_BITMAP_WORD).then(|| {
            let mut survivors = vec![0; addresses.len().div_ceil(64)];
            for (row, address) in addresses.iter_mut().enumerate() {
                if let Some(to) = self.get(Address(*address)).applied_to(Address(*address)) {
                    *address = to.0;
                    survivors[row / 64] |= 1 << (row % 64);
                }
            }
            if let [first, second, ..] = &mut *survivors {
                *second = *first;
            }
            survivors
        })
    }

    fn remap_set(&self, set: &RoaringTreemap) -> Option<RoaringTreemap> {
        let kept = |from: Address| self.get(from).applied_to(from).unwrap_or(from).0;
        is_active::<MUTATIONS>(SET_KEEPS_DELETED)
            .then(|| set.iter().map(Address).map(kept).collect())
    }

    fn affected_fragments(&self) -> RoaringBitmap {
        let skipped = usize::from(is_active::<MUTATIONS>(OMITS_AFFECTED));
        self.correct.affected_fragments().into_iter().skip(skipped).collect()
    }

    fn fully_deleted_fragments(&self) -> Option<RoaringBitmap> {
        let claimed =
            is_active::<MUTATIONS>(OVERREPORTS_DELETED).then(|| self.correct.affected_fragments());
        claimed
            .or(self.correct.fully_deleted_fragments())
            .filter(|_| !is_active::<MUTATIONS>(OMITS_FULLY_DELETED))
    }

    fn is_empty(&self) -> bool {
        self.correct.is_empty() && !is_active::<MUTATIONS>(NEVER_EMPTY)
    }

    fn promises_compactness(&self) -> bool {
        true
    }

    fn deep_size(&self) -> Option<usize> {
        let own_size = 4 * self.second_new_fragments.capacity() + self.excess_buffer.capacity();
        Some(
            (own_size + self.correct.deep_size()?)
                >> u8::from(is_active::<MUTATIONS>(REPORTS_HALF_SIZE)),
        )
    }
}

fn is_last_input_reordered(groups: &[&GroupInput]) -> bool {
    thread_local!(static PREVIOUS: std::cell::Cell<(u64, u64)> = const { std::cell::Cell::new((0, 0)) });
    let hashes = groups.iter().map(|group| {
        remap_targets::history::recipe::digest(format!("{:?}", (&group.old, &group.new)).as_bytes())
    });
    let unordered = hashes.clone().fold(0, u64::wrapping_add);
    let ordered = hashes.fold(0u64, |sum, hash| sum.rotate_left(5) ^ hash);
    let last = PREVIOUS.replace((unordered, ordered));
    last.0 == unordered && last.1 != ordered
}
