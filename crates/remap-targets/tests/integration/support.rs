//! Generates, checks and shrinks cases as a fuzzing run does.

use engine::{
    case::{AnyCase, Case},
    check::CheckContext,
    finding::Finding,
    input,
    triage::{self, FailingCase},
};
use remap_targets::{history::recipe::Budget, subject::Subjects};

/// Yields the cases of a run with seed 1.
pub fn generate_cases<C: Case>() -> impl Iterator<Item = C> {
    let is_scheduled = |digest, index| Budget::drawn(digest) == Budget::scheduled(index);
    (0..).map(move |index| C::generate(&input::schedule_input(1, C::TARGET, index, is_scheduled)))
}

/// Returns the findings of `case`, including those of known bugs.
pub fn check_case(case: &dyn AnyCase, subjects: &Subjects) -> Vec<Finding> {
    case.run(CheckContext::new(&[subjects], &[])).findings
}

/// Yields every finding of `cases`, each with its case.
pub fn find_failures<C: Case>(
    cases: impl Iterator<Item = C>,
    subjects: &Subjects,
) -> impl Iterator<Item = FailingCase> {
    cases.flat_map(|case| {
        let findings = check_case(&case, subjects).into_iter();
        findings.map(move |finding| FailingCase { case: Box::new(case.clone()), finding })
    })
}

pub fn shrink_failure(failure: FailingCase, subjects: &Subjects) -> FailingCase {
    let check = |case: &dyn AnyCase| Ok::<_, std::convert::Infallible>(check_case(case, subjects));
    let Ok(shrunk) = triage::shrink(&failure, check, || true);
    shrunk.unwrap_or(failure)
}

/// Returns the case of `failure` as its concrete type.
pub fn downcast_case<C: Case>(failure: &FailingCase) -> C {
    serde_json::from_value(serde_json::to_value(&*failure.case).unwrap()).unwrap()
}
