//! Migrates the `known` object of formats 1 and 2, which described a bug by display text.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::Signature;
use crate::finding::Cause;

/// The fields of the object that determine which findings it matches.
#[derive(Deserialize)]
pub(super) struct LegacyRecord {
    causes: Vec<Cause>,
    #[serde(rename = "traits")]
    tags: BTreeSet<String>,
    #[serde(default)]
    one_of: BTreeSet<String>,
}

impl LegacyRecord {
    /// Returns one signature for each combination of a cause and an alternative tag.
    pub(super) fn to_signatures(&self) -> Vec<Signature> {
        let mut signatures = Vec::new();
        for cause in &self.causes {
            let signature = Signature { cause: cause.clone(), tags: self.tags.clone() };
            if self.one_of.is_empty() {
                signatures.push(signature.clone());
            }
            for tag in &self.one_of {
                let mut alternative = signature.clone();
                alternative.tags.insert(tag.clone());
                signatures.push(alternative);
            }
        }
        signatures
    }
}
