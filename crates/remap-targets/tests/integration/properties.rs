//! Each check reports a subject that violates its property, and no other property.

use std::{
    collections::HashSet,
    hash::{BuildHasherDefault, Hasher},
};

use engine::{case::Case, finding::Property};
use remap_targets::{
    history::{Address, Outcome},
    subject::{Input, Lance, Refusal, Subject, Subjects},
    targets::{ChainCase, IdCostCase, InvalidCase, StepCase},
};

use crate::{
    mutant_subject::*,
    support::{downcast_case, find_failures, generate_cases, shrink_failure},
};

const MAX_CASES: usize = 2000;

/// Returns the built-in subjects and a mutant.
pub fn build_subjects<const MUTATIONS: u32>() -> Subjects {
    Subjects::default().with::<MutantSubject<MUTATIONS>>("mutant")
}

fn assert_reported<C: Case>(subjects: &Subjects, property: Property) {
    let failures =
        Vec::from_iter(find_failures(generate_cases::<C>().take(MAX_CASES), subjects).take(3));
    assert!(!failures.is_empty(), "{} misses the mutant", C::TARGET);
    for failure in failures {
        let finding = shrink_failure(failure, subjects).finding;
        assert_eq!(
            (&*finding.target, &*finding.cause.subject, finding.cause.property),
            (C::TARGET, "mutant", property)
        );
    }
}

macro_rules! mutant_tests {
    ($($test:ident: $mutation:ident in $($case:ident),+ => $property:ident;)*) => {$(
        #[test]
        fn $test() {
            $(assert_reported::<$case>(&build_subjects::<$mutation>(), Property::$property);)+
        }
    )*};
}

mutant_tests! {
    rejected_valid_input_is_reported: REJECTS_EMPTY_NEW in StepCase, ChainCase => AcceptsValid;
    accepted_invalid_input_is_reported: ACCEPTS_INVALID in InvalidCase => RefusesInvalid;
    off_by_one_at_a_split_is_reported: SPLIT_OFF_BY_ONE in StepCase, ChainCase => Get;
    truncated_offset_is_reported: TRUNCATES_OFFSET in StepCase, ChainCase => Get;
    stale_batch_cache_is_reported: STALE_BATCH_CACHE in StepCase, ChainCase => RemapInPlace;
    repeated_bitmap_word_is_reported: REPEATS_BITMAP_WORD in StepCase, ChainCase => RemapInPlace;
    deleted_row_in_a_set_is_reported: SET_KEEPS_DELETED in StepCase, ChainCase => RemapInPlace;
    omitted_affected_fragment_is_reported: OMITS_AFFECTED in StepCase, ChainCase => AffectedFragments;
    extra_deleted_fragment_is_reported: OVERREPORTS_DELETED in StepCase, ChainCase => FullyDeletedFragments;
    omitted_deleted_fragments_are_reported: OMITS_FULLY_DELETED in StepCase, ChainCase => FullyDeletedFragments;
    byte_per_row_is_reported: OVERALLOCATES in StepCase, ChainCase => CompactSize;
    cache_shared_between_remaps_is_reported: SHARES_CACHE in StepCase, ChainCase => Independence;
    wrong_is_empty_is_reported: NEVER_EMPTY in StepCase, ChainCase => IsEmpty;
    dependence_on_group_order_is_reported: DEPENDS_ON_GROUP_ORDER in StepCase, ChainCase => GroupOrder;
    halved_size_is_reported: REPORTS_HALF_SIZE in StepCase, ChainCase => DeepSize;
    panic_is_reported: PANICS in StepCase, ChainCase, InvalidCase => NoPanic;
}

#[test]
fn large_history_shrinks_to_one_small_rewrite() {
    let subjects = build_subjects::<SPLIT_OFF_BY_ONE>();
    let large_cases =
        generate_cases::<ChainCase>().filter(|case| case.versions.layouts().count() > 200);
    for failure in find_failures(large_cases, &subjects).take(5) {
        let history = downcast_case::<ChainCase>(&shrink_failure(failure, &subjects)).versions;
        assert_eq!(history.0.len(), 1, "{history:?}");
        assert_eq!(history.old_fragments().count(), 1, "{history:?}");
        assert!(history.groups().all(|group| group.written_rows() <= 2), "{history:?}");
    }
}

#[test]
fn shrinking_finds_the_exact_boundary() {
    let subjects = build_subjects::<TRUNCATES_OFFSET>();
    let failure = find_failures(generate_cases::<StepCase>(), &subjects).next().unwrap();
    let failure = shrink_failure(failure, &subjects);
    assert_eq!(downcast_case::<StepCase>(&failure).groups[0].written_rows(), (1 << 16) + 1);
    let explanation = failure.case.explain(&failure.finding);
    assert_eq!(
        explanation.trace,
        ["version 0 (compact_with_layout): (0, 65536) is moved to (1, 65536)"]
    );
    assert_eq!(explanation.non_default_writer_input, None);
}

/// Probes a hash map for each lookup, with a hasher that multiplies and, if `FOLDS`, folds.
struct HashSetSubject<const FOLDS: bool>(
    HashSet<u32, BuildHasherDefault<MultiplicativeHasher<FOLDS>>>,
);

#[derive(Default)]
struct MultiplicativeHasher<const FOLDS: bool>(u64);

impl<const FOLDS: bool> Hasher for MultiplicativeHasher<FOLDS> {
    fn write(&mut self, bytes: &[u8]) {
        let key = u32::from_ne_bytes(bytes.try_into().unwrap());
        self.0 = u64::from(key).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    fn finish(&self) -> u64 {
        if FOLDS { self.0 ^ self.0 >> 32 } else { self.0 }
    }
}

impl<const FOLDS: bool> Subject for HashSetSubject<FOLDS> {
    fn build(input: &Input) -> Result<Self, Refusal> {
        Ok(Self(Lance::build(input)?.affected_fragments().into_iter().collect()))
    }

    fn get(&self, address: Address) -> Outcome {
        if self.0.contains(&address.fragment().0) { Outcome::Deleted } else { Outcome::Unaffected }
    }

    fn affected_fragments(&self) -> roaring::RoaringBitmap {
        self.0.iter().collect()
    }
}

#[test]
fn hasher_without_the_fold_is_reported() {
    let subjects = Subjects::default()
        .with::<HashSetSubject<true>>("with fold")
        .with::<HashSetSubject<false>>("without fold");
    let failures =
        Vec::from_iter(find_failures(generate_cases::<IdCostCase>().take(10), &subjects));
    assert!(!failures.is_empty());
    for failure in failures {
        let cause = failure.finding.cause;
        assert_eq!(
            (&*cause.subject, cause.property, &*cause.symptom),
            ("without fold", Property::EvenCost, "slow with strided ids")
        );
    }
}
