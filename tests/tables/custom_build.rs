//! Environments in which Python code has changed the latest release.

use std::{fs, path::PathBuf};

use tempfile::{TempDir, tempdir};

use crate::cli::run_mutant_script;

/// The mutant whose environment [`CustomBuild`] reuses. Its case deletes rows.
pub const BASE_MUTANT: &str = "delete_removes_extra_row";

pub struct CustomBuild {
    pub directory: TempDir,
}

impl CustomBuild {
    /// `patch` runs at startup. It may use the modules `lance`, `os` and `time`, and the build's `directory`.
    pub fn new(patch: &str) -> Self {
        let directory = tempdir().unwrap();
        run_mutant_script(&[BASE_MUTANT.as_ref(), directory.path()]);
        let source = format!(
            "import lance, os, time\ndirectory = {:?}\n{patch}\n\
             MUTANTS = {{{BASE_MUTANT:?}: lambda: None}}\n",
            directory.path()
        );
        let mut entries = walkdir::WalkDir::new(directory.path()).into_iter().map(Result::unwrap);
        let module = entries.find(|entry| entry.file_name() == "pylance_mutants.py").unwrap();
        fs::write(module.path(), source).unwrap();
        Self { directory }
    }

    pub fn get_python(&self) -> PathBuf {
        self.directory.path().join("bin/python")
    }
}
