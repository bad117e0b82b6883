//! The generators produce valid cases, reach every feature, and cause no false positive.

mod support;

use std::collections::BTreeSet;

use engine::triage::SavedCase;
use remap_fuzz::{
    known_bugs::list_linked_known_bugs,
    subject::Subjects,
    targets::{self, CheckContext, TARGETS},
};

/// Runs cases until every feature is reached, and returns the fraction that was checked in full.
fn assert_reaches_all_features(name: &str, max_case_count: usize) -> f64 {
    let (subjects, known) = (Subjects::default(), list_linked_known_bugs());
    let mut unreached = BTreeSet::from_iter((targets::find_target(name).unwrap().features)());
    let listed = unreached.clone();
    let mut full_case_count = 0;
    for (count, case) in (1..=max_case_count).zip(support::generate_cases(name)) {
        let verdict = case.run(CheckContext::new(&[&subjects], &known));
        assert_eq!(verdict.findings, [], "{}", SavedCase::json(&*case, ""));
        assert!(
            verdict.features.iter().all(|feature| listed.contains(feature)),
            "{:?}",
            verdict.features
        );
        unreached.retain(|feature| !verdict.features.contains(feature));
        full_case_count += usize::from(!verdict.partial);
        if unreached.is_empty() && count >= (max_case_count / 10).min(3000) {
            return full_case_count as f64 / count as f64;
        }
    }
    panic!("{max_case_count} cases of {name} do not reach {unreached:?}");
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn step_reaches_all_features_and_checks_most_cases_in_full() {
    assert!(assert_reaches_all_features("step", 200_000) > 0.7);
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn chain_reaches_all_features_and_checks_most_cases_in_full() {
    assert!(assert_reaches_all_features("chain", 200_000) > 0.7);
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn invalid_reaches_every_defect() {
    assert_reaches_all_features("invalid", 5_000);
}

#[cfg(feature = "table")]
#[test]
fn lance_table_targets_reach_all_features() {
    assert_reaches_all_features("frag_reuse", 200_000);
    assert_reaches_all_features("decode", 5_000);
    assert_reaches_all_features("partition", 20_000);
    assert_reaches_all_features("row_map", 2_000);
    assert_reaches_all_features("retention", 5_000);
    assert_reaches_all_features("row_ids", 5_000);
}

#[cfg(feature = "runtime")]
#[test]
fn transpose_reaches_all_features() {
    assert_reaches_all_features("transpose", 20_000);
}

#[test]
fn any_input_decodes_to_a_valid_case_that_round_trips() {
    for target in TARGETS {
        let constant_inputs =
            (0..=255).flat_map(|byte| [vec![byte; byte as usize], vec![byte; 5000]]);
        for case in constant_inputs
            .map(|bytes| (target.generate)(&bytes))
            .chain(support::generate_cases(target.name).take(1500))
        {
            let json = SavedCase::json(&*case, "");
            let saved = SavedCase::parse(&remap_fuzz::targets::REGISTRY, &json)
                .unwrap_or_else(|error| panic!("{error} in {json}"));
            assert_eq!(saved.case.get_hash(), case.get_hash(), "{json}");
        }
    }
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn most_cases_are_from_the_default_writer() {
    use remap_fuzz::targets::{Case, ChainCase};
    let is_from_default_writer = |seed: &u32| {
        ChainCase::generate(&seed.to_le_bytes()).versions.beyond_stock_writer().is_none()
    };
    let default_writer_count = (0..2000).filter(is_from_default_writer).count();
    assert!(default_writer_count > 1000, "{default_writer_count} of 2000");
}
