//! Connects the case to the engine.

use std::{any::Any, cell::RefCell, collections::BTreeSet, rc::Rc};

use engine::{
    case::{AnyCase, Case},
    check::CheckRun,
    edit::Edit,
    explanation::Explanation,
    finding::{Cause, Finding},
    known_bug::KnownBug,
    validation::ValidationError,
};
use itertools::Itertools;
use serde::Deserialize;
use strum::VariantArray;
use table::{
    backend::{Backend, Capabilities},
    index::IndexKind,
};

use crate::{
    case::{self, Dataset},
    diagnose::{
        self,
        avoid::avoid_bugs,
        confirm::{BugMatcher, CaseRunner, Rerun},
        symptoms::PendingFinding,
        tag::Tag,
    },
    events::{Event, ReadFeature},
    executor::{self, Execution, get_index_feature},
    operations::Operation,
};

/// The resource through which the target reaches Lance.
pub type SharedBackend = Rc<RefCell<dyn Backend>>;

const SUBJECT: &str = "lance";
/// One case in this many does not avoid the known bugs, so that a new bug next to one is still found.
const UNAVOIDED_CASE_DIVISOR: u64 = 4;

/// Runs `case`, and completes each finding with its target, tags and rewrites.
fn execute_and_tag(case: &Dataset, backend: &mut dyn Backend) -> Execution {
    let mut execution = executor::execute_case(case, backend);
    if execution.findings.iter().any(|pending| pending.finding.cause.property.is_fatal()) {
        // The child may have been killed, or have exceeded a limit because of earlier cases.
        execution = executor::execute_case(case, backend);
    }
    for PendingFinding { finding, diagnosis, .. } in &mut execution.findings {
        (finding.target, finding.cause.subject) = (Dataset::TARGET.to_owned(), SUBJECT.to_owned());
        finding.tags = diagnosis.tags.iter().map(Tag::get_id).collect();
        finding.rewrites.clone_from(&execution.rewrites);
    }
    execution
}

impl CaseRunner for &mut dyn Backend {
    fn run_case(&mut self, case: &Dataset) -> Option<Rerun> {
        if !case.list_required_capabilities().is_subset(self.get_capabilities()) {
            return None;
        }
        let Execution { findings, executed_steps, rejected_steps, .. } =
            execute_and_tag(case, *self);
        Some(Rerun { findings, executed_steps, rejected_steps })
    }
}

impl Dataset {
    fn check_on_backend(&self, mut backend: &mut dyn Backend, check_run: &mut CheckRun) {
        if let Some(capability) =
            self.list_required_capabilities().difference(backend.get_capabilities()).next()
        {
            return check_run.mark_not_run(format!("this Lance or backend lacks {capability}"));
        }
        let execution = execute_and_tag(self, backend);
        if let Some(error) = execution.environment_error {
            return check_run.mark_not_run(format!("the environment failed: {error}"));
        }
        check_run.verdict.skipped_steps =
            execution.skipped_steps.iter().map(<&str>::from).collect();
        check_run.verdict.features = execution.features;
        check_run.verdict.addresses = execution.compared_row_count;
        check_run.verdict.partial = execution.is_aborted;
        let mut matcher = BugMatcher::new(&mut backend, check_run.get_context().known);
        let mut new_findings = Vec::new();
        for pending in execution.findings {
            match matcher.identify_bug(self, &pending) {
                Some(bug) => check_run.record_known_bug(bug),
                None => new_findings.push(pending),
            }
        }
        for PendingFinding { mut finding, transcript, .. } in new_findings {
            finding.script =
                Some(engine::finding::Script::Python(backend.render_reproducer(&transcript)));
            check_run.verdict.findings.push(*finding);
        }
    }
}

impl Case for Dataset {
    const TARGET: &'static str = "dataset";
    const FORMAT: u32 = 3;
    const LISTS_FEATURES: bool = true;
    const NEEDS_BACKEND: bool = true;

    fn features() -> Vec<&'static str> {
        // An empty task has nothing to commit.
        let events =
            Event::VARIANTS.iter().filter(|&&event| event != Event::EmptyTask).map(<&str>::from);
        let indexes = IndexKind::VARIANTS.iter().copied().map(get_index_feature);
        events.chain(indexes).chain(ReadFeature::VARIANTS.iter().map(<&str>::from)).collect()
    }

    fn generate(bytes: &[u8]) -> Self {
        case::generate_case(bytes)
    }

    fn adapt_to(&self, capabilities: &dyn Any, known: &[KnownBug]) -> Option<Self> {
        let capabilities = capabilities.downcast_ref::<Capabilities>()?;
        let known =
            if self.get_hash().is_multiple_of(UNAVOIDED_CASE_DIVISOR) { &[] } else { known };
        Some(avoid_bugs(self.clone(), known).restrict_to(capabilities))
    }

    fn migrate(json: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Document {
            format: u32,
            case: serde_json::Value,
        }
        let Document { format, case } = serde_json::from_str(json)?;
        Self::deserialize(case::migration::migrate_case(format, case)?)
    }

    fn migrate_signature(cause: &mut Cause, tags: &mut BTreeSet<String>) {
        diagnose::migration::migrate_signature(cause, tags);
    }

    fn validate(&self) -> Result<(), ValidationError> {
        case::validate_case(self)
    }

    fn check(&self, check_run: &mut CheckRun) {
        if !(check_run.get_context().enter_subject)(SUBJECT) {
            check_run.verdict.partial = true;
        } else if let Some(backend) = check_run.find_resource::<SharedBackend>() {
            self.check_on_backend(&mut *backend.borrow_mut(), check_run);
        } else {
            check_run.mark_not_run("real tables need a Lance, such as `--lance latest`".to_owned());
        }
    }

    fn edits(&self, finding: &Finding) -> Vec<Edit<Self>> {
        case::list_edits(self, finding)
    }

    fn is_same_bug(one: &Finding, other: &Finding) -> bool {
        diagnose::grouping::is_same_bug(one, other)
    }

    fn explain_finding(&self, finding: &Finding) -> Explanation {
        let is_manual = |step: &crate::operations::Step| matches!(&step.operation, Operation::PlanCompaction(plan) if plan.manual_task.is_some());
        Explanation {
            trace: case::describe_steps(self),
            non_default_writer_input: self
                .steps
                .iter()
                .any(is_manual)
                .then(|| "a manual compaction task".to_owned()),
            lineage: finding.rewrites.clone(),
        }
    }

    /// Applies only to a finding that crashed its worker, whose transcript is lost.
    fn reproducer(&self, _: &Finding) -> String {
        let comments =
            case::describe_steps(self).iter().map(|line| format!("// {line}\n")).join("");
        comments
            + "unimplemented!(\"`remap-fuzz shrink --lance RELEASE` writes these steps as a program\");\n"
    }
}
