//! Errors that Lance may return for a valid step. Any other error is a finding.

use table::backend::AllowedError;

/// An allowed error. The doc comment of each rule gives its reason from Lance's source.
pub struct ErrorRule {
    pub pattern: AllowedError,
    pub releases: Releases,
}

/// A range of major versions of Lance.
#[derive(Clone, Copy)]
pub enum Releases {
    All,
    Since(u64),
    /// Both ends are included.
    Between(u64, u64),
}

impl Releases {
    pub fn contains(self, major_version: u64) -> bool {
        match self {
            Self::All => true,
            Self::Since(first) => first <= major_version,
            Self::Between(first, last) => (first..=last).contains(&major_version),
        }
    }
}

impl ErrorRule {
    pub const fn with_message(text: &'static str, releases: Releases) -> Self {
        Self { pattern: AllowedError::MessageContains(text), releases }
    }

    /// Returns the patterns of the `rules` that apply to this major version of Lance.
    pub fn select(rules: Vec<Self>, major_version: u64) -> Vec<AllowedError> {
        let applicable = rules.into_iter().filter(|rule| rule.releases.contains(major_version));
        applicable.map(|rule| rule.pattern).collect()
    }
}
