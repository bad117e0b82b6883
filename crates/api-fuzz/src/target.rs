//! Connects the case to the engine.

use std::{cell::RefCell, rc::Rc};

use engine::{
    case::Case,
    check::CheckRun,
    edit::Edit,
    explanation::Explanation,
    finding::{Finding, Script},
    validation::ValidationError,
};
use pylance::Wheel;

use crate::{
    case::{self, ApiCall, TableApiCase},
    diagnose::{SUBJECT, create_finding, identify_bug},
    executor::{execute_case, render_reproducer},
};

/// The resource through which the target reaches Lance.
pub type SharedWheel = Rc<RefCell<Wheel>>;

impl TableApiCase {
    fn check_on_wheel(&self, wheel: &mut Wheel, check_run: &mut CheckRun) {
        let mut execution = execute_case(self, wheel);
        if execution.failures.iter().any(|failure| failure.symptom.get_property().is_fatal()) {
            // The child may have been killed, or have exceeded a limit because of earlier cases.
            execution = execute_case(self, wheel);
        }
        if let Some(error) = execution.environment_error {
            return check_run.mark_not_run(format!("the environment failed: {error}"));
        }
        let verdict = &mut check_run.verdict;
        (verdict.features, verdict.skipped_steps) = (execution.features, execution.skipped_steps);
        (verdict.addresses, verdict.partial) = (execution.compared_row_count, execution.is_aborted);
        for failure in &execution.failures {
            match identify_bug(self, failure, check_run.get_context().known, wheel) {
                Some(bug) => check_run.record_known_bug(bug),
                None => {
                    let script = Some(Script::Python(render_reproducer(failure)));
                    check_run
                        .verdict
                        .findings
                        .push(Finding { script, ..create_finding(self, failure) });
                }
            }
        }
    }
}

impl Case for TableApiCase {
    const TARGET: &'static str = "table_api";
    const FORMAT: u32 = 3;
    const LISTS_FEATURES: bool = true;
    const NEEDS_BACKEND: bool = true;
    const NEEDS_WHEEL: bool = true;

    fn features() -> Vec<&'static str> {
        ApiCall::OPERATIONS.iter().chain(ApiCall::QUERIES).map(|kind| kind.name).collect()
    }

    fn generate(bytes: &[u8]) -> Self {
        case::generate_case(bytes)
    }

    fn migrate(_: &str) -> serde_json::Result<Self> {
        Err(serde::de::Error::custom("`table_api` has no cases before format 3"))
    }

    fn validate(&self) -> Result<(), ValidationError> {
        self.validate_steps()
    }

    fn check(&self, check_run: &mut CheckRun) {
        if !(check_run.get_context().enter_subject)(SUBJECT) {
            check_run.verdict.partial = true;
        } else if let Some(wheel) = check_run.find_resource::<SharedWheel>() {
            self.check_on_wheel(&mut wheel.borrow_mut(), check_run);
        } else {
            check_run
                .mark_not_run("`table_api` needs a wheel, such as `--lance latest`".to_owned());
        }
    }

    fn edits(&self, finding: &Finding) -> Vec<Edit<Self>> {
        case::shrink::list_edits(self, finding.step)
    }

    fn explain_finding(&self, _: &Finding) -> Explanation {
        Explanation { trace: case::describe_steps(self), ..Explanation::default() }
    }

    /// Applies only to a finding that crashed its worker, whose transcript is lost.
    fn reproducer(&self, _: &Finding) -> String {
        "unimplemented!(\"`remap-fuzz shrink --lance RELEASE` writes the case as a program\");\n"
            .to_owned()
    }
}
