//! The entry point of the coverage-guided engines.

mod support;

use remap_fuzz::{
    fuzzer,
    subject::Subjects,
    targets::{Case, CheckContext, StepCase},
};
use support::mutant_subject::{MutantSubject, OMITS_AFFECTED};

#[test]
fn finding_panics_with_the_name_of_its_property() {
    let subjects = Subjects::default().with::<MutantSubject<OMITS_AFFECTED>>("mutant");
    let panic = std::panic::catch_unwind(|| {
        for byte in 0..20 {
            fuzzer::FuzzInput(StepCase::generate(&[byte]))
                .check_with(CheckContext::new(&[&subjects], &[]));
        }
    });
    assert_eq!(panic.unwrap_err().downcast_ref(), Some(&"broken property: affected_fragments"));
}
