//! Identifies a bug within a run and across runs.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::finding::{Cause, Finding, ONLY_WHEN_NESTED};

/// The cause and tags of a shrunk finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    pub cause: Cause,
    /// The ids of the tags that a case needs to reproduce the bug.
    #[serde(rename = "traits")]
    pub tags: BTreeSet<String>,
}

impl Signature {
    /// Returns the signature of `finding`.
    pub fn of(finding: &Finding) -> Self {
        let mut signature = Self { cause: finding.cause.clone(), tags: finding.tags.clone() };
        if signature.needs_nesting() {
            // The same versions pass in a flat chain, so their other tags are irrelevant.
            signature.tags.retain(|tag| tag == ONLY_WHEN_NESTED);
        }
        signature
    }

    /// Returns whether the bug is in how a subject composes nested chains.
    pub fn needs_nesting(&self) -> bool {
        self.tags.contains(ONLY_WHEN_NESTED)
    }

    /// Returns whether the bug with this signature also explains `other`.
    pub fn covers(&self, other: &Self) -> bool {
        // An incorrectly composed chain can violate any property.
        let is_same_cause = if self.needs_nesting() {
            self.cause.subject == other.cause.subject
        } else {
            self.cause.has_same_ids(&other.cause)
        };
        is_same_cause && self.tags.is_subset(&other.tags)
    }
}
