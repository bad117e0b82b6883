//! One run of a check: the code that it may call, and its results.

use std::any::{Any, type_name};

use crate::{
    address::Address,
    finding::{Finding, Property},
    known_bug::KnownBug,
    panics::{self, Panic, PanicLocation},
};

/// The result of a check. The error is the first violated invariant.
pub type CheckResult<T = ()> = Result<T, Box<Finding>>;

/// Converts the error of a call that must succeed to a finding.
pub fn expect_ok<T>(result: Result<T, impl std::fmt::Display>) -> CheckResult<T> {
    result.map_err(|error| {
        Finding::from_message(Property::AcceptsValid, "no error", &error.to_string())
    })
}

/// The inputs of a check that are the same for every case.
#[derive(Clone, Copy)]
pub struct CheckContext<'a> {
    /// The code under test, which each target looks up by type: remap subjects or a table backend.
    pub resources: &'a [&'a dyn Any],
    /// The known bugs to suppress.
    pub known: &'a [KnownBug],
    /// Called with the name of each subject before the subject runs. `false` skips the subject.
    pub enter_subject: &'a dyn Fn(&'static str) -> bool,
}

impl<'a> CheckContext<'a> {
    /// Creates a context that enables every subject in `resources` and suppresses `known`.
    pub fn new(resources: &'a [&'a dyn Any], known: &'a [KnownBug]) -> Self {
        Self { resources, known, enter_subject: &|_| true }
    }
}

/// The results of one case.
#[derive(Debug, Default)]
pub struct Verdict {
    /// How many addresses or rows were compared.
    pub addresses: u64,
    /// Whether a part of the case went unchecked.
    pub partial: bool,
    /// The features that it reached, once for each time.
    pub features: Vec<&'static str>,
    /// Why a step of the case was skipped, once for each skipped step.
    pub skipped_steps: Vec<&'static str>,
    /// The violated invariants that match no known bug.
    pub findings: Vec<Finding>,
    /// The ids of the known bugs that it hit.
    pub known: Vec<String>,
    /// Why it could not be run, if it could not.
    pub not_run: Option<String>,
}

/// The current position of a check, which is added to a finding or panic.
#[derive(Default)]
pub struct PanicContext<'a> {
    /// The address being looked up.
    pub address: Option<Address>,
    /// The batch being remapped.
    pub batch: &'a [Option<u64>],
    /// Tags of the current call, in addition to the features of the case.
    pub tags: Vec<&'static str>,
}

/// The check of one case in progress.
pub struct CheckRun<'a> {
    target: &'static str,
    context: CheckContext<'a>,
    /// The results so far.
    pub verdict: Verdict,
}

impl<'a> CheckRun<'a> {
    pub fn new(target: &'static str, context: CheckContext<'a>) -> Self {
        Self { target, context, verdict: Verdict::default() }
    }

    pub fn get_context(&self) -> CheckContext<'a> {
        self.context
    }

    /// Returns the resource of type `T`, if the context has one.
    pub fn find_resource<T: Any>(&self) -> Option<&'a T> {
        self.context.resources.iter().find_map(|resource| resource.downcast_ref())
    }

    /// Returns the resource of type `T`, which every context of this target must have.
    pub fn get_resource<T: Any>(&self) -> &'a T {
        self.find_resource().unwrap_or_else(|| panic!("the context has no {}", type_name::<T>()))
    }

    /// Records that the case reached `feature`.
    pub fn record_feature(&mut self, feature: &'static str) {
        self.verdict.features.push(feature);
    }

    /// Runs `part`, which calls `subject`, and returns its value. A finding or panic is recorded
    /// and gives `None`, so that the rest of the check still runs.
    pub fn call_subject<'n, T>(
        &mut self,
        subject: &'static str,
        call_tags: &[&'static str],
        part: impl FnOnce(&mut PanicContext<'n>) -> CheckResult<T>,
    ) -> Option<T> {
        let CheckContext { known, enter_subject, .. } = self.context;
        let features = &self.verdict.features;
        let has_tag = |name: &str| call_tags.contains(&name) || features.contains(&name);
        if let Some(bug) =
            known.iter().find(|bug| bug.predicts_crash(self.target, subject, has_tag))
        {
            self.record_known_bug(bug);
            return None;
        }
        if !enter_subject(subject) {
            self.verdict.partial = true;
            return None;
        }
        let mut panic_context = PanicContext::default();
        let mut finding = match catch_panics(|| part(&mut panic_context)) {
            Ok(value) => return Some(value),
            Err(finding) => *finding,
        };
        finding.target = self.target.to_owned();
        finding.cause.subject = subject.to_owned();
        finding.address = finding.address.or(panic_context.address);
        finding.batch = panic_context.batch.iter().map(|entry| entry.map(Address)).collect();
        let tags = features.iter().chain(call_tags).chain(&panic_context.tags);
        finding.tags.extend(tags.map(|&name| name.to_owned()));
        self.record(finding);
        None
    }

    /// Applies `amend` to each finding so far, and matches it against the known bugs again.
    pub fn amend_findings(&mut self, amend: impl Fn(&mut Finding)) {
        for mut finding in std::mem::take(&mut self.verdict.findings) {
            amend(&mut finding);
            self.record(finding);
        }
    }

    fn record(&mut self, finding: Finding) {
        match self.context.known.iter().find(|bug| bug.matches(&finding)) {
            Some(bug) => self.record_known_bug(bug),
            None => self.verdict.findings.push(finding),
        }
    }

    pub fn mark_not_run(&mut self, reason: String) {
        (self.verdict.not_run, self.verdict.partial) = (Some(reason), true);
    }

    pub fn record_known_bug(&mut self, bug: &KnownBug) {
        if !self.verdict.known.contains(&bug.id) {
            self.verdict.known.push(bug.id.clone());
        }
    }
}

/// Runs `part`, and turns a panic in it into a finding.
pub fn catch_panics<T>(part: impl FnOnce() -> CheckResult<T>) -> CheckResult<T> {
    panics::catch(part).unwrap_or_else(|Panic { message, location }| {
        let Some(PanicLocation { file, line }) = location else {
            let got = format!("a panic on another thread: {message}");
            return Err(Finding::new(Property::NoPanic, "no panic", got).with_message(message));
        };
        let mut finding = Finding::from_message(Property::NoPanic, "no panic", &message);
        finding.cause.symptom += &format!(" in {file}");
        finding.got = format!("a panic at {file}:{line}: {message}").into();
        Err(finding.with_message(format!("{file}:{line}: {message}")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn catch_index_panic(index: usize) -> Box<Finding> {
        catch_panics(|| Ok(Vec::<u8>::new()[index])).unwrap_err()
    }

    #[test]
    fn title_has_the_panic_message_and_cause_has_no_numbers() {
        let (first, second) = (catch_index_panic(3), catch_index_panic(70));
        let title = first.format_title();
        assert!(title.contains("no_panic: check.rs:"), "{title}");
        assert!(title.ends_with("the len is 0 but the index is 3"), "{title}");
        assert_eq!(first.cause, second.cause);
    }

    #[test]
    fn title_has_the_start_of_the_error_message_on_one_line() {
        let format_title = |error: &str| expect_ok::<()>(Err(error)).unwrap_err().format_title();
        assert!(format_title("no 2/a.lance:\n  [1, 2]").ends_with(": no 2/a.lance: [1, 2]"));
        let title = format_title(&"é".repeat(1000));
        assert!(title.ends_with("é…") && title.chars().count() < 300, "{title}");
    }
}
