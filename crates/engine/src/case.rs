//! The definition of a target: a case type with its generator, check and shrinking edits.

use std::{
    any::Any,
    collections::BTreeSet,
    hash::{BuildHasher, Hash},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    check::{CheckContext, CheckRun, Verdict},
    edit::Edit,
    explanation::Explanation,
    finding::{Cause, Finding},
    known_bug::KnownBug,
    validation::ValidationError,
};

/// A concrete input of one target.
pub trait Case: Clone + Hash + Serialize + DeserializeOwned + Send + 'static {
    /// The target's name.
    const TARGET: &'static str;

    /// Whether the run summary has a table of feature counts.
    const LISTS_FEATURES: bool = false;

    /// Whether the check measures time. Instrumentation distorts that, so coverage-guided engines
    /// omit the target. It has few distinct cases, so a timed run caps their number.
    const TIMED: bool = false;

    /// Whether the check runs on a backend that the command line selects. Such cases are slow, and
    /// the same case may not give the same findings twice.
    const NEEDS_BACKEND: bool = false;

    /// Whether that backend must run in a child process, because the linked one lacks its calls.
    const NEEDS_WHEEL: bool = false;

    /// The earliest saved-case format that needs no migration for this target.
    const FORMAT: u32 = 1;

    /// Reads the field `case` of a JSON document in an earlier format than [`Self::FORMAT`].
    fn migrate(_json: &str) -> serde_json::Result<Self> {
        unreachable!("no format is earlier than the first")
    }

    /// Replaces display text by ids in a signature that was saved before format 3.
    fn migrate_signature(_cause: &mut Cause, _tags: &mut BTreeSet<String>) {}

    /// Returns this generated case restricted to the given capabilities and, in most cases, without
    /// the triggers of the given known bugs. `None` means unchanged.
    fn adapt_to(&self, _: &dyn Any, _: &[KnownBug]) -> Option<Self> {
        None
    }

    /// Lists every feature that a case can reach.
    fn features() -> Vec<&'static str>;

    /// Decodes `bytes` to a case. Every input gives a valid case.
    fn generate(bytes: &[u8]) -> Self;

    /// Checks that a case from a file, or from an edit, is consistent and within the limits.
    fn validate(&self) -> Result<(), ValidationError>;

    /// Compares the code under test with the model.
    fn check(&self, check_run: &mut CheckRun);

    /// Lists edits that simplify the case and may preserve `finding`, the largest first.
    fn edits(&self, finding: &Finding) -> Vec<Edit<Self>>;

    /// Whether two shrunk findings are one bug, although neither has all the tags of the other.
    fn is_same_bug(_: &Finding, _: &Finding) -> bool {
        false
    }

    /// Returns the context that a report prints with `finding`.
    fn explain_finding(&self, finding: &Finding) -> Explanation;

    /// Renders the body of a test that reproduces `finding` with Lance's API alone.
    fn reproducer(&self, finding: &Finding) -> String;
}

/// A [`Case`] of any target.
pub trait AnyCase: erased_serde::Serialize + Send {
    /// The name of its target.
    fn target(&self) -> &'static str;
    /// Returns the properties of its target.
    fn get_target(&self) -> &'static Target;
    /// See [`Case::FORMAT`].
    fn format(&self) -> u32;
    /// Replaces it by the result of [`Case::adapt_to`].
    fn adapt(&mut self, capabilities: &dyn Any, known: &[KnownBug]);
    /// Runs [`Case::check`].
    fn run(&self, context: CheckContext) -> Verdict;
    /// See [`Case::validate`].
    fn get_validation_error(&self) -> Option<ValidationError>;
    /// Returns the results of [`Case::edits`], starting at the edit with index `start_index`.
    fn list_shrink_candidates(
        &self,
        finding: &Finding,
        start_index: usize,
    ) -> Box<dyn Iterator<Item = Box<dyn AnyCase>> + '_>;
    /// See [`Case::explain_finding`].
    fn explain(&self, finding: &Finding) -> Explanation;
    /// See [`Case::reproducer`].
    fn render_test_body(&self, finding: &Finding) -> String;
    /// Clones the case.
    fn clone_boxed(&self) -> Box<dyn AnyCase>;
    /// Returns a hash of the whole case.
    fn get_hash(&self) -> u64;
}

erased_serde::serialize_trait_object!(AnyCase);

impl<C: Case> AnyCase for C {
    fn target(&self) -> &'static str {
        C::TARGET
    }

    fn get_target(&self) -> &'static Target {
        const { &Target::of::<C>() }
    }

    fn format(&self) -> u32 {
        C::FORMAT
    }

    fn adapt(&mut self, capabilities: &dyn Any, known: &[KnownBug]) {
        if let Some(adapted) = self.adapt_to(capabilities, known) {
            *self = adapted;
        }
    }

    fn run(&self, context: CheckContext) -> Verdict {
        let mut check_run = CheckRun::new(C::TARGET, context);
        self.check(&mut check_run);
        check_run.verdict
    }

    fn get_validation_error(&self) -> Option<ValidationError> {
        self.validate().err()
    }

    fn list_shrink_candidates(
        &self,
        finding: &Finding,
        start_index: usize,
    ) -> Box<dyn Iterator<Item = Box<dyn AnyCase>> + '_> {
        Box::new(self.edits(finding).into_iter().skip(start_index).map(|edit| {
            let mut case = self.clone();
            edit(&mut case);
            Box::new(case) as _
        }))
    }

    fn explain(&self, finding: &Finding) -> Explanation {
        self.explain_finding(finding)
    }

    fn render_test_body(&self, finding: &Finding) -> String {
        self.reproducer(finding)
    }

    fn clone_boxed(&self) -> Box<dyn AnyCase> {
        Box::new(self.clone())
    }

    fn get_hash(&self) -> u64 {
        rustc_hash::FxBuildHasher.hash_one(self)
    }
}

/// A target's entry in the registry.
#[derive(Debug)]
pub struct Target {
    /// See [`Case::TARGET`].
    pub name: &'static str,
    /// See [`Case::features`].
    pub features: fn() -> Vec<&'static str>,
    /// See [`Case::LISTS_FEATURES`].
    pub lists_features: bool,
    /// See [`Case::TIMED`].
    pub timed: bool,
    /// See [`Case::NEEDS_BACKEND`].
    pub needs_backend: bool,
    /// See [`Case::NEEDS_WHEEL`].
    pub needs_wheel: bool,
    /// See [`Case::FORMAT`].
    pub format: u32,
    /// See [`Case::migrate`].
    pub migrate: fn(&str) -> serde_json::Result<Box<dyn AnyCase>>,
    /// See [`Case::migrate_signature`].
    pub migrate_signature: fn(&mut Cause, &mut BTreeSet<String>),
    /// See [`Case::is_same_bug`].
    pub is_same_bug: fn(&Finding, &Finding) -> bool,
    /// See [`Case::generate`].
    pub generate: fn(&[u8]) -> Box<dyn AnyCase>,
    /// Reads the field `case` of a JSON document.
    pub parse: fn(&str) -> serde_json::Result<Box<dyn AnyCase>>,
}

impl Target {
    pub const fn of<C: Case>() -> Self {
        #[derive(Deserialize)]
        struct CaseField<C> {
            case: C,
        }
        Self {
            name: C::TARGET,
            features: C::features,
            lists_features: C::LISTS_FEATURES,
            timed: C::TIMED,
            needs_backend: C::NEEDS_BACKEND,
            needs_wheel: C::NEEDS_WHEEL,
            format: C::FORMAT,
            migrate: |json| Ok(Box::new(C::migrate(json)?)),
            migrate_signature: C::migrate_signature,
            is_same_bug: C::is_same_bug,
            generate: |bytes| Box::new(C::generate(bytes)),
            parse: |json| Ok(Box::new(serde_json::from_str::<CaseField<C>>(json)?.case)),
        }
    }
}
