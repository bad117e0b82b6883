//! Tests of this project's remap that need the model or the counting allocator.

use std::{marker::PhantomData, ops::Range};

use lance_core::deepsize::DeepSizeOf;
use remap::{Group, Remap};
use remap_targets::{
    allocation::measure_allocation,
    history::{Address, Outcome},
    subject::{GroupInput, Input, Refusal, Subject, Subjects},
    targets::ChainCase,
};
use roaring::{RoaringBitmap, RoaringTreemap};

use crate::support::{check_case, generate_cases};

#[test]
fn reported_size_matches_allocation() {
    let build_version = |id: u32, step: usize| {
        let survivors = RoaringTreemap::from_iter(
            (0..100_000).step_by(step).map(|row| u64::from(id) << 32 | row),
        );
        let new = [(id + 1, survivors.len() as u32)];
        Remap::compact([Group { survivors: &survivors, old: &[id, id + (1 << 20)], new: &new }])
            .unwrap()
    };
    let direct = || Remap::direct((0..1000).map(|row| (row, None)));
    let (remap, allocated) = measure_allocation(|| {
        Remap::chained([build_version(0, 2), build_version(1, 1000), direct(), build_version(2, 1)])
    });
    let reported = remap.deep_size_of() - size_of::<Remap>();
    // A hash table's last group of control bytes is 8 or 16 long, depending on the processor.
    assert!(
        reported.abs_diff(allocated) <= 24 && allocated > 50_000,
        "{reported} against {allocated}"
    );
}

/// A way to build a remap that the built-in subject does not use.
trait BuildStrategy {
    /// Builds one version. `None` selects the constructor of the built-in subject.
    fn build_version(input: &Input) -> Result<Option<Remap>, Refusal>;
}

/// Fragments that strategies add and that no test case uses. There are enough to enable packing.
const PADDING_IDS: Range<u32> = 0x5a5a_0000..0x5a5a_0401;

struct StrategySubject<S> {
    remap: Remap,
    strategy: PhantomData<S>,
}

impl<S: BuildStrategy> Subject for StrategySubject<S> {
    fn build(input: &Input) -> Result<Self, Refusal> {
        let remap = match input {
            Input::Chained(inputs) => {
                let subjects = inputs.iter().map(Self::build).collect::<Result<Vec<_>, _>>()?;
                Remap::chained(subjects.into_iter().map(|subject| subject.remap))
            }
            Input::WithRemovedFragments(inner, ids) => {
                Remap::with_removed_fragments(Self::build(inner)?.remap, ids.clone())
            }
            version => S::build_version(version)?.map_or_else(|| Remap::build(version), Ok)?,
        };
        Ok(Self { remap, strategy: PhantomData })
    }

    fn get(&self, address: Address) -> Outcome {
        Subject::get(&self.remap, address)
    }

    fn remap_in_place(&self, batch: &mut [Option<u64>]) {
        self.remap.remap_in_place(batch);
    }

    fn remap_set(&self, set: &RoaringTreemap) -> Option<RoaringTreemap> {
        Subject::remap_set(&self.remap, set)
    }

    fn affected_fragments(&self) -> RoaringBitmap {
        remove_padding(self.remap.affected_fragments())
    }

    fn fully_deleted_fragments(&self) -> Option<RoaringBitmap> {
        self.remap.fully_deleted_fragments().map(remove_padding)
    }
}

fn remove_padding(mut ids: RoaringBitmap) -> RoaringBitmap {
    ids.remove_range(PADDING_IDS);
    ids
}

fn borrow_group(group: &GroupInput) -> Group<'_, (u32, u32)> {
    Group { survivors: &group.survivors, old: &group.old, new: &group.new }
}

fn assert_matches_model<S: BuildStrategy + 'static>(cases: impl Iterator<Item = ChainCase>) {
    let subjects = Subjects::none().with::<StrategySubject<S>>("strategy");
    for case in cases {
        assert_eq!(check_case(&case, &subjects), []);
    }
}

/// The constructor that the audit uses.
struct LongChainStrategy;

impl BuildStrategy for LongChainStrategy {
    fn build_version(input: &Input) -> Result<Option<Remap>, Refusal> {
        let Input::CompactWithLayout(groups) = input else { return Ok(None) };
        Ok(Some(Remap::compact_for_long_chain(groups.iter().map(borrow_group))?))
    }
}

#[test]
fn long_chain_constructor_matches_the_model() {
    assert_matches_model::<LongChainStrategy>(generate_cases().take(1500));
}

/// Chains each version with one that has many fragments without rows, so that its nodes are packed.
struct PackingStrategy;

impl BuildStrategy for PackingStrategy {
    fn build_version(input: &Input) -> Result<Option<Remap>, Refusal> {
        let padding =
            GroupInput { old: PADDING_IDS.map(|id| (id, 0)).collect(), ..GroupInput::default() };
        let padding = Remap::compact_with_layout([borrow_group(&padding)])?;
        Ok(Some(Remap::chained([Remap::build(input)?, padding])))
    }
}

#[test]
fn packed_nodes_match_the_model() {
    let is_short = |case: &ChainCase| case.versions.0.len() <= 6;
    assert_matches_model::<PackingStrategy>(generate_cases().filter(is_short).take(1500));
}

/// Expresses the fully deleted fragments of a `compact` version as removed fragments.
struct RemovalStrategy;

impl BuildStrategy for RemovalStrategy {
    fn build_version(input: &Input) -> Result<Option<Remap>, Refusal> {
        let Input::Compact(groups) = input else { return Ok(None) };
        let (mut groups, mut removed_ids) = (groups.to_vec(), RoaringBitmap::new());
        for group in &mut groups {
            let live_ids = RoaringBitmap::from_iter(group.survivors.bitmaps().map(|(id, _)| id));
            let deleted = group.old.extract_if(.., |&mut (id, _)| !live_ids.contains(id));
            removed_ids.extend(deleted.map(|(id, _)| id));
        }
        let mapping = Remap::build(&Input::Compact(&groups))?;
        Ok(Some(Remap::with_removed_fragments(mapping, removed_ids)))
    }
}

#[test]
fn removed_fragments_in_chains_match_the_model() {
    let has_deleted_fragment =
        |case: &ChainCase| case.versions.old_fragments().any(|old| old.survivors.is_empty());
    assert_matches_model::<RemovalStrategy>(
        generate_cases().take(5000).filter(has_deleted_fragment),
    );
}
