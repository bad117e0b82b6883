//! Directories of saved findings: those that a user has accepted, and those of earlier runs.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::{Signature, saved_case};
use crate::{
    known_bug::{BugVariant, Discovery, KnownBug, Severity, SymptomPattern, TagPattern},
    registry::Registry,
};

/// A saved finding, without its case.
#[derive(Clone, Debug)]
pub struct SavedFinding {
    pub path: PathBuf,
    /// The target that reported it.
    pub target: String,
    /// The signatures of the findings that were grouped with it.
    pub signatures: Vec<Signature>,
    /// The record that the file contains or names, if any.
    known_bug: Option<KnownBug>,
}

/// Loads the findings saved directly in `directory`, including those of targets not in this build.
pub fn load_saved_findings(registry: &Registry, directory: &Path) -> Result<Vec<SavedFinding>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory).with_context(|| directory.display().to_string())? {
        let path = entry?.path();
        if !path.is_dir() && saved_case::may_be_a_case(&path) {
            paths.push(path);
        }
    }
    paths.sort();
    let load = |path: &PathBuf| {
        SavedFinding::load(registry, path).with_context(|| path.display().to_string())
    };
    paths.iter().map(load).collect()
}

impl SavedFinding {
    fn load(registry: &Registry, path: &Path) -> Result<Self> {
        let saved_case::Metadata { target, signatures, known_bug, .. } =
            saved_case::load_metadata(registry, path)?;
        ensure!(
            !signatures.is_empty() || known_bug.is_some(),
            "this case records no finding. Run `remap-fuzz shrink` on it, and replace it with the \
             case that `shrink` saves"
        );
        Ok(Self { path: path.into(), target, signatures, known_bug })
    }

    /// Returns its id in reports, which is its path.
    pub fn id(&self) -> String {
        self.path.display().to_string()
    }

    /// Returns whether one of its signatures covers `signature`.
    pub fn covers(&self, signature: &Signature) -> bool {
        self.signatures.iter().any(|saved| saved.covers(signature))
    }

    /// Returns the records that suppress it: one per signature, and the file's own.
    pub fn to_known_bugs(&self) -> impl Iterator<Item = KnownBug> {
        let from_signatures = self.signatures.iter().map(|Signature { cause, tags }| KnownBug {
            id: self.id(),
            title: format!("{cause}."),
            description: String::new(),
            severity: Severity::Unrated,
            discovery: Discovery::Harness,
            upstream_fix: None,
            variants: vec![BugVariant {
                target: self.target.clone(),
                symptoms: vec![SymptomPattern::from_cause(cause)],
                tags: TagPattern { all: tags.clone(), ..TagPattern::default() },
                ..BugVariant::default()
            }],
        });
        from_signatures.chain(self.known_bug.clone().map(|bug| KnownBug { id: self.id(), ..bug }))
    }
}
