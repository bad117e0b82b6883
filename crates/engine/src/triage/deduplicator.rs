//! Selects the failing cases that may be different bugs.
//!
//! Two bugs can have the same cause. They then differ in the tags that a case needs to reproduce
//! each.

use std::collections::{BTreeSet, HashMap};

use crate::finding::{Cause, Finding};

/// Bounds the memory of a long run in which most cases fail.
const MAX_TAG_SETS_PER_CAUSE: usize = 400;

/// Selects the failing cases to shrink.
///
/// A finding with the cause and all the tags of an earlier one is treated as a duplicate.
#[derive(Debug, Default)]
pub struct Deduplicator(HashMap<(String, Cause), Vec<BTreeSet<String>>>);

impl Deduplicator {
    /// Records `finding` unless it is a duplicate, and then returns how many findings with its
    /// cause were recorded before it.
    pub fn insert_if_new(&mut self, finding: &Finding) -> Option<usize> {
        let tag_sets = self.0.entry((finding.target.clone(), finding.cause.clone())).or_default();
        let is_new = !tag_sets.iter().any(|tags| tags.is_subset(&finding.tags));
        (is_new && tag_sets.len() < MAX_TAG_SETS_PER_CAUSE).then(|| {
            tag_sets.push(finding.tags.clone());
            tag_sets.len() - 1
        })
    }
}
