//! The entry points for the binaries of libFuzzer and AFL++, which detect only crashes.

use std::{
    fmt,
    sync::{LazyLock, Mutex},
};

use arbitrary::{Arbitrary, Unstructured};
use engine::{
    case::{AnyCase, Case},
    check::CheckContext,
    guided::journal::JournalWriter,
    known_bug::KnownBug,
    log_status,
    report::format_finding,
    triage::SavedCase,
};
use remap_targets::subject::Subjects;

use crate::{known_bugs::list_linked_known_bugs, lance::LanceBuild, targets::REGISTRY};

/// Any value but `0` in this environment variable reports known bugs as findings.
pub const NO_KNOWN_VARIABLE: &str = "REMAP_FUZZ_NO_KNOWN";

struct FuzzerState {
    subjects: Subjects,
    known: Vec<KnownBug>,
    /// Set if `remap-fuzz run` started the engine.
    journal: Option<Mutex<JournalWriter>>,
}

static FUZZER_STATE: LazyLock<FuzzerState> = LazyLock::new(|| FuzzerState {
    subjects: Subjects::default(),
    known: match std::env::var_os(NO_KNOWN_VARIABLE) {
        Some(value) if !value.is_empty() && value != "0" => Vec::new(),
        _ => list_linked_known_bugs(),
    },
    journal: JournalWriter::from_environment().map(Mutex::new),
});

/// Initializes the global state, so that the engine does not attribute its coverage to an input.
pub fn initialize() {
    LazyLock::force(&FUZZER_STATE);
}

/// Removes from a generated `case` the calls that the linked Lance lacks.
pub fn adapt_case(case: &mut dyn AnyCase) {
    static LINKED: LazyLock<Option<LanceBuild>> = LazyLock::new(LanceBuild::from_linked_crates);
    LINKED.iter().for_each(|lance| case.adapt(&lance.capabilities, &[]));
}

/// Checks `case` with the built-in subjects.
///
/// # Panics
///
/// On a finding that is not a known bug, after printing it. Under `remap-fuzz run` the finding is
/// written to the journal instead, and the engine continues.
pub fn check_case(case: &dyn AnyCase) {
    let backend = case.get_target().needs_backend.then(crate::lance::open_linked_backend).flatten();
    let mut resources: Vec<&dyn std::any::Any> = vec![&FUZZER_STATE.subjects];
    resources.extend(backend.iter().map(|backend| backend as &dyn std::any::Any));
    let context = CheckContext::new(&resources, &FUZZER_STATE.known);
    match &FUZZER_STATE.journal {
        Some(journal) => journal.lock().expect("a panic aborts").run(&REGISTRY, case, context),
        None => crash_on_finding(case, context),
    }
}

fn crash_on_finding(case: &dyn AnyCase, context: CheckContext) {
    if let Some(finding) = case.run(context).findings.first() {
        log_status!("{}", format_finding(finding, &case.explain(finding)));
        log_status!("To shrink it: remap-fuzz shrink --target {} ARTIFACT", case.target());
        log_status!("DEDUP_TOKEN: {}", finding.cause);
        finding.cause.property.crash();
    }
}

/// An engine's input, decoded as every other engine decodes it. It prints as a saved case.
pub struct FuzzInput<C>(pub C);

impl<'a, C: Case> Arbitrary<'a> for FuzzInput<C> {
    fn arbitrary(bytes: &mut Unstructured<'a>) -> arbitrary::Result<Self> {
        let mut case = C::generate(bytes.bytes(bytes.len())?);
        adapt_case(&mut case);
        Ok(Self(case))
    }
}

impl<C: Case> fmt::Debug for FuzzInput<C> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&SavedCase::json(&self.0, ""))
    }
}

impl<C: Case> FuzzInput<C> {
    /// See [`check_case`].
    pub fn check(&self) {
        check_case(&self.0);
    }

    /// Checks the case with the subjects and known bugs of `context`.
    pub fn check_with(&self, context: CheckContext) {
        crash_on_finding(&self.0, context);
    }
}
