//! The findings of earlier runs (`--seen`), which distinguish repeats from new findings.

use std::path::Path;

use anyhow::Result;

use super::{OutputDirectory, bug_group::BugGroup};
use crate::{
    registry::Registry,
    triage::{SavedFinding, load_saved_findings},
};

/// A directory with a copy of each finding from the first run that reported it.
pub struct FindingStore {
    directory: OutputDirectory,
    earlier: Vec<SavedFinding>,
}

impl FindingStore {
    /// Reads `directory`, which is created when the first finding is inserted.
    pub fn open(registry: &Registry, directory: &Path) -> Result<Self> {
        let earlier =
            if directory.exists() { load_saved_findings(registry, directory)? } else { Vec::new() };
        let directory = OutputDirectory(directory.into());
        directory.check()?;
        Ok(Self { directory, earlier })
    }

    /// Returns the earlier finding that `group` repeats. If there is none, saves `group`.
    pub(super) fn find_or_insert(&self, group: &BugGroup) -> Result<Option<&SavedFinding>> {
        let earlier = group.find_in(&self.earlier);
        if earlier.is_none() {
            self.directory.save_case(&group.representative, &group.to_json())?;
        }
        Ok(earlier)
    }
}
